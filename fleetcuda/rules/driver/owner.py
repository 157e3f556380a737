"""The machine that owns the driver: the target itself, or a container's node.

A fault of the node that stops a container is found there in the very same words, so that reports fold the two
into one cause, and a survey of the container alone still names it.
"""

from dataclasses import dataclass

from fleetcuda.cuda.drivers import for_guests, generation, numbers
from fleetcuda.cuda.toolchains import ProbedTarget
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.facts.driver import NODE_SECTION, DriverState, Flavour, Library, Passthrough, PciDevice


@dataclass(frozen=True)
class Owner:
    """The machine that has the driver. `family` names its distribution, which decides the package manager."""

    state: DriverState
    family: tuple[str, ...]
    is_target: bool = True
    os: str = ""

    @property
    def gpus(self) -> list[PciDevice]:
        """The GPUs on the bus that are not kept for virtual machines."""
        return [each for each in self.state.pci if each.kind != "bridge" and not for_guests(each.driver)]

    @property
    def version(self) -> str | None:
        return self.state.loaded.version if self.state.loaded else None

    @property
    def flavour(self) -> Flavour | None:
        """A module that knows none of the GPUs does not stay loaded, so then the one on disk counts."""
        module = self.state.loaded or self.state.on_disk
        return module.flavour if module else None

    @property
    def refused_gpus(self) -> list[PciDevice]:
        """The GPUs that need the other kind of module."""
        needs = {gpu: known.module for gpu in self.gpus if (known := generation(gpu)) and known.module}
        return [gpu for gpu, needed in needs.items() if self.flavour and needed != self.flavour]

    @property
    def awaits_reboot(self) -> bool:
        """Whether its libraries are those of the module on disk, and not of the loaded one."""
        versions = {each.version for each in own_libraries(self.state)}
        on_disk = self.state.on_disk.version if self.state.on_disk else None
        return bool(self.version and on_disk and on_disk != self.version and versions == {on_disk})

    def steps(self, *lines: str) -> list[str]:
        """Return the advice. Where there are containers, a first line says to follow it on the node."""
        return [*(["on the node, not in a container:"] if self.state.place != "host" else []), *lines]


def driver_of(target: ProbedTarget) -> DriverState:
    """Raises CannotTellError."""
    facts = target.facts
    if facts.driver_state is None:
        raise CannotTellError("the driver could not be examined")
    if any(gap.section == NODE_SECTION for gap in facts.gaps):
        raise CannotTellError("the driver was not judged: its node could not be examined")
    return facts.driver_state


def owner_of(target: ProbedTarget) -> Owner | None:
    """Return the driver's owner, or None for a container that was given no GPU. Raises CannotTellError."""
    state = driver_of(target)
    if state.place == "container" and not was_given_gpu(state):
        return None
    if state.node:
        return Owner(state.node, ("debian",), is_target=False)
    if guest := target.facts.as_guest:
        return Owner(state, guest.host_family, os=guest.host_os)
    system = target.facts.system
    return Owner(state, family_of(target.facts), os=(system and system.os) or "")


def family_of(facts: Facts) -> tuple[str, ...]:
    return facts.system.family if facts.system else ()


def config_of(container: DriverState) -> Passthrough | None:
    return next(iter(container.node.containers), None) if container.node else None


def passed_devices(config: Passthrough | None) -> list[str]:
    paths = (*config.managed.values(), *config.mounted) if config else ()
    return [path for path in paths if path.startswith("/dev/nvidia")]


def was_given_gpu(container: DriverState) -> bool:
    config = config_of(container)
    return bool(container.devices or passed_devices(config) or (config and config.has_hook))


def own_libraries(state: DriverState) -> list[Library]:
    """The libcuda and libnvidia-ml that are loaded. Stubs and compat libraries have rules of their own."""
    first: dict[str, Library] = {}
    for each in state.libraries or ():
        if "/compat/" not in each.real and "/stubs/" not in each.real:
            first.setdefault(each.path.rpartition("/")[2], each)
    return [each for each in first.values() if each.version]


def mismatched_libraries(state: DriverState, module: str) -> list[Library]:
    """NVIDIA's container runtime mounts a newer compat libcuda under the usual name, beside the module's NVML."""
    libraries = own_libraries(state)
    if state.place == "container" and not state.node and any(each.version == module for each in libraries):
        libraries = [
            each for each in libraries if "libcuda" not in each.path or numbers(each.version or "") < numbers(module)
        ]
    return [each for each in libraries if each.version != module]
