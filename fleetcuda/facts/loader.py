"""What the dynamic loader would find."""

from fleetcuda.facts.base import Fact


class CachedLibrary(Fact):
    path: str
    real: str


class LoaderSetting(Fact):
    """A line of ld.so.conf that names a stubs or compat folder."""

    file: str
    line: int
    folder: str
    real: str


class Loader(Fact):
    #: Where each entry of an LD_LIBRARY_PATH leads, or None if nowhere.
    entries: dict[str, str | None] = {}
    #: CUDA's libraries in each of those folders, and the file that each name leads to.
    folders: dict[str, dict[str, str]] = {}
    #: Those of these files that are empty.
    empty: tuple[str, ...] = ()
    #: The names of all of CUDA's libraries in each of those folders, and in each toolkit and conda environment.
    names: dict[str, tuple[str, ...]] = {}
    cache: dict[str, CachedLibrary] = {}
    settings: tuple[LoaderSetting, ...] = ()
