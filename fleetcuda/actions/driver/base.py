"""What the actions on the driver share."""

from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field

from fleetcuda.actions.base import Action
from fleetcuda.checks.examiner import Examiner
from fleetcuda.cuda.driver_moves import DRIVER_VERSION, RUNFILE, Installation, next_kernel
from fleetcuda.errors import StepError
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.inventory import Target
from fleetcuda.probe.sections import Section
from fleetcuda.resources import source
from fleetcuda.rules import RULES, Check, Rule, Severity

Version = Annotated[str, Field(pattern=f"^{DRIVER_VERSION}$")]
Kernel = Annotated[str, Field(pattern=r"^\w[\w.+~-]*$")]

#: The place that is the target itself. Any other is the id of a Proxmox container on it.
HERE = "here"
SHARED_SCRIPT = "actions/sh/driver_module.sh"


class DriverAction(Action):
    is_of_the_driver = True
    refusal_stands = True

    def touches(self) -> Sequence[str]:
        return ["/"]

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return ()


def back_ends() -> dict[str, str]:
    """Return the input that the shell function `on` needs."""
    names = (f"package_managers/driver{each}.sh" for each in ("", "_apt", "_dnf", "_runfile"))
    return {"A_BACK_ENDS": source(*names)}


def gpu_containers(facts: Facts) -> tuple[int, ...]:
    """List a node's containers whose config gives them a GPU."""
    configs = facts.driver_state.containers if facts.driver_state else ()
    return tuple(
        each.container
        for each in configs
        if each.has_hook or "/dev/nvidia" in " ".join([*each.managed.values(), *each.mounted])
    )


def kernels_to_boot(facts: Facts) -> tuple[str, ...]:
    """List the kernels that the next boot may start: one, or all of them where the boot loader does not say."""
    kernels = facts.driver_state.kernels if facts.driver_state else None
    try:
        return (next_kernel(kernels),) if kernels and kernels.modules else ()
    except CannotTellError:
        return tuple(kernels.modules if kernels else ())


def why_unsigned(inspection: Section, means: str, *, has_dkms: bool) -> str | None:
    """Say why Secure Boot would refuse a module that this machine has built."""
    secure_boot = inspection.first("secure-boot")
    if secure_boot and means == RUNFILE:
        return "Secure Boot is on, and the key with which a runfile signs its module is not known"
    if secure_boot == "not enrolled" and has_dkms:
        return "Secure Boot is on, and the key with which DKMS signs is not enrolled (see mokutil --import)"
    return None


def installation_in(inspection: Section, place: str) -> Installation:
    return Installation(
        inspection.first("operator", place),
        inspection.first("runfile", place),
        inspection.records("library", place, fields=3),
        inspection.values("manager", place),
        inspection.pairs("package", place),
    )


async def require_no_error(examiner: Examiner, target: Target, counts: Callable[[Rule], bool]) -> Facts:
    """Probe a container or a guest on the examiner's host. Raises StepError on an error of a rule that counts."""
    result = await examiner.probe_other(target)
    errors = (each for each in result.findings if each.severity is Severity.ERROR)
    fault = next((each.message for each in errors if counts(RULES[each.code])), None)
    if why := fault or (result.facts is None and result.reason):
        raise StepError(f"{target.name} is not sound: {why}")
    return result.facts or Facts()
