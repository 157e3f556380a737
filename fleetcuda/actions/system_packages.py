"""Installs with apt or dnf, after a simulation that shows nothing is removed and no driver is touched."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from fleetcuda.actions.base import Action, Assessment, flag
from fleetcuda.facts import Facts
from fleetcuda.package_managers import APT, SYSTEM_MANAGERS, PackageChange, SystemManager
from fleetcuda.probe.sections import Section
from fleetcuda.rules import Check
from fleetcuda.text import listing, without_secrets
from fleetcuda.tomlfile import as_list

# cuda-driver-dev holds only a stub, and nvidia-cuda-* is the distribution's toolkit.
DRIVER_PACKAGE = re.compile(
    r"cuda-drivers.*|cuda-compat.*|libcuda(debugger)?1(:i386)?|nvidia-(?!cuda-|container|opencl-dev|profiler).+"
    r"|libnv(sdm|cuvid|optix).*|libnvidia-(?!container|ml-dev).+|.*(kmod|modules|objects|signatures|video|drv|dkms)-nvidia.*"
)


class SystemPackages(Action):
    scripts = ("package_managers/apt.sh", "package_managers/dnf.sh", "actions/sh/system_packages.sh")
    refusal_stands = True
    undo_disturbs = True
    verification = "the packages are installed, and /usr/local/cuda leads where it did, pinned there if need be"
    undoing = "purge the new packages, and restore replaced ones from the backup"

    packages: Annotated[
        tuple[Annotated[str, Field(pattern=r"^[a-zA-Z0-9]([\w.+-]*[\w+])?(=[\w.+~:-]+)?$")], ...],
        BeforeValidator(as_list),
    ]
    reinstall: bool = False
    lock_wait: Annotated[int, Field(ge=0)] = 30

    @property
    def is_empty(self) -> bool:
        return not self.packages

    def touches(self) -> Sequence[str]:
        return ["/"]

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return [Check.COMPILE]

    def inputs(self) -> dict[str, str]:
        return {
            "A_PACKAGES": " ".join(self.packages),
            "A_NAMES": " ".join(package.partition("=")[0] for package in self.packages),
            "A_REINSTALL": flag(self.reinstall),
            "A_LOCK_WAIT": str(self.lock_wait),
        }

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        installed = {
            name: state.split()[0]
            for name, state in inspection.pairs("installed").items()
            if state.endswith(" installed")
        }
        wanted = [package.partition("=") for package in self.packages]
        missing = [name for name, _, version in wanted if name not in installed or version not in ("", installed[name])]
        if not missing and not inspection.values("damaged") and not inspection.values("refuse"):
            return Assessment(after=self.packages, holds=True)

        manager, lines = SYSTEM_MANAGERS.get(inspection.first("manager") or "", APT), inspection.values("simulation")
        changes = list(manager.read_simulation(lines))
        replaced = [each for each in changes if each.old]
        return Assessment(
            before=(
                *(f"no {name}" for name in missing if name not in installed),
                *(f"{each.name} {each.old}" for each in replaced),
            ),
            after=tuple(f"{each.name} {each.new}" for each in changes),
            refusal=inspection.first("refuse") or self._refusal(changes, lines, manager),
            disturbs=any(each.old != each.new for each in replaced),
            inputs={
                "A_NEW": " ".join(each.name for each in changes if not each.old),
                "A_REPLACED": " ".join(each.name for each in replaced),
                "A_OLD": " ".join(f"{each.name}={each.old}" for each in replaced if each.old != each.new),
                "A_EXACT": " ".join(f"{each.name}{manager.version_mark}{each.new}" for each in changes),
            },
        )

    def _refusal(self, changes: list[PackageChange], lines: list[str], manager: SystemManager) -> str | None:
        asked = f"installing {listing(self.packages)}"
        if drivers := [each.name for each in changes if DRIVER_PACKAGE.fullmatch(each.name)]:
            return f"{asked} would touch the driver ({listing(drivers, 3)})"
        if removed := [each.name for each in changes if not each.new]:
            return f"{asked} would remove {listing(removed, 3)}"
        if not manager.can_undo_upgrades and (
            upgraded := [each.name for each in changes if each.old not in (None, each.new)]
        ):
            return f"{asked} would replace {listing(upgraded, 3)}, which cannot be undone with {manager.name}"
        if not changes:
            errors = [line for line in lines if re.match("E: |Error|No match|Reinstallation", line)]
            error = next(iter(errors or lines[-1:]), "no answer").removeprefix("E: ")
            return f"{asked} is not possible: {without_secrets(error)}"
        return None
