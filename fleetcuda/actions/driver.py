"""Actions on the driver, which are planned only under --driver."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from pydantic import Field

from fleetcuda.actions.base import Action, Assessment
from fleetcuda.actions.system_packages import DRIVER_PACKAGE
from fleetcuda.checks.examiner import Examiner
from fleetcuda.cuda.driver_moves import DRIVER_VERSION, Installation, why_unsuited
from fleetcuda.cuda.drivers import driver_version
from fleetcuda.errors import CannotPlanError, StepError
from fleetcuda.facts import Facts
from fleetcuda.inventory import Guest, Target
from fleetcuda.package_managers import APT, PackageChange
from fleetcuda.probe.sections import Section
from fleetcuda.remote import shell
from fleetcuda.resources import source
from fleetcuda.rules import RULES, Check, Severity
from fleetcuda.text import listing, without_secrets

Version = Annotated[str, Field(pattern=f"^{DRIVER_VERSION}$")]
Holder = Annotated[str, Field(pattern=r"^((\d+/)?service|docker|podman):\w[\w.@\\-]*$")]

_HERE = "here"
_MODULE = "actions/sh/driver_module.sh"


def _gpu_containers(facts: Facts) -> tuple[int, ...]:
    configs = facts.driver_state.containers if facts.driver_state else ()
    return tuple(
        each.container for each in configs if "/dev/nvidia" in " ".join([*each.managed.values(), *each.mounted])
    )


class _DriverAction(Action):
    is_of_the_driver = True
    refusal_stands = True

    def touches(self) -> Sequence[str]:
        return ["/"]

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return ()


class DriverPackages(_DriverAction):
    """Moves the driver's packages to `version`, also in the machine's Proxmox `containers`. It loads no module."""

    scripts = (_MODULE, "actions/sh/driver_packages.sh")
    undo_disturbs = True
    verification = "those packages are installed, and the module on the disk has that version"
    undoing = "install the old packages again, which are fetched before anything changes"

    version: Version
    containers: tuple[int, ...] = ()
    with_module: bool = True
    containers_only: bool = False

    def resolved(self, facts: Facts, target: Target) -> Self:
        if self.with_module and (
            not target.is_host or (facts.driver_state and facts.driver_state.place == "container")
        ):
            raise CannotPlanError("a container's driver is its node's")
        return self.model_copy(update={"containers": _gpu_containers(facts)})

    @property
    def _places(self) -> list[str]:
        return [*[_HERE] * (not self.containers_only), *map(str, self.containers)]

    def inputs(self) -> dict[str, str]:
        places = " ".join(self._places)
        return {"A_VERSION": self.version, "A_PLACES": places, "A_BACK_END": source("package_managers/driver_apt.sh")}

    def definitions(self) -> str:
        return 'each_change() { eval "$A_CHANGES"; }\n'

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        stopped = inspection.values("stopped")
        places = [each for each in self._places if each not in stopped]
        # A container with the devices and no libraries of its own has nothing to move.
        places = [each for each in places if each == _HERE or inspection.records("library", each, fields=3)]
        changes = {place: list(APT.read_simulation(inspection.values("simulation", place))) for place in places}
        version = self._exact(inspection, changes.get(_HERE, ()))
        refusals = [
            *(
                f"{_within(place)}{why}"
                for place in places
                for why in _refusals(inspection, place, changes[place], version)
            ),
            *(why_unsuited(facts, version) if self.with_module else ()),
            *(inspection.values("unsigned") if self.with_module else ()),
        ]
        moves = [(place, each) for place in places for each in changes[place]]
        is_built = not self.with_module or inspection.first("on-disk") == version
        if not moves and not is_built:
            refusals.append(f"the module on the disk is {inspection.first('on-disk') or 'absent'}: see dkms status")
        left = [f"container {each} is stopped, and keeps its libraries" for each in stopped]
        return Assessment(
            before=tuple(f"{_within(place)}{each.name} {each.old}" for place, each in moves if each.old),
            after=(*(f"{_within(place)}{each.name} {each.new or 'removed'}" for place, each in moves), *left),
            holds=not moves and not refusals,
            refusal=next(iter(refusals), None),
            disturbs=True,
            inputs={"A_CHANGES": " && ".join(_call(place, own) for place, own in changes.items() if own) or ":"},
            settled={"version": version},
        )

    def _exact(self, inspection: Section, changes: Sequence[PackageChange]) -> str:
        """For a branch, that is the newest version which the machine's sources offer."""
        offered = [*(each.new or "" for each in changes), *inspection.pairs("package", _HERE).values()]
        versions = (each for each in map(driver_version, offered) if each and each.startswith(f"{self.version}."))
        return self.version if "." in self.version else next(versions, self.version)


def _within(place: str) -> str:
    return "" if place == _HERE else f"in {place}: "


def _call(place: str, changes: Sequence[PackageChange]) -> str:
    new = " ".join(f"{each.name}={each.new}" for each in changes if each.new)
    old = " ".join(f"{each.name}={each.old}" for each in changes if each.old)
    return f'"$1" {shell.join([place, new, old, " ".join(f"{each.name}-" for each in changes if not each.old)])}'


def _refusals(inspection: Section, place: str, changes: Sequence[PackageChange], version: str) -> Iterator[str]:
    installed = inspection.pairs("package", place)
    installation = Installation(
        inspection.first("operator", place),
        inspection.first("runfile", place),
        inspection.records("library", place, fields=3),
        installed,
    )
    if installation.means != "apt":
        yield f"the driver was installed by {installation.means}, and fleetcuda moves only apt's with DKMS"
    if errors := [line for line in inspection.values("simulation", place) if line.startswith("E: ")]:
        yield f"apt cannot install {version}: {without_secrets(errors[0][3:])}"
    if strangers := [each.name for each in changes if not each.new and not DRIVER_PACKAGE.fullmatch(each.name)]:
        yield f"installing {version} would remove {listing(strangers, 3)}"
    afterwards = installed | {each.name: each.new for each in changes}
    vital = [
        name for name in afterwards if name == installation.library_package or re.search("dkms|fabricmanager", name)
    ]
    if behind := [name for name in vital if afterwards[name] and driver_version(afterwards[name] or "") != version]:
        yield f"its sources do not offer {listing(behind)} {version}"
    for part in ("dkms", "fabricmanager"):
        if (own := [name for name in afterwards if part in name]) and not any(map(afterwards.get, own)):
            yield f"installing {version} would remove {listing(own)}, with nothing in its place"


class LoadDriver(_DriverAction):
    """Stops what holds the driver, has the kernel run the module on the disk, and starts them again."""

    scripts = (_MODULE, "remote/engines.sh", "probe/container_toolkit.sh", "actions/sh/load_driver.sh")
    is_undone_last = True
    is_predictable = False
    verification = (
        "that module is loaded, every GPU is back, what was stopped is up, and no container has a fault of the driver"
    )

    version: Version
    #: Whether the packages of the loaded module can be put back.
    has_way_back: bool = False
    #: The rest is filled in for the plan.
    was: Version | None = None
    gpus: int = 0
    containers: tuple[int, ...] = ()
    holders: tuple[Holder, ...] | None = None
    #: The id of each guest that has GPUs.
    guests: dict[Holder, str] = {}

    @property
    def is_irreversible(self) -> bool:
        return not self.has_way_back

    def stops(self, cgroup: str, container: int | None) -> bool:
        units = (re.fullmatch(r"(?:(\d+)/)?service:(.+)", each) for each in self.holders or ())
        place = None if container is None else str(container)
        is_listed = any(f"/{each[2]}.service" in cgroup and each[1] == place for each in units if each)
        return is_listed or any(own and own in cgroup for own in self.guests.values())

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return [Check.IMPORT, Check.KERNEL, Check.COMPUTE]

    def resolved(self, facts: Facts, target: Target) -> Self:
        """A guest has the old libraries mounted, so it is started anew even if it has no device open."""
        state, listed = facts.driver_state, facts.guests.containers if facts.guests else ()
        if not (state and state.loaded and state.loaded.version):
            raise CannotPlanError("no driver is loaded, so nothing could be proven against it or put back")
        running = (each for each in listed if each.gpus_by and each.is_running and not each.user)
        guests = {f"{each.runtime}:{each.name}": each.id for each in running}
        known = {"was": state.loaded.version, "gpus": len(facts.gpus or ()), "containers": _gpu_containers(facts)}
        return self.model_copy(update=known | {"guests": guests})

    def inputs(self) -> dict[str, str]:
        lists = {"A_HOLDERS": " ".join(self.holders or ()), "A_CONTAINERS": " ".join(map(str, self.containers))}
        return {"A_VERSION": self.version, "A_WAS": self.was or "", "A_GUESTS": " ".join(self.guests)} | lists

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        found = inspection.values("holder")
        processes = [each.removeprefix("process:").replace(":", " ") for each in found if each.startswith("process:")]
        stoppable = {*self.guests, *(each for each in found if not each.startswith("process:"))}
        holders = tuple(sorted(stoppable, key=lambda each: (each.startswith("service:nv"), each)))
        holders = holders if self.holders is None else self.holders
        after = [f"module {self.version}, by a reload, or with --reboot by a reboot if that fails"]
        after += [f"stopped and started again: {listing(holders)}"] * bool(holders)
        after += [f"in the way of a reload, and ended only by a reboot: process {listing(processes, 3)}"] * bool(
            processes
        )
        return Assessment(
            before=(f"module {inspection.first('loaded') or 'not loaded'}",),
            after=tuple(after),
            holds=inspection.first("loaded") == self.version,
            refusal=inspection.first("refuse"),
            disturbs=True,
            settled={"holders": holders},
        )

    def describe_undo(self) -> str:
        if self.has_way_back:
            return f"load {self.was} again in the same way, once its packages are back"
        return f"none: the files of {self.was} are gone"

    async def confirm(self, examiner: Examiner) -> None:
        await self._require_sound(examiner, self.version)

    async def confirm_undone(self, examiner: Examiner) -> None:
        await self._require_sound(examiner, self.was, may_have_faults=True)

    async def _require_sound(self, examiner: Examiner, version: str | None, *, may_have_faults: bool = False) -> None:
        examiner.forget()
        host = examiner.shell.target
        facts = (await examiner.probe()).facts or Facts()
        seen = (facts.driver_state and facts.driver_state.smi and facts.driver_state.smi.gpus) or 0
        if facts.driver != version or seen < self.gpus:
            raise StepError(f"the driver is {facts.driver or 'not loaded'}, and shows {seen} of {self.gpus} GPUs")
        guests = (host.holding(Guest(*each.split(":", 1))) for each in self.guests)
        for target in () if may_have_faults else (*map(host.inside, self.containers), *guests):
            result = await examiner.probe_other(target)
            errors = (each for each in result.findings if each.severity is Severity.ERROR)
            fault = next((each.message for each in errors if RULES[each.code].is_about_the_driver), None)
            if why := fault or (result.facts is None and result.reason):
                raise StepError(f"{target.name} is not sound: {why}")

    @property
    def caveat(self) -> str:
        return f"driver {self.version} is loaded. A kernel was run only where the lines above say so"


class BuildModule(_DriverAction):
    scripts = (_MODULE, "actions/sh/build_module.sh")
    verification = "that kernel has the module"
    undoing = "have DKMS take it out again"

    kernel: Annotated[str, Field(pattern=r"^\w[\w.+~-]*$")]

    def inputs(self) -> dict[str, str]:
        return {"A_KERNEL": self.kernel}

    def wants(self) -> tuple[str, ...]:
        return (f"the module built for {self.kernel}",)
