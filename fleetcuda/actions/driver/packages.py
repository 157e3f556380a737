"""Moves the driver's packages by the means that installed them, on a host and in its Proxmox containers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from fleetcuda.actions.base import Assessment
from fleetcuda.actions.driver.base import (
    HERE,
    SHARED_SCRIPT,
    DriverAction,
    Kernel,
    Version,
    back_ends,
    gpu_containers,
    installation_in,
    kernels_to_boot,
    why_unsigned,
)
from fleetcuda.actions.driver.runfiles import runfile
from fleetcuda.actions.system_packages import DRIVER_PACKAGE
from fleetcuda.cuda.driver_moves import RUNFILE, why_unsuited
from fleetcuda.cuda.drivers import driver_version
from fleetcuda.errors import CannotPlanError
from fleetcuda.facts import Facts
from fleetcuda.facts.driver import Flavour
from fleetcuda.inventory import Target
from fleetcuda.package_managers import SYSTEM_MANAGERS, PackageChange
from fleetcuda.probe.sections import Section
from fleetcuda.remote import shell
from fleetcuda.text import listing, without_secrets
from fleetcuda.tomlfile import as_list

_MODULE_PACKAGE = r"dkms|^kmod-nvidia|^linux-modules-|^nvidia-kernel-\d"
# These must have the driver's own version.
_IN_STEP = r"dkms|fabric-?manager"


class DriverPackages(DriverAction):
    """Moves the driver's packages to `version`, or only those in `packages`. It loads no module."""

    scripts = (SHARED_SCRIPT, "actions/sh/driver_packages.sh")
    undo_disturbs = True
    verification = "those packages are installed, and any module among them is on the disk"
    undoing = "install the old packages again, which are fetched before anything changes"

    version: Version
    where: Literal["here", "containers", "everywhere"] = "here"
    packages: Annotated[tuple[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")], ...], BeforeValidator(as_list)] = ()
    #: The rest is filled in for the plan.
    containers: tuple[int, ...] = ()
    #: The kernel that boots next, if it has a module now. It must have one afterwards, as the running kernel must.
    kernels: tuple[Kernel, ...] = ()
    #: The kind of module that a runfile is to build.
    flavour: Flavour | None = None

    @property
    def _with_module(self) -> bool:
        return self.where == "everywhere"

    def resolved(self, facts: Facts, target: Target) -> Self:
        state = facts.driver_state
        is_container = not target.is_host or (state and state.place == "container")
        if self._with_module and is_container:
            raise CannotPlanError("a container's driver is its node's")
        module = state and (state.loaded or state.on_disk) if self._with_module else None
        # NVIDIA's hook mounts the node's own libraries.
        hooked = {each.container for each in state.containers if each.has_hook} if state else set()
        containers = () if self.where == "here" else tuple(each for each in gpu_containers(facts) if each not in hooked)
        modules = state.kernels.modules if state and state.kernels and self._with_module else {}
        kernels = tuple(each for each in kernels_to_boot(facts) if modules.get(each))
        known = {"containers": containers, "kernels": kernels, "flavour": module.flavour if module else None}
        return self.model_copy(update=known)

    @property
    def _places(self) -> list[str]:
        return [*[HERE] * (self.where != "containers"), *map(str, self.containers)]

    def inputs(self) -> dict[str, str]:
        lists = {
            "A_PLACES": " ".join(self._places),
            "A_ONLY": " ".join(self.packages),
            "A_KERNELS": " ".join(self.kernels),
        }
        return {"A_VERSION": self.version, "A_MODULE": self.flavour or ""} | lists | back_ends()

    def definitions(self) -> str:
        return 'each_change() { eval "$A_CHANGES"; }\n'

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        stopped = inspection.values("stopped")
        # A container with the devices and no libraries of its own has nothing to move.
        places = [each for each in self._places if each == HERE or installation_in(inspection, each).libraries]
        version = self._exact(inspection)
        moves = [_Move(inspection, place, version) for place in places]
        refusals = [f"{move.within}{why}" for move in moves for why in move.refusals()]
        if moves and self.packages:
            refusals += moves[0].refusals_of_only(self.packages)
        if self._with_module:
            refusals += [*why_unsuited(facts, version), *self._refusals_of_the_module(moves[0], inspection)]
        changes = [(move.within, each) for move in moves for each in move.changes]
        left = [f"container {each} is stopped, and keeps its libraries" for each in stopped]
        return Assessment(
            before=tuple(f"{within}{each.name} {each.old}" for within, each in changes if each.old),
            after=(*(f"{within}{each.name} {each.new or 'removed'}" for within, each in changes), *left),
            holds=not changes and not refusals,
            refusal=next(iter(refusals), None),
            disturbs=not self.packages,
            inputs={
                "A_CHANGES": " && ".join(move.call() for move in moves if move.changes) or ":",
                "A_RUNFILES": " ".join(sorted({each for move in moves for each in move.runfiles})),
            },
            settled={"version": version},
        )

    def uploads(self, assessment: Assessment) -> list[Path]:
        return [runfile(*each.split("/")) for each in assessment.inputs["A_RUNFILES"].split()]

    def _exact(self, inspection: Section) -> str:
        """A branch stands for the newest version of libcuda that the machine's sources offer."""
        offered = inspection.pairs("offered", HERE)
        library_first = sorted(offered, key=lambda name: not re.search("libcuda|compute|cuda-libs", name))
        versions = (driver_version(offered[name]) or "" for name in library_first)
        return next((each for each in versions if each.startswith(f"{self.version}.")), self.version)

    def _refusals_of_the_module(self, move: "_Move", inspection: Section) -> Iterator[str]:
        if move.means == RUNFILE and not self.flavour:
            yield "whether its module is the open or the proprietary one cannot be told"
        if move.means != RUNFILE and not move.afterwards(_MODULE_PACKAGE):
            yield "its libraries are from packages, and its module is from none"
        if unsigned := why_unsigned(inspection, move.means, has_dkms=bool(move.afterwards("dkms"))):
            yield unsigned
        for kernel, on_disk in inspection.pairs("on-disk").items():
            if not move.changes and on_disk != move.version:
                yield f"the module for {kernel} is {on_disk or 'absent'}, and not {move.version}: see dkms status"
            elif move.changes and move.afterwards("dkms") and kernel in inspection.values("no-headers"):
                yield f"kernel {kernel} has no headers, so DKMS would remove its module and build none"


class _Move:
    """What it takes to bring one place to a version, read from the inspection."""

    def __init__(self, inspection: Section, place: str, version: str) -> None:
        self.version = version
        self.within = "" if place == HERE else f"in {place}: "
        self._inspection, self._place = inspection, place
        self._installation = installation_in(inspection, place)
        self._simulation = inspection.values("simulation", place)
        self.means = self._installation.means

    @cached_property
    def changes(self) -> list[PackageChange]:
        if self.means == RUNFILE:
            old = self._installation.library_version
            return [PackageChange(RUNFILE, old, self.version)] * (old != self.version)
        changes = SYSTEM_MANAGERS[self.means].read_simulation(self._simulation)
        # dnf does not say which version it replaces.
        installed = self._inspection.pairs("installed", self._place)
        return [replace(each, old=installed.get(each.name, each.old)) if each.old else each for each in changes]

    @property
    def runfiles(self) -> list[str]:
        """Each as MACHINE/VERSION."""
        machine = self._inspection.first("machine", self._place) or ""
        if self.means != RUNFILE or not re.fullmatch(r"\w+", machine):
            return []
        return [f"{machine}/{version}" for each in self.changes for version in (each.old, each.new) if version]

    def afterwards(self, pattern: str) -> dict[str, str]:
        """Return the versions of the packages that will be installed, of those whose names match."""
        versions = {**self._installation.packages, **{each.name: each.new for each in self.changes}}
        return {name: version for name, version in versions.items() if version and re.search(pattern, name)}

    def call(self) -> str:
        new = " ".join(f"{each.name}={each.new}" for each in self.changes if each.new)
        old = " ".join(f"{each.name}={each.old}" for each in self.changes if each.old)
        added = " ".join(each.name for each in self.changes if not each.old)
        return f'"$1" {shell.join([self._place, self.means, new, old, added])}'

    def refusals(self) -> Iterator[str]:
        version, installation = self.version, self._installation
        if installation.obstacle:
            yield installation.obstacle
        if self.means == RUNFILE:
            yield from [f"a runfile needs a whole version, and {version} is a branch"] * ("." not in version)
            return
        if errors := [line for line in self._simulation if re.match("E: |Error|Failed to resolve", line)]:
            problems = (line.strip() for line in self._simulation if re.match(" +Problem| .*Depends: ", line))
            why = next(problems, errors[0].removeprefix("E: "))
            yield f"{self.means} cannot install {version}: {without_secrets(why)}"
        if strangers := [
            each.name for each in self.changes if not each.new and not DRIVER_PACKAGE.fullmatch(each.name)
        ]:
            yield f"installing {version} would remove {listing(strangers, 3)}"
        in_step = self.afterwards(f"{_IN_STEP}|^{re.escape(installation.library_package)}$")
        if behind := [name for name, own in in_step.items() if driver_version(own) != version]:
            yield f"its sources do not offer {listing(sorted(behind))} {version}"
        kernels = map(re.escape, self._inspection.pairs("on-disk"))
        # Ubuntu has a package of modules for each kernel, and one that brings those of later kernels.
        prebuilt = (*(f"^linux-modules-.*-{kernel}$" for kernel in kernels), r"^linux-modules-(?!.*\d\.\d+\.\d)")
        for part in (*_IN_STEP.split("|"), "libcuda1$|libnvidia-compute|cuda-libs", *prebuilt):
            if (own := [name for name in installation.packages if re.search(part, name)]) and not self.afterwards(part):
                yield f"installing {version} would remove {listing(own)}, with nothing in its place"

    def refusals_of_only(self, packages: Sequence[str]) -> Iterator[str]:
        if not self._inspection.pairs("offered", self._place):
            yield f"its sources do not offer {listing(packages)} for driver {self.version}"
