"""The rule for a real build that fails. `survey --deep` runs the builds."""

from fleetcuda.rules.finding import Rule

BUILD_CHECK_FAILED = Rule(
    "build-check-failed",
    "A real build fails, and no rule says why",
    "`survey --deep` compiles and links a small kernel in each workload, for the GPU's architecture, with the "
    "headers and libraries that its tools use. This finding carries the command and the compiler's words.",
    "Read the compiler's words. An unsupported host compiler is the usual cause.",
)

RULES = (BUILD_CHECK_FAILED,)
