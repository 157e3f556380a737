"""Can the machine's driver run GPU programs, now and after its next boot? These give advice, and are never fixed."""

from fleetcuda.rules.driver import age, fabric, gpus, libraries, module

_FAMILIES = (module, libraries, age, fabric, gpus)
RULES = tuple(rule for family in _FAMILIES for rule in family.RULES)
MACHINE_CHECKS = tuple(check for family in _FAMILIES for check in family.MACHINE_CHECKS)
