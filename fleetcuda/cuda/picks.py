"""Which nvcc the shell, torch, FlashInfer and CMake each pick in a workload, and why."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from fleetcuda.facts import CannotTellError, Facts, Nvcc, PathFact, clean_path
from fleetcuda.workloads import Workload

DEFAULT_HOME = "/usr/local/cuda"
EMPTY_CUDA_PATH = "CUDA_PATH is set but empty, which ends the search"

# CMake knows these only after project(): enable_language(CUDA) searches them, project(... CUDA) does not.
# It never tries /usr/local/cuda.
IN_A_SYSTEM_FOLDER = "in a system folder, which only enable_language(CUDA) searches"
_CMAKE_SYSTEM_FOLDERS = (
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/bin",
    "/usr/sbin",
    "/bin",
    "/sbin",
    "/opt/bin",
)


class Tool(StrEnum):
    FLASHINFER = "FlashInfer"
    TORCH = "torch"
    HOME = "$CUDA_HOME/bin/nvcc"
    CMAKE = "CMake"
    SHELL = "the shell"


#: The variables that make a tool compile with another nvcc than its home's.
OVERRIDES = {Tool.FLASHINFER: "FLASHINFER_NVCC", Tool.TORCH: "PYTORCH_NVCC"}
#: The variables that hold further flags for a tool's nvcc.
OWN_FLAGS = {Tool.FLASHINFER: "FLASHINFER_EXTRA_CUDAFLAGS", Tool.CMAKE: "CUDAFLAGS"}


@dataclass(frozen=True, slots=True)
class Pick:
    """`path` is what the tool will try to run, if anything; `nvcc` is what is there, if anything."""

    tool: Tool
    why: str
    variable: str | None = None
    path: str | None = None
    nvcc: Nvcc | None = None
    home: str | None = None


class Picker:
    """Follows each tool's search. Its methods raise CannotTellError where a step cannot be followed."""

    def __init__(self, facts: Facts, workload: Workload) -> None:
        self._facts = facts
        self._workload = workload

    def tools(self) -> list[Tool]:
        """The tools present in the workload. Where there is no torch, CUDA_HOME still steers Makefiles."""
        workload = self._workload
        tools = [Tool.FLASHINFER] if workload.flashinfer else []
        if workload.torch_cuda or workload.package("deepspeed"):
            tools.append(Tool.TORCH)
        if not tools and (workload.get("CUDA_HOME") or workload.get("CUDA_PATH")):
            tools.append(Tool.HOME)
        return [*tools, Tool.CMAKE, Tool.SHELL]

    def pick(self, tool: Tool) -> Pick:
        if tool is Tool.CMAKE:
            return self._cmake()
        if tool is Tool.SHELL:
            return self._first(tool, "first on PATH", "PATH", self._workload.entries("PATH")) or Pick(
                tool, "no nvcc is on PATH"
            )
        home, why, variable = self.home()
        override = OVERRIDES.get(tool)
        # torch asks its home's nvcc for the version first, whichever it then compiles with.
        halted = tool is Tool.TORCH and not (home and self.look(f"{home}/bin/nvcc"))
        if override and self._workload.get(override) and not halted:
            return self._named_by(tool, override, home)
        return self._at(tool, why, variable, f"{home}/bin/nvcc", home) if home else Pick(tool, why)

    def home(self) -> tuple[str | None, str, str | None]:
        """The folder that torch and FlashInfer take for the toolkit, why, and the variable that decided."""
        for variable in ("CUDA_HOME", "CUDA_PATH"):
            if value := self._workload.get(variable):
                return clean_path(value), f"{variable} is set", variable
        if "CUDA_PATH" in self._workload.variables:
            return None, EMPTY_CUDA_PATH, None
        if on_path := self.pick(Tool.SHELL).path:
            return posixpath.dirname(posixpath.dirname(on_path)), "two levels above the nvcc on PATH", "PATH"
        if self.look(DEFAULT_HOME):
            return DEFAULT_HOME, "the default, as nothing else is set", None
        return None, f"no CUDA_HOME, no nvcc on PATH and no {DEFAULT_HOME}", None

    def look(self, path: str) -> PathFact | None:
        """What the workload finds at a path."""
        if self._facts.paths is None:
            raise CannotTellError("the compilers could not be examined")
        found = self._facts.paths.get(clean_path(path))
        if found and found.kind == "hidden":
            if self._facts.system and self._facts.system.probed_as == self._workload.user:
                return None
            raise CannotTellError(f"{path} is in a folder that is closed to the SSH user")
        return found

    def which(self, command: str, folders: Iterable[str] | None = None) -> str | None:
        """The program that a command stands for."""
        folders = self._workload.entries("PATH") if folders is None else folders
        for path in [command] if "/" in command else [f"{folder}/{command}" for folder in folders]:
            if (found := self.look(path)) and found.kind == "program":
                return clean_path(path)
        return None

    def host_compiler(self) -> str | None:
        return self.which(next(iter(self._workload.get("CXX").split()), "c++"))

    def _cmake(self) -> Pick:
        workload = self._workload
        if workload.get("CUDACXX"):
            return self._named_by(Tool.CMAKE, "CUDACXX")
        host_compiler = self.host_compiler()
        searches = [
            ("beside the C++ compiler", None, [posixpath.dirname(host_compiler)] if host_compiler else []),
            (
                "in CMAKE_PREFIX_PATH",
                "CMAKE_PREFIX_PATH",
                [f"{p}/bin" for p in workload.entries("CMAKE_PREFIX_PATH")],
            ),
            ("in CMAKE_PROGRAM_PATH", "CMAKE_PROGRAM_PATH", workload.entries("CMAKE_PROGRAM_PATH")),
            ("first on PATH", "PATH", workload.entries("PATH")),
            ("CUDA_PATH is set", "CUDA_PATH", [f"{home}/bin" for home in workload.entries("CUDA_PATH")]),
            (IN_A_SYSTEM_FOLDER, None, list(_CMAKE_SYSTEM_FOLDERS)),
        ]
        for why, variable, folders in searches:
            if found := self._first(Tool.CMAKE, why, variable, folders):
                return found
        return Pick(Tool.CMAKE, "no CUDACXX and no nvcc on PATH; it never reads CUDA_HOME")

    def _first(self, tool: Tool, why: str, variable: str | None, folders: list[str]) -> Pick | None:
        path = self.which("nvcc", folders)
        return self._at(tool, why, variable, path) if path else None

    def _named_by(self, tool: Tool, variable: str, home: str | None = None) -> Pick:
        """These variables hold a command: a path or a name, perhaps with a launcher before and flags after."""
        value = self._workload.get(variable)
        words = [value] if self.look(value) else value.split() or [value]
        command = next((word for word in words if posixpath.basename(word) == "nvcc"), words[0])
        if not posixpath.basename(command).startswith("nvcc"):
            found = self.look(command)
            if "/" not in command or (found and found.kind == "program"):
                raise CannotTellError(f"{variable} names a compiler that is not nvcc")
        return self._at(tool, f"{variable} is set", variable, self.which(command) or command, home)

    def _at(self, tool: Tool, why: str, variable: str | None, path: str, home: str | None = None) -> Pick:
        path = clean_path(path)
        nvcc = (self._facts.nvccs or {}).get(path) if self.look(path) else None
        if nvcc and nvcc.opaque:
            raise CannotTellError(f"{path} is a launcher, and what it runs is not known")
        if nvcc and nvcc.toolkit and not (nvcc.version or nvcc.failure):
            raise CannotTellError(f"the version of {path} could not be read")
        return Pick(tool, why, variable, path, nvcc, home)
