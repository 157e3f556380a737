"""The rule for a real build that fails. `survey --deep` runs the builds."""

from fleetcuda.rules.family import Family
from fleetcuda.rules.finding import Rule

BUILD_CHECK_FAILED = Rule(
    "build-check-failed",
    "A real build fails, and no rule says why",
    "`survey --deep` compiles and links a small kernel in each workload, configures with CMake, imports torch and its "
    "extensions, and with `--run-kernel` runs the kernel. This finding carries the command that failed and its words.",
    "Read those words, and run the command again in `fleetcuda shell`.",
)

FAMILY = Family(rules=(BUILD_CHECK_FAILED,))
