"""The headers and libraries that a build needs, and where it finds them."""

from dataclasses import dataclass

from fleetcuda.cuda.builds import Build
from fleetcuda.cuda.headers import CCCL, FAMILIES, Family
from fleetcuda.cuda.picks import Tool
from fleetcuda.cuda.releases import Release, bundles_cccl, release
from fleetcuda.cuda.search import CCCL_HEADER, find_cccl, first_with, include_order, library_order, uses_cccl_subfolder

_LINKED = {Tool.FLASHINFER: ("cudart", "cuda"), Tool.TORCH: ("cudart",), Tool.HOME: ("cudart",)}
_LINKED_BY_NVCC = ("cudadevrt", "cudart_static")


@dataclass(frozen=True)
class Shortfall:
    """A header family that is not whole, or not the toolkit's own. It is `spared` where nvcc has a second copy."""

    family: Family
    missing: tuple[str, ...]
    lenders: dict[str, Release]
    spared: bool = False


def header_shortfalls(build: Build) -> list[Shortfall]:
    """Raises CannotTellError."""
    facts, order = build.facts, include_order(build)
    shortfalls = []
    for family in FAMILIES:
        if family.since and build.release < family.since:
            continue
        if family is CCCL and build.pick.tool is Tool.FLASHINFER and bundles_cccl(build.workload.flashinfer):
            continue
        missing, lenders = [], {}
        for name in family.headers:
            if name == CCCL_HEADER:
                missing += [] if find_cccl(build) else [name]
                continue
            if not (place := first_with(facts, order, name)):
                missing.append(name)
                continue
            link = facts.folder(place.folder).links.get(name)
            source = link.removesuffix(f"/{name}") if link else place.folder
            lent = release(facts.folder(source).cudart) if source in (facts.folder_paths or ()) else None
            own = facts.real_folder(build.toolkit.include)
            # A wrong runtime, and a folder that a variable puts first, have rules of their own.
            foreign = link or (place.variable is None and facts.real_folder(place.folder) != own)
            if foreign and lent and lent != build.release and "cuda_runtime.h" not in family.headers:
                lenders[source] = lent
        if missing or lenders:
            # include/cccl has an nv/target too, which only a plain C++ compiler does not see.
            spared = missing == ["nv/target"] and uses_cccl_subfolder(build)
            shortfalls.append(Shortfall(family, tuple(missing), lenders, spared))
    return shortfalls


def missing_libraries(build: Build) -> list[str]:
    """The `-l` names that the tool passes and the linker does not find. Raises CannotTellError."""
    order = library_order(build)
    names = _LINKED.get(build.pick.tool, _LINKED_BY_NVCC)
    return [name for name in names if not first_with(build.facts, order, f"lib{name}.so", f"lib{name}.a")]
