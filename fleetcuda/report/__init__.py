"""Shows results in the terminal and in other formats. It watches and decides nothing."""
