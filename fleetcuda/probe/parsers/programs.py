"""What is at each path that a tool could pick, and each nvcc among them."""

import posixpath
import re
from typing import Any, get_args

from fleetcuda.cuda.releases import NEWEST_KNOWN, release
from fleetcuda.facts import Nvcc, PathFact, clean_path
from fleetcuda.probe.sections import Section
from fleetcuda.text import listing

_KINDS: tuple[Any, ...] = get_args(PathFact.model_fields["kind"].annotation)


def parse_programs(section: Section) -> tuple[dict[str, PathFact], dict[str, Nvcc]]:
    banners = section.pairs("version")
    paths = {
        clean_path(path): PathFact(kind=kind, real=real, version=version_in(banners.get(real, "")))
        for path, kind, real in section.records("path", fields=3)
        if kind in _KINDS
    }
    reader = _NvccReader(section, paths)
    nvccs = {
        path: reader.read(path)
        for path, found in paths.items()
        if posixpath.basename(path).startswith("nvcc") and found.kind in ("program", "file")
    }
    return paths, nvccs


def version_in(banner: str) -> str | None:
    """NVIDIA's `release 13.0, V13.0.88`, or gcc's, clang's, CMake's or ninja's first line."""
    for pattern in (r", V(\d+\.\d+\.\d+)", r"release (\d+\.\d+)", r"(?:^|version |\) )(\d+\.\d+(?:\.\d+)?)"):
        if match := re.search(pattern, banner):
            return match[1]
    return None


class _NvccReader:
    def __init__(self, section: Section, paths: dict[str, PathFact]) -> None:
        self._section = section
        self._paths = paths
        self._wrappers = {clean_path(path): clean_path(to) for path, to in section.pairs("wrapper").items()}
        self._homes = {clean_path(path): home for path, home in section.pairs("nvcc-home").items()}
        self._failures = section.pairs("fails")
        self._architectures = section.pairs("architectures")

    def read(self, path: str, callers: tuple[str, ...] = ()) -> Nvcc:
        found = self._paths.get(path)
        if not found or found.kind in ("dangling", "folder"):
            return Nvcc(failure=f"it calls {path}, which does not exist")
        if found.kind == "file":
            return Nvcc(version=found.version, toolkit=self._homes.get(path), failure="it is not executable")
        wrapped = self._wrappers.get(path)
        if wrapped and len(callers) < 8:
            return self.read(wrapped, (*callers, path)).model_copy(update={"wraps": wrapped})
        if wrapped is not None or found.kind == "hidden":
            return Nvcc(opaque=True)
        codes = re.findall(r"\bsm_(\d{1,2})(\d)\b", self._architectures.get(found.real, ""))
        return Nvcc(
            version=found.version,
            toolkit=self._homes.get(path),
            failure=self._failures.get(found.real) or self._lost_parts(path, found),
            architectures=tuple(f"{major}.{minor}" for major, minor in codes) or None,
        )

    def _lost_parts(self, path: str, found: PathFact) -> str | None:
        """A release that is newer than the tables may do without them."""
        lost = self._section.values("lost", self._homes.get(path, ""))
        known = (cuda := release(found.version)) and cuda <= NEWEST_KNOWN
        return f"its toolkit has no usable {listing(lost)}" if lost and known else None
