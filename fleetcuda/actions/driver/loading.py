"""Has the kernel run the module that is on the disk, and proves that the GPUs and their users are back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Self

from pydantic import Field

from fleetcuda.actions.base import Assessment, flag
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
    require_no_error,
    why_unsigned,
)
from fleetcuda.actions.services import RestartService
from fleetcuda.checks.examiner import Examiner
from fleetcuda.cuda.driver_moves import why_unsuited
from fleetcuda.cuda.drivers import for_guests, only_for_a_screen
from fleetcuda.errors import CannotPlanError, StepError
from fleetcuda.facts import Facts
from fleetcuda.inventory import Guest, Target
from fleetcuda.probe.sections import Section
from fleetcuda.remote import shell
from fleetcuda.remote.target_shell import TargetShell
from fleetcuda.resources import source
from fleetcuda.rules import Check
from fleetcuda.text import last_line, listing

Holder = Annotated[str, Field(pattern=r"^((\d+/)?service|docker|podman):\w[\w.@\\-]*$")]

_KERNEL_SECONDS = 600


class LoadDriver(DriverAction):
    """Stops what holds the driver, has the kernel run the module on the disk, and starts them again."""

    scripts: ClassVar[tuple[str, ...]] = (
        *(SHARED_SCRIPT, "remote/engines.sh", "probe/container_toolkit.sh", "actions/sh/containers.sh"),
        *("actions/sh/driver_holders.sh", "actions/sh/load_driver.sh"),
    )
    is_undone_last = True
    is_predictable = False
    verification = (
        "that module is loaded, every GPU is back, what was stopped is up and healthy, "
        "and no container has a fault of the driver"
    )

    version: Version
    #: Whether the packages of the loaded module can be put back.
    has_way_back: bool = False
    #: The rest is filled in for the plan.
    was: Version | None = None
    gpus: int = 0
    containers: tuple[int, ...] = ()
    #: The containers into which NVIDIA's hook mounts the libraries as they start.
    hooked: tuple[int, ...] = ()
    holders: tuple[Holder, ...] | None = None
    #: The holders that no reload may stop, and that a reboot would end.
    processes: tuple[Annotated[str, Field(pattern=r"^process:\d+:[\w.-]*$")], ...] = ()
    #: The kernels that a reboot could start.
    kernels: tuple[Kernel, ...] = ()
    #: The id of each guest that has GPUs.
    guests: dict[Holder, str] = {}
    #: The modules that are loaded beside nvidia itself. A runfile unloads those that are idle.
    modules: tuple[Annotated[str, Field(pattern=r"^\w+$")], ...] = ()
    #: The places that have the Python and the libcuda with which to run a kernel.
    kernel_in: tuple[Annotated[str, Field(pattern=rf"^({HERE}|\d+)$")], ...] = ()

    @property
    def is_irreversible(self) -> bool:
        return self.was is not None and not self.has_way_back

    @property
    def moves_driver_to(self) -> str | None:
        return self.version if self.has_way_back else None

    def spares(self, cgroup: str, container: int | None) -> bool:
        is_listed = any(f"/{name}.service" in cgroup and place == container for place, name in self._services())
        return is_listed or any(own and own in cgroup for own in self.guests.values())

    def _services(self) -> Iterator[tuple[int | None, str]]:
        for holder in self.holders or ():
            if match := re.fullmatch(r"(?:(\d+)/)?service:(.+)", holder):
                yield int(match[1]) if match[1] else None, match[2]

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return [Check.IMPORT, Check.KERNEL, Check.COMPUTE]

    def resolved(self, facts: Facts, target: Target) -> Self:
        """A guest has the old libraries mounted, so it is started anew even if it has no device open."""
        state, listed = facts.driver_state, facts.guests.containers if facts.guests else ()
        was = state.loaded.version if state and state.loaded else None
        if not state or (self.has_way_back and not was):
            raise CannotPlanError("no driver is loaded, so there would be none to go back to: repair it with --driver")
        if self.has_way_back and state.on_disk and state.on_disk.version != was:
            raise CannotPlanError(
                f"the loaded module, {was}, is no longer on the disk: repair that first, with --driver"
            )
        running = (each for each in listed if each.gpus_by and each.is_running and not each.user)
        on_the_bus = [each for each in state.pci if each.kind != "bridge" and not for_guests(each.driver)]
        # nvidia-smi counts no GPUs while it does not match the module.
        expected = sum(not only_for_a_screen(each) for each in on_the_bus) - state.excluded_gpus
        known = {
            "was": was,
            "kernels": kernels_to_boot(facts),
            "gpus": len(facts.gpus or ()) or max(expected, 1),
            "containers": gpu_containers(facts),
            "hooked": tuple(each.container for each in state.containers if each.has_hook),
            "guests": {f"{each.runtime}:{each.name}": each.id for each in running},
        }
        return self.model_copy(update=known)

    def inputs(self) -> dict[str, str]:
        lists = {
            "A_HOLDERS": self.holders or (),
            "A_CONTAINERS": self.containers,
            "A_HOOKED": self.hooked,
            "A_GUESTS": self.guests,
            "A_MODULES": self.modules,
            "A_PROCESSES": self.processes,
            "A_KERNELS": self.kernels,
        }
        words = {name: " ".join(map(str, values)) for name, values in lists.items()}
        return (
            {"A_VERSION": self.version, "A_WAS": self.was or "", "A_WAY_BACK": flag(self.has_way_back)}
            | words
            | back_ends()
        )

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        found = inspection.values("holder")
        processes = tuple(each for each in found if each.startswith("process:"))
        stoppable = {*self.guests, *(each for each in found if not each.startswith("process:"))}
        holders = tuple(sorted(stoppable, key=lambda each: (each.startswith("service:nv"), each)))
        holders = holders if self.holders is None else self.holders
        kernel_in = tuple(inspection.values("runs-kernels"))
        lists = {
            "stopped and started again: {}": holders,
            "restarted, for their libraries: container {}": self.hooked,
            "restarted if a device number moves: container {}": [n for n in self.containers if n not in self.hooked],
            "in the way of a reload, and ended only by a reboot: process {}": [
                each.removeprefix("process:").replace(":", " ") for each in processes
            ],
            "stopped and started again by a reboot: guest {}": inspection.values("guest", "pct")
            + inspection.values("guest", "qm"),
        }
        return Assessment(
            before=(f"module {inspection.first('loaded') or 'not loaded'}",),
            after=(
                f"module {self.version}, by a reload, or with --reboot by a reboot if that fails",
                *(words.format(listing(map(str, names))) for words, names in lists.items() if names),
                *["no kernel can be run as proof: there is no python3 beside a libcuda"] * (not kernel_in),
            ),
            holds=inspection.first("loaded") == self.version and not inspection.first("unsettled"),
            refusal=next(self._refusals(inspection, facts), None),
            disturbs=True,
            settled={
                "holders": holders,
                "processes": processes,
                "kernel_in": kernel_in,
                "modules": tuple(inspection.values("module")),
            },
        )

    def _refusals(self, inspection: Section, facts: Facts) -> Iterator[str]:
        installation, smi = installation_in(inspection, HERE), facts.driver_state and facts.driver_state.smi
        if inspection.first("loaded") == self.version:
            return
        if inspection.values("mig") or (smi and smi.mig_instances):
            yield "it has MIG instances, which a new module would not bring back: remove them first"
        has_dkms = any("dkms" in name for name in installation.packages)
        unsigned = why_unsigned(inspection, installation.means, has_dkms=has_dkms)
        yield from filter(None, [inspection.first("refuse"), installation.obstacle, unsigned])
        yield from why_unsuited(facts, self.version)

    def describe_undo(self) -> str:
        if not self.was:
            return "unload it"
        if self.has_way_back:
            return f"load {self.was} again in the same way, once its packages are back"
        return f"none: the files of {self.was} are gone"

    async def confirm(self, examiner: Examiner) -> None:
        host = examiner.shell.target
        facts = {host: await self._require_gpus(examiner, self.version)}
        guests = (host.holding(Guest(*each.split(":", 1))) for each in self.guests)
        for target in (*map(host.inside, self.containers), *guests):
            facts[target] = await require_no_error(examiner, target, lambda rule: rule.is_about_the_driver)
        await self._require_kernels(examiner)
        for container, name in self._services():
            target = host.inside(container) if container else host
            service = RestartService.model_construct(action="restart_service", service=name).resolved(
                facts.get(target, Facts()), target
            )
            await service.require_healthy(TargetShell(examiner.shell.node, target))

    async def confirm_undone(self, examiner: Examiner) -> None:
        if self.was and self.has_way_back:
            await self._require_gpus(examiner, self.was)
            await self._require_kernels(examiner, only_here=True)

    async def _require_gpus(self, examiner: Examiner, version: str) -> Facts:
        examiner.forget()
        facts = (await examiner.probe()).facts or Facts()
        seen = (facts.driver_state and facts.driver_state.smi and facts.driver_state.smi.gpus) or 0
        if facts.driver != version or seen < self.gpus:
            raise StepError(f"the driver is {facts.driver or 'not loaded'}, and shows {seen} of {self.gpus} GPUs")
        return facts

    async def _require_kernels(self, examiner: Examiner, *, only_here: bool = False) -> None:
        """After an undo only the host counts, since a container may have been broken all along."""
        for place in (each for each in self.kernel_in if each == HERE or not only_here):
            program = ["python3", "-I", "-c", source("checks/driver_kernel.py"), str(self.gpus if place == HERE else 1)]
            run = f'{shell.join(["within_place", place, *program])} "$(gpus_at_work)"'
            reply = await examiner.shell.call(f"{source(SHARED_SCRIPT)}\n{run}", _KERNEL_SECONDS)
            if reply.exit_status != 0:
                raise StepError(("" if place == HERE else f"in {place}: ") + last_line(reply.text), reply.text)

    @property
    def caveat(self) -> str:
        if not self.kernel_in:
            return f"driver {self.version} is loaded. A kernel was run only where the lines above say so"
        places = listing("on the host" if each == HERE else f"in {each}" for each in self.kernel_in)
        return f"driver {self.version} is loaded, and a kernel ran on each GPU that no service had filled: {places}"


class NoteDriver(LoadDriver):
    """Begins a move by noting what runs on the driver. Its undo brings that back, whichever later step has failed."""

    scripts = (*LoadDriver.scripts, "actions/sh/note_driver.sh")
    verification = "the journal has the note"

    has_way_back: bool = True

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        holds = inspection.first("loaded") == self.version or bool(inspection.first("unsettled"))
        return replace(super().assess(inspection, facts), after=("a note of what runs on it",), holds=holds)

    def describe_undo(self) -> str:
        return f"once the packages are back, prove that {self.was} is loaded, and start what ran on it"

    async def confirm(self, examiner: Examiner) -> None:
        """Nothing has changed yet."""

    @property
    def caveat(self) -> str:
        return ""
