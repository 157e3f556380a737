"""Which driver a CUDA release needs, and which kernel module a GPU needs."""

import re
from dataclasses import dataclass

from fleetcuda.cuda.loader import DRIVER_LIBRARY, loaded
from fleetcuda.cuda.releases import GPU_BY_PCI_ID, Release, release, table
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.facts.driver import Flavour, PciDevice

_TABLES = table("drivers")
_TURING = Release(7, 5)


@dataclass(frozen=True)
class Generation:
    name: str
    devices: list[int]
    module: Flavour | None = None
    last_branch: int | None = None


_GENERATIONS = [Generation(**each) for each in _TABLES["generations"]]


def driver_version(text: str) -> str | None:
    """The first in a text. It has two or three parts, whose leading zeros matter."""
    match = re.search(r"(?<![0-9])[0-9]{3,4}\.[0-9]{1,4}(?:\.[0-9]{1,4})?\b", text)
    return match[0] if match else None


def numbers(version: str) -> tuple[int, ...]:
    """For putting drivers, or kernels, in order. A suffix such as el9 or amd64 does not count."""
    return tuple(map(int, re.findall("[0-9]{1,9}", re.split("[A-Za-z]", version)[0])))


def branch(driver: str) -> int:
    return numbers(driver)[0]


def floor_for(cuda: Release) -> str | None:
    """The oldest driver that runs programs built with this release."""
    floors: dict[str, str] = _TABLES["floors"]
    return floors.get(str(cuda)) or floors.get(str(cuda.major))


def runs_on(cuda: Release, driver: str) -> bool | None:
    floor = floor_for(cuda)
    return numbers(driver) >= numbers(floor) if floor else None


def usable_driver(toolchain: Toolchain, module: str) -> str:
    """The module's version, or that of a newer compat libcuda that the workload loads. Raises CannotTellError."""
    found = loaded(toolchain.facts, toolchain.workload, DRIVER_LIBRARY)
    state = toolchain.facts.driver_state
    # NVIDIA's container runtime mounts it outside any compat folder.
    is_compat = found and (found.is_compat or (state and state.place == "container" and not state.node))
    return max(module, found.version, key=numbers) if found and is_compat and found.version else module


def driver_runs(toolchain: Toolchain, cuda: Release) -> bool:
    """True where there is no driver, or nothing is known against it."""
    module = driver_version(toolchain.facts.driver or "")
    try:
        return not module or runs_on(cuda, usable_driver(toolchain, module)) is not False
    except CannotTellError:
        return True


def paired_branch(cuda: Release) -> int | None:
    paired: int | None = _TABLES["branches"].get(str(cuda))
    return paired


def newest_cuda(driver: str) -> Release | None:
    """The release that nvidia-smi's banner shows. None for a driver that is newer than the tables."""
    branches: dict[str, int] = _TABLES["branches"]
    known = [cuda for name, paired in branches.items() if paired <= branch(driver) and (cuda := release(name))]
    return max(known, default=None) if branch(driver) <= max(branches.values()) else None


def generation(gpu: PciDevice) -> Generation | None:
    return next((each for each in _GENERATIONS if each.devices[0] <= int(gpu.device, 16) <= each.devices[1]), None)


def name_of(gpu: PciDevice) -> str:
    return GPU_BY_PCI_ID[gpu.device][0] if gpu.device in GPU_BY_PCI_ID else f"NVIDIA device {gpu.device}"


def for_guests(driver: str | None) -> bool:
    """Does this PCI driver keep a device for a virtual machine?"""
    return "vfio" in (driver or "") or driver in ("pci-stub", "pciback")


def only_for_a_screen(gpu: PciDevice) -> bool:
    """Servers often have an old graphics card for their console, which nobody expects to compute."""
    known = generation(gpu)
    return gpu.kind == "display" and (gpu.driver == "nouveau" or bool(known and known.last_branch))


def is_console_card(facts: Facts, capability: str) -> bool:
    """Is the GPU with this compute capability such a card, beside newer ones that do the work?"""
    old = [
        (release(each) or _TURING) < _TURING
        for each in (capability, *(gpu.compute_capability for gpu in facts.gpus or ()))
    ]
    state = facts.driver_state
    return old[0] and not all(old) and (state is None or any(map(only_for_a_screen, state.pci)))


def is_nvswitch(device: PciDevice) -> bool:
    known = int(device.device, 16) in _TABLES["nvswitch"]["devices"] or device.driver == "nvidia-nvswitch"
    return device.kind == "bridge" and known


def may_hide_nvswitch(gpu: PciDevice) -> bool:
    return int(gpu.device, 16) in _TABLES["nvswitch"]["unseen_beside"]
