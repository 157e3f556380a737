"""Whole operations on a fleet, for the command line and the Python API alike. They neither print nor ask."""
