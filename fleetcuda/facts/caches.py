"""What earlier builds have left behind. Whatever is being built right now is left out."""

from typing import Literal

from fleetcuda.facts.base import Fact


class JitModule(Fact):
    """`toolkit` is where its recipe's CUDA_HOME leads today, and `runtime` the major of the libcudart it loads."""

    path: str
    built: bool
    toolkit: str | None = None
    runtime: int | None = None


class JitCache(Fact):
    """It is the default of `user`, or where the assignment in `setting` puts it. `locks` are the old ones."""

    kind: Literal["flashinfer", "torch"]
    path: str
    user: str = ""
    setting: str = ""
    modules: tuple[JitModule, ...] = ()
    locks: tuple[str, ...] = ()


class BuildFolder(Fact):
    """`compiler` is None in a project without CUDA, and `real` where no program is there."""

    path: str
    compiler: str | None = None
    real: str | None = None
    architectures: str | None = None


class Caches(Fact):
    jit: tuple[JitCache, ...] = ()
    cmake: tuple[BuildFolder, ...] = ()
