"""CUDA's headers and libraries in each searched folder."""

import re

from fleetcuda.facts import Folder, clean_path
from fleetcuda.probe.sections import Section


def parse_folders(section: Section) -> tuple[dict[str, str | None], dict[str, Folder]]:
    """Where each examined path leads, and what the folders that are not empty hold."""
    paths = {clean_path(path): real or None for path, real in section.pairs("folder").items()}
    versions = section.pairs("cudart")
    folders = {}
    for real in sorted(set(filter(None, paths.values()))):
        working = section.pairs("link", real)
        links = working | section.pairs("dangling", real)
        files = sorted([*working, *(section.values("file", real))])
        if files or links:
            folders[real] = Folder(files=tuple(files), links=links, cudart=_cudart(versions.get(real, "")))
    return paths | {real: real for real in folders}, folders


def _cudart(macro: str) -> str | None:
    """CUDART_VERSION is the major times 1000 plus the minor times 10."""
    return f"{int(macro) // 1000}.{int(macro) % 1000 // 10}" if re.fullmatch(r"[0-9]{4,5}", macro) else None
