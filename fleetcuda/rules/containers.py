from collections.abc import Callable, Iterator

from fleetcuda.cuda.builds import Machine
from fleetcuda.rules.finding import Finding, Rule

RULES: tuple[Rule, ...] = ()
MACHINE_CHECKS: tuple[Callable[[Machine], Iterator[Finding]], ...] = ()
