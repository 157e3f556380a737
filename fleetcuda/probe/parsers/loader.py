"""The dynamic loader's search path and cache."""

import re

from fleetcuda.facts.loader import CachedLibrary, Loader, LoaderSetting
from fleetcuda.probe.sections import Section


def parse_loader(section: Section) -> Loader:
    entries = {entry: real or None for entry, real in section.pairs("entry").items()}
    return Loader(
        entries=entries,
        folders={real: found for real in entries.values() if real and (found := section.pairs("library", real))},
        empty=tuple(section.values("empty")),
        names={folder: tuple(names.split()) for folder, names in section.pairs("names").items()},
        cache={name: CachedLibrary(path=path, real=real) for name, path, real in section.records("cached", fields=3)},
        settings=tuple(
            LoaderSetting(file=file, line=int(line), folder=folder, real=real)
            for file, line, folder, real in section.records("configured", fields=4)
            if re.fullmatch(r"[0-9]{1,9}", line)
        ),
    )
