"""What a probe saw on one target.

None means "could not tell"; an empty collection means "looked, and there is none".
"""

import posixpath
from functools import lru_cache
from typing import Literal

from fleetcuda.facts.base import CannotTellError as CannotTellError
from fleetcuda.facts.base import Fact as Fact
from fleetcuda.facts.base import Gap as Gap
from fleetcuda.facts.binaries import Trace
from fleetcuda.facts.caches import Caches
from fleetcuda.facts.compilers import Compilers
from fleetcuda.facts.driver import DriverState
from fleetcuda.facts.guests import AsGuest, Guests
from fleetcuda.facts.loader import Loader
from fleetcuda.facts.settings import JobSettings
from fleetcuda.facts.wheels import Wheels
from fleetcuda.facts.workloads import Login as Login
from fleetcuda.facts.workloads import Process as Process
from fleetcuda.facts.workloads import Service as Service
from fleetcuda.facts.workloads import Variable as Variable
from fleetcuda.facts.workloads import Variables as Variables


class System(Fact):
    os: str | None = None
    family: tuple[str, ...] = ()
    kernel: str | None = None
    machine: str | None = None
    glibc: str | None = None
    probed_as: str | None = None
    cores: int | None = None
    memory_mib: int | None = None


class Gpu(Fact):
    name: str
    compute_capability: str | None = None
    memory_mib: int | None = None
    mig_enabled: bool = False
    #: Whether its compute mode lets no process use it.
    prohibited: bool = False
    #: Whether ECC has met an error that it could not correct, since the driver was loaded.
    has_memory_errors: bool = False


class Torch(Fact):
    version: str
    cuda: str | None = None
    pinned_toolkit: str | None = None


class PythonEnv(Fact):
    prefix: str
    kind: Literal["venv", "conda", "system", "user", "standalone"] = "venv"
    owner: str = "root"
    version: str | None = None
    named: bool = False
    sites: tuple[str, ...] = ()
    packages: dict[str, str] = {}
    torch: Torch | None = None
    activation: Variables | None = {}
    #: `gone`, or the other version of Python that a venv's link now leads to.
    wrong_interpreter: str | None = None
    #: The compiled modules of the standard library that its Python was built without.
    lacks_modules: tuple[str, ...] = ()
    #: The lock file of uv, Poetry or the like that says which packages it should have.
    lock_file: str | None = None
    #: Whether conda installed its torch, and pip did not.
    has_conda_torch: bool = False
    #: The version of conda's MKL, if its torch is from PyTorch's own channel.
    torch_mkl: str | None = None

    @property
    def can_be_activated(self) -> bool:
        return self.kind in ("venv", "conda")


class PathFact(Fact):
    kind: Literal["program", "file", "folder", "dangling", "hidden"]
    real: str = ""
    version: str | None = None


class Nvcc(Fact):
    """The nvcc at one path. Without a toolkit it is a stray, unless it is `opaque`: a launcher we cannot read."""

    version: str | None = None
    toolkit: str | None = None
    wraps: str | None = None
    opaque: bool = False
    failure: str | None = None
    architectures: tuple[str, ...] | None = None


class Toolkit(Fact):
    """One tree with an nvcc or headers. A part that is missing is not in `parts`; one with no version is None."""

    root: str
    kind: Literal["nvidia", "distribution", "conda", "pip"]
    parts: dict[str, str | None] = {}
    include: str
    libraries: tuple[str, ...] = ()
    launch_arguments: int | None = None
    packages: dict[str, str] = {}
    python: str | None = None


class Folder(Fact):
    """CUDA's headers and libraries in one folder. `files` holds those that can be opened."""

    files: tuple[str, ...] = ()
    links: dict[str, str] = {}
    cudart: str | None = None

    @property
    def dangling(self) -> list[str]:
        return [name for name in self.links if name not in self.files]


class RunMark(Fact):
    """A fleetcuda run in the target's journal. `changed` has the `state_of` keys that it left different."""

    id: str
    who: str
    state: str
    changed: dict[str, str | None]


class CheckResult(Fact):
    """One of `survey --deep`'s real checks. `passed` is None where it could not be tried."""

    workload: str
    check: str
    passed: bool | None


class Facts(Fact):
    system: System | None = None
    gpus: tuple[Gpu, ...] | None = None
    driver: str | None = None
    driver_state: DriverState | None = None
    package_manager: str | None = None
    packages: dict[str, str] | None = None
    logins: tuple[Login, ...] | None = None
    services: tuple[Service, ...] | None = None
    processes: tuple[Process, ...] | None = None
    python: tuple[PythonEnv, ...] | None = None
    links: dict[str, str] | None = None
    paths: dict[str, PathFact] | None = None
    nvccs: dict[str, Nvcc] | None = None
    toolkits: tuple[Toolkit, ...] | None = None
    folders: dict[str, Folder] | None = None
    folder_paths: dict[str, str | None] | None = None
    compilers: Compilers | None = None
    wheels: Wheels | None = None
    loader: Loader | None = None
    caches: Caches | None = None
    settings: JobSettings | None = None
    binaries: tuple[Trace, ...] | None = None
    guests: Guests | None = None
    as_guest: AsGuest | None = None
    runs: tuple[RunMark, ...] | None = None
    builds: dict[str, bool | None] | None = None
    checks: tuple[CheckResult, ...] | None = None
    custom: dict[str, str | None] = {}
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()

    def knows(self, name: str) -> bool:
        """Tell whether a fact was collected. `name` is a field, or a probe that has no parser."""
        return (getattr(self, name) if name in _FIELDS else self.custom.get(name)) is not None

    def output_of(self, probe: str) -> str:
        """Return what a probe with no parser printed. Raises CannotTellError."""
        if (text := self.custom.get(probe)) is None:
            raise CannotTellError(f"the probe {probe} gave no answer")
        return text

    def toolkit(self, root: str | None) -> Toolkit | None:
        return next((toolkit for toolkit in self.toolkits or () if toolkit.root == root), None)

    def environment(self, prefix: str | None) -> PythonEnv | None:
        return next((env for env in self.python or () if env.prefix == prefix), None)

    def real_folder(self, path: str) -> str | None:
        """Where a folder's path leads, or None if nowhere. Raises CannotTellError."""
        if self.folder_paths is None:
            raise CannotTellError("headers and libraries could not be examined")
        if (clean := clean_path(path)) not in self.folder_paths:
            raise CannotTellError(f"{path} could not be examined")
        return self.folder_paths[clean]

    def folder(self, path: str) -> Folder:
        """Empty if it does not exist. Raises CannotTellError."""
        return (self.folders or {}).get(self.real_folder(path) or "") or _NO_FOLDER


_NO_FOLDER = Folder()
_FIELDS = frozenset(Facts.model_fields)


@lru_cache(4096)  # a diagnosis asks for the same few paths hundreds of times
def clean_path(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/") if path.startswith("/") else path
