"""How many compilers a machine can run side by side."""

from fleetcuda.facts import System

# What one nvcc takes at worst, on a large CUTLASS kernel.
JOB_MIB = 8 * 1024


def safe_jobs(system: System | None) -> int | None:
    """The MAX_JOBS that fits both the cores and the memory."""
    if system is None or not system.cores or not system.memory_mib:
        return None
    return max(1, min(system.cores, system.memory_mib // JOB_MIB))
