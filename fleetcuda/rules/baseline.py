"""The rule for departures from a baseline. fleetcuda.history.departures finds them."""

from fleetcuda.rules.family import Family
from fleetcuda.rules.finding import Rule

BASELINE_DEPARTURE = Rule(
    "baseline-departure",
    "A version is not the one that the baseline wants",
    "The inventory's baseline gives ranges for the driver, the kernel, the toolkits, the nvcc in use and Python "
    "packages. This target is outside one of them. Its builds may still work, but not as those of its group do.",
    "Bring the target into the range, or widen the range in the baseline if the new version is wanted.",
)

FAMILY = Family(rules=(BASELINE_DEPARTURE,))
