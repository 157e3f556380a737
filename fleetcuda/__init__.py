"""Survey CUDA toolchains across a fleet and name the true cause of each fault.

`fleetcuda.api` and `fleetcuda.fabric` are public. Every other module is private, and may change.
"""
