"""JIT caches and CMake build folders."""

import re

from fleetcuda.facts.caches import BuildFolder, Caches, JitCache, JitModule
from fleetcuda.probe.sections import Section


def parse_caches(section: Section) -> Caches:
    toolkits = section.pairs("toolkit")
    runtimes = {
        path: int(major) for path, major in section.pairs("runtime").items() if re.fullmatch(r"[0-9]{1,3}", major)
    }
    jit = [
        JitCache(
            kind="torch" if kind == "torch" else "flashinfer",
            path=cache,
            user=user,
            setting=setting,
            modules=tuple(
                JitModule(path=path, built=state == "built", toolkit=toolkits.get(path), runtime=runtimes.get(path))
                for path, state in section.pairs("module", cache).items()
            ),
            locks=tuple(f"{module}/lock" for module in section.values("lock", cache)),
        )
        for kind, user, setting, cache in section.records("cache", fields=4)
    ]
    cmake = [_build_folder(path, section.pairs("cached", path)) for path in section.values("build-folder")]
    return Caches(jit=tuple(dict.fromkeys(jit)), cmake=tuple(cmake))


def _build_folder(path: str, cached: dict[str, str]) -> BuildFolder:
    return BuildFolder(
        path=path,
        compiler=cached.get("CMAKE_CUDA_COMPILER"),
        real=cached.get("real"),
        architectures=cached.get("CMAKE_CUDA_ARCHITECTURES"),
    )
