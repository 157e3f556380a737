"""Stacks: what each GPU library needs beyond what its binaries say. Each is one TOML file beside this module."""

import re
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from functools import lru_cache

from pydantic import BaseModel, ConfigDict

from fleetcuda.facts import PythonEnv
from fleetcuda.resources import PACKAGE


class NvccNeed(BaseModel):
    """The nvcc is torch's, unless `variable` names one. Without it the stack fails, or only `loses` something."""

    variable: str
    oldest: str
    loses: str = ""


class Setting(BaseModel):
    """The values that a setting takes, as a regular expression and in words, and what is said of any other."""

    pattern: str
    takes: str
    symptom: str

    def accepts(self, value: str) -> bool:
        return re.fullmatch(self.pattern, value) is not None


class Stack(BaseModel):
    """Packages and files are named by globs."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str
    packages: tuple[str, ...] = ()
    #: The name of its program, if it is no Python package.
    program: str = ""
    #: Whether it is of no use without a GPU.
    needs_gpu: bool = False
    #: The binaries that must load, with `{cuda}` for torch's release, as in 130. Its others are optional.
    binaries: tuple[str, ...] = ()
    #: Whether it goes on quietly when none of them loads.
    does_without_binaries: bool = False
    #: From this version on, a binary for another minor of the same CUDA major will do.
    takes_any_minor_since: str | None = None
    #: The variable that stands in for torch's release in `binaries`.
    cuda_variable: str = ""
    #: The CUDA major that it is built for, by its first version. Needed where the package's name does not say.
    cuda_since: dict[str, int] = {}
    #: The same for the oldest cuDNN that it accepts, such as "8.6". It opens that major, or none if this is empty.
    cudnn_since: dict[str, str] = {}
    #: What fails without that cuDNN, if the rest of it still runs.
    loses_without_cudnn: str = ""
    #: Whether its import fails beside a torch for another CUDA major.
    refuses_other_cuda: bool = False
    #: The CUDA libraries that it opens by name as it runs, which no binary lists. Each is a stem, or a link name.
    opens: tuple[str, ...] = ()
    #: The versions that find the libraries in NVIDIA's wheels without help.
    finds_wheels: str = ">=0"
    #: Whether those versions also try the toolkit that torch would pick.
    looks_in_toolkit: bool = False
    #: The packages that it needs to use a GPU. Without any of them it computes on the CPU.
    gpu_packages: tuple[str, ...] = ()
    #: Packages that must all have one version, and packages of which only one may be installed.
    same_version: tuple[str, ...] = ()
    only_one_of: tuple[str, ...] = ()
    #: What its build without CUDA says when it is asked for a GPU.
    on_the_cpu: str | None = None
    #: Whether that build has the same name, so that only its binaries tell the two apart.
    has_cpu_build: bool = False
    #: The processor's instruction set that its wheels are built with, as /proc/cpuinfo names it.
    cpu_needs: str = ""
    #: The variable that names the address on which it listens.
    address_variable: str = ""
    #: The variables that keep it off the GPU when they name `cpu` first.
    platform_variables: tuple[str, ...] = ()
    #: The variables that stop it, or send it to the CPU, when they have a value that it does not know.
    settings: dict[str, Setting] = {}
    #: The folders in which it compiles code and loads it. Each maps its variable to its default.
    caches: dict[str, str] = {}
    #: The same for the folders in which it keeps what it downloads.
    stores: dict[str, str] = {}
    always_runs_triton: bool = False
    compiles_with_xla: bool = False
    nvcc: NvccNeed | None = None
    #: Python that loads it without touching a GPU, and Python that computes on one. A fall back to the CPU fails.
    load: str = ""
    compute: str = ""
    #: Whether those run in a process of their own, where torch has not loaded any library for them.
    runs_alone: bool = False
    #: What to install for another CUDA major, with `{major}`, and how to bring in the libraries that it opens.
    other_build: str = ""
    with_libraries: str = ""

    def __hash__(self) -> int:
        return hash(self.name)

    def packages_in(self, env: PythonEnv) -> dict[str, str]:
        return matching(env, self.packages)


STACKS = tuple(
    Stack.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
    for path in sorted((PACKAGE / "stacks").glob("*.toml"), key=lambda path: (path.stem != "torch", path.stem))
)
#: Packages that steer a build and use no GPU.
BUILD_TOOLS = ("cmake", "ninja")
#: The packages whose versions are collected: those of the stacks, and any whose name speaks of a GPU.
SURVEYED_PACKAGES = tuple(
    dict.fromkeys(
        [
            *(name for stack in STACKS for name in (*stack.packages, *stack.same_version, *stack.only_one_of)),
            *("nvidia-*", "*cuda*", "*-gpu", "*-cu1[0-9]", "apex", "torchaudio", "jax", *BUILD_TOOLS),
        ]
    )
)
_SURVEYED = re.compile("|".join(map(translate, SURVEYED_PACKAGES)))


def is_surveyed_package(name: str) -> bool:
    return _SURVEYED.match(name) is not None


def matching(env: PythonEnv, patterns: Iterable[str]) -> dict[str, str]:
    """Return the environment's packages that match one of the patterns, with their versions."""
    return {name: env.packages[name] for name in _matching(tuple(env.packages), tuple(patterns))}


@lru_cache(1024)
def _matching(names: tuple[str, ...], patterns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for pattern in patterns for name in names if fnmatchcase(name, pattern))


@lru_cache(1024)
def stack_of(package: str) -> Stack | None:
    return next((stack for stack in STACKS if any(fnmatchcase(package, each) for each in stack.packages)), None)


def stacks_in(env: PythonEnv | None, program: str = "") -> list[Stack]:
    found = set(map(stack_of, env.packages if env else ()))
    return [stack for stack in STACKS if stack in found or (stack.program and program.endswith(f"/{stack.program}"))]
