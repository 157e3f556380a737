"""The table of versions and settings that do not work together, and which of its entries a workload meets."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from packaging.requirements import Requirement
from pydantic import BaseModel, ConfigDict

from fleetcuda.cuda.drivers import usable_driver
from fleetcuda.cuda.environments import contents_of, gpu_capabilities, triton_ptxas
from fleetcuda.cuda.host_compilers import compiler_behind
from fleetcuda.cuda.releases import package_version, table
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import CannotTellError
from fleetcuda.facts.loader import Loader

#: For each package, and each trait of the host, the versions that a workload has. A trait may have an empty one.
Versions = Mapping[str, list[str]]


class Conflict(BaseModel):
    """It holds where all of `when` do, and none of `unless`.

    A condition is a requirement as pip writes it, or several with "or" between them. Those that start with "host." are
    about the traits in `_host_traits`. One that starts with "$" is a regular expression for NAME=VALUE, in any case.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    when: tuple[str, ...]
    unless: tuple[str, ...] = ()
    says: str
    #: What the failure looks like, and how strongly that text in a log points to this conflict.
    symptom: str
    sign: int = 3
    #: Whether it stops every use, and not only some.
    always_fails: bool = False
    #: The requirements that mend it, or else what a person can do.
    install: tuple[str, ...] = ()
    advice: str = ""
    source: str


@lru_cache(1024)
def _requirements(condition: str) -> list[Requirement]:
    return [] if condition.startswith("$") else [Requirement(each) for each in condition.split(" or ")]


CONFLICTS = tuple(Conflict.model_validate(each) for each in table("conflicts"))
#: The packages whose versions the table speaks of.
PACKAGES_IN_CONFLICTS = {
    each.name for conflict in CONFLICTS for text in (*conflict.when, *conflict.unless) for each in _requirements(text)
}


def conflicts_in(toolchain: Toolchain) -> Iterator[tuple[Conflict, list[str]]]:
    """Yield each conflict that holds, with what meets each of its conditions. Raises CannotTellError."""
    env = toolchain.workload.python
    packages = {**contents_of(toolchain).versions, **(env.packages if env else {})}
    versions = {name: [version or ""] for name, version in packages.items()} | _host_traits(toolchain)
    for conflict in CONFLICTS:
        if all(_met_by(each, toolchain, versions) for each in conflict.when) and not any(
            _met_by(each, toolchain, versions) for each in conflict.unless
        ):
            yield conflict, [_met_by(each, toolchain, versions) for each in conflict.when]


def _met_by(condition: str, toolchain: Toolchain, versions: Versions) -> str:
    """Say what meets the condition, or return an empty text."""
    if condition.startswith("$"):
        for name, variable in (toolchain.workload.variables | toolchain.workload.proxies).items():
            if re.match(condition[1:], setting := f"{name}={variable.value}", re.IGNORECASE):
                return setting + variable.source
    for wanted in _requirements(condition):
        for version in versions.get(wanted.name, ()):
            if not wanted.specifier or (package_version(version) and wanted.specifier.contains(version, True)):
                return f"{wanted.name.removeprefix('host.').replace('gpu-', 'GPU ')} {version}".strip()
    return ""


def _hosts_libraries(toolchain: Toolchain) -> list[str]:
    """Name CUDA's libraries in the loader's cache, and in any toolkit, conda environment or library path."""
    loader = toolchain.facts.loader or Loader()
    return [*loader.cache, *(name for names in loader.names.values() for name in names)]


def _host_traits(toolchain: Toolchain) -> dict[str, list[str]]:
    """Raises CannotTellError."""
    facts, capabilities = toolchain.facts, gpu_capabilities(toolchain.facts)
    env = toolchain.workload.python
    assemblers = filter(None, (triton_ptxas(toolchain, gpu) for gpu in capabilities))
    traits = {
        "compute-capability": [str(each) for each in capabilities],
        "gpu-count": [str(len(facts.gpus or ()))],
        "gpu-models": [str(len({gpu.name for gpu in facts.gpus or ()}))],
        **{f"gpu-{word}": [""] for gpu in facts.gpus or () for word in gpu.name.lower().split()},
        "driver": [usable_driver(toolchain, facts.driver)] if facts.driver else [],
        "triton-ptxas": [facts.wheels.ptxas.get(path) or "" for path, _ in assemblers if facts.wheels],
        "cudart": [name.rpartition(".so.")[2] for name in _hosts_libraries(toolchain) if "libcudart.so." in name],
        "mkl": [env.torch_mkl] if env and env.torch_mkl else [],
        "infiniband": [""] if facts.settings and facts.settings.has_infiniband else [],
        "fips": [""] if facts.settings and facts.settings.in_fips_mode else [],
    }
    for build in toolchain.builds[:1]:
        with suppress(CannotTellError):  # the rules for host compilers say so
            host = compiler_behind(build)
            traits |= {"nvcc": [str(build.release)], "gcc": [host.version or ""] if host and host.kind == "gcc" else []}
    return {f"host.{name}": values for name, values in traits.items()}
