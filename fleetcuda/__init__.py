"""Survey CUDA toolchains across a fleet and name the true cause of each fault."""
