"""The headers and libraries that a build needs, and where it finds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from fleetcuda.cuda.headers import CCCL, FAMILIES, RUNTIME, HeaderFamily
from fleetcuda.cuda.picks import Tool
from fleetcuda.cuda.releases import Release, bundles_cccl, release
from fleetcuda.cuda.search import CCCL_HEADER, find_cccl, first_with, include_order, library_order, uses_cccl_subfolder
from fleetcuda.cuda.toolchains import Build

_LINKED = {Tool.FLASHINFER: ("cudart", "cuda"), Tool.TORCH: ("cudart",), Tool.HOME: ("cudart",)}
_LINKED_BY_NVCC = ("cudadevrt", "cudart_static")


@dataclass(frozen=True)
class Shortfall:
    """A header family that is not whole, or not the toolkit's own.

    The build fails without one that is `needed`. One that is `wanted` is worth completing all the same.
    """

    family: HeaderFamily
    missing: tuple[str, ...]
    dangling: tuple[str, ...]
    lenders: dict[str, Release]
    needed: bool
    wanted: bool


@lru_cache(16)  # several rules ask about each build
def header_shortfalls(build: Build) -> Sequence[Shortfall]:
    """Raises CannotTellError."""
    facts = build.facts
    folders = [(place, facts.folder(place.folder)) for place in include_order(build)]
    first = {name: (place, folder) for place, folder in reversed(folders) for name in folder.files}
    own = facts.real_folder(build.toolkit.include)
    # A folder that a variable puts first has a rule of its own.
    foreign = {place for place, _ in folders if place.variable is None and facts.real_folder(place.folder) != own}

    def lender(name: str) -> str | None:
        place, folder = first[name]
        if link := folder.links.get(name):
            return link.removesuffix(f"/{name}")
        return place.folder if place in foreign else None

    shortfalls = []
    for family in _families(build):
        missing = [name for name in family.headers if not (find_cccl(build) if name == CCCL_HEADER else name in first)]
        # A wrong runtime has a rule of its own too.
        found = [name for name in family.headers if name in first and name != CCCL_HEADER and family is not RUNTIME]
        lenders = {
            source: lent
            for source in filter(None, map(lender, found))
            if source in (facts.folder_paths or ())
            and (lent := release(facts.folder(source).cudart))
            and lent != build.release
        }
        if missing or lenders:
            shortfalls.append(_shortfall(build, family, tuple(missing), lenders))
    return shortfalls


def _shortfall(build: Build, family: HeaderFamily, missing: tuple[str, ...], lenders: dict[str, Release]) -> Shortfall:
    tool = build.pick.tool
    dangling = tuple(name for name in build.facts.folder(build.toolkit.include).dangling if name in missing)
    # include/cccl has an nv/target too, which only a plain C++ compiler does not see.
    spared = missing == ("nv/target",) and uses_cccl_subfolder(build)
    needed = bool(missing) and tool in family.needed_by and not spared
    # A family that is there in part, or was once, is wanted by someone, whatever the tools.
    wanted = tool in family.wanted_by or missing != family.headers or bool(dangling)
    return Shortfall(family, missing, dangling, lenders, needed, wanted)


def _families(build: Build) -> list[HeaderFamily]:
    """Those that the build takes from a toolkit."""
    brings_cccl = build.pick.tool is Tool.FLASHINFER and bundles_cccl(build.workload.flashinfer)
    families = [each for each in FAMILIES if not each.since or build.release >= each.since]
    return [each for each in families if not (each is CCCL and brings_cccl)]


def missing_libraries(build: Build) -> list[str]:
    """The `-l` names that the tool passes and the linker does not find. Raises CannotTellError."""
    order = library_order(build)
    names = _LINKED.get(build.pick.tool, _LINKED_BY_NVCC)
    return [name for name in names if not first_with(build.facts, order, f"lib{name}.so", f"lib{name}.a")]
