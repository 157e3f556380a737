"""Can the machine's driver run GPU programs, now and after its next boot? These give advice, and are never fixed."""

from fleetcuda.rules.driver import age, fabric, gpus, libraries, module
from fleetcuda.rules.family import Family

_PARTS = (module.FAMILY, libraries.FAMILY, age.FAMILY, fabric.FAMILY, gpus.FAMILY)
FAMILY = Family(
    rules=[rule for part in _PARTS for rule in part.rules],
    machine_checks=[check for part in _PARTS for check in part.machine_checks],
)
