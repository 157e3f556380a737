"""The architectures that a variable tells a tool to build for. Each tool spells them in its own way."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from fleetcuda.cuda.picks import Tool
from fleetcuda.cuda.releases import builds_for, default_architecture, package_version, table
from fleetcuda.cuda.toolchains import Build, Toolchain
from fleetcuda.workloads import Workload

_TORCH, _FLASHINFER = table("torch"), table("flashinfer")
_FIRST_MAJOR_WITH_SUFFIX = {"a": 9, "f": 10}


class Arch(NamedTuple):
    """A compute capability, and nvcc's "a" or "f" after it."""

    capability: str
    suffix: str = ""


@dataclass(frozen=True)
class Spelling:
    """`read` gives None for an entry that the tool refuses. `newest` is the last version that was checked."""

    variable: str
    separator: str
    read: Callable[[str], list[Arch] | None]
    advice: str
    symptom: str
    newest: str | None = None


@dataclass(frozen=True)
class ArchList:
    targets: list[Arch]
    refused: list[str]


def _arch(major: str, minor: str, suffix: str) -> list[Arch] | None:
    return [Arch(f"{major}.{minor}", suffix)] if int(major) >= _FIRST_MAJOR_WITH_SUFFIX.get(suffix, 0) else None


def _dotted(entry: str) -> list[Arch] | None:
    match = re.fullmatch(r"([0-9]{1,2})\.([0-9])([af]?)", entry)
    return _arch(*match.groups()) if match else None


def _torch(entry: str) -> list[Arch] | None:
    if entry in _TORCH["architecture_names"]:
        return list(map(Arch, _TORCH["architecture_names"][entry]))
    entry = entry.removesuffix("+PTX")
    return _dotted(entry) if entry in _TORCH["architectures"] else None


def _cmake(entry: str) -> list[Arch] | None:
    if match := re.fullmatch(r"([0-9]{1,2})([0-9])([af]?)(?:-real|-virtual)?", entry):
        return _arch(*match.groups())
    # Words such as all-major and OFF leave the choice to CMake or to nvcc.
    return None if re.search("[0-9]{2}|[0-9][.]", entry) else []


SPELLINGS = {
    Tool.TORCH: Spelling(
        "TORCH_CUDA_ARCH_LIST",
        "[ ;]",
        _torch,
        'write single semicolons between entries, and no "f" suffix: "8.0;9.0"',
        "Unknown CUDA arch ({}) or GPU not supported",
        _TORCH["newest"],
    ),
    Tool.FLASHINFER: Spelling(
        "FLASHINFER_CUDA_ARCH_LIST",
        " ",
        _dotted,
        'write single spaces between entries, and no "+PTX": "8.0 9.0a"',
        "",
        _FLASHINFER["newest"],
    ),
    Tool.CMAKE: Spelling("CUDAARCHS", ";", _cmake, 'write bare numbers between semicolons: "80;90"', ""),
}


def arch_list(workload: Workload, tool: Tool) -> ArchList | None:
    """None where the tool is left to build for the GPUs."""
    spelling = SPELLINGS.get(tool)
    value = workload.get(spelling.variable) if spelling else ""
    if not spelling or not value or (value == "native" and tool is not Tool.FLASHINFER):
        return None
    entries = {entry: spelling.read(entry) for entry in re.split(spelling.separator, value)}
    return ArchList(
        [arch for found in entries.values() for arch in found or ()],
        [entry for entry, found in entries.items() if found is None],
    )


def newer_than_tables(workload: Workload, tool: Tool) -> str | None:
    """The tool's version, if it may accept entries that the tables do not."""
    torch = workload.python.torch if workload.python else None
    version = workload.flashinfer if tool is Tool.FLASHINFER else torch.version if torch else None
    newest = package_version(SPELLINGS[tool].newest)
    return version if newest and (package_version(version) or ())[: len(newest)] > newest else None


def wanted_architectures(toolchain: Toolchain, build: Build) -> list[Arch]:
    listed = arch_list(toolchain.workload, build.pick.tool)
    return listed.targets if listed else list(map(Arch, toolchain.capabilities))


def cmake_trial_architecture(build: Build) -> str | None:
    """CMake identifies nvcc by building for its default architecture, whatever CUDAARCHS says. Flags can change it."""
    if build.pick.tool is not Tool.CMAKE or "arch" in build.nvcc_flags:
        return None
    return default_architecture(build.release)


def can_target(build: Build, capability: str) -> bool | None:
    known = build.pick.nvcc.architectures if build.pick.nvcc else None
    return capability in known if known else builds_for(build.release, capability)
