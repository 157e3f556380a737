"""Survey CUDA toolchains across a fleet and name the true cause of each fault.

`fleetcuda.api` and `fleetcuda.fabric` are public. Every other module is private, and may change.
"""

# As in pyproject.toml. Asking importlib.metadata for it would take as long as all the rest of `--version`.
__version__ = "0.1.0"
