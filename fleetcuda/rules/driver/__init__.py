"""Can the driver run GPU programs, now and after the next boot? These are fixed only under --driver."""
