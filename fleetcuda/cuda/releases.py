"""CUDA releases and GPU architectures: the tables in data/, and the questions that they answer."""

import re
import tomllib
from functools import lru_cache
from typing import Any, NamedTuple

from packaging.version import Version

from fleetcuda.facts import CannotTellError
from fleetcuda.resources import source

_MAJOR_MINOR = re.compile(r"(\d{1,4})\.(\d{1,4})")


class Release(NamedTuple):
    """A major and a minor: of CUDA, or of a compute capability. Patch levels never decide anything."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@lru_cache(1024)
def release(version: str | None) -> Release | None:
    match = _MAJOR_MINOR.match(version or "")
    return Release(int(match[1]), int(match[2])) if match else None


@lru_cache(1024)
def package_version(version: str | None) -> tuple[int, ...] | None:
    try:
        return Version(version or "").release
    except ValueError:
        return None


def table(name: str) -> dict[str, Any]:
    """The rows of data/NAME.toml, which ships with the program and names its sources."""
    rows: dict[str, Any] = tomllib.loads(source(f"cuda/data/{name}.toml"))[name]
    return rows


def _exact(version: str) -> Release:
    return Release(*map(int, version.split(".")))


_RELEASES = {_exact(name): row for name, row in table("releases").items()}
_ARCHITECTURES = table("architectures")
_FLASHINFER = table("flashinfer")

OLDEST_KNOWN, NEWEST_KNOWN = min(_RELEASES), max(_RELEASES)
PTX_VERSIONS = {cuda: _exact(row["ptx"]) for cuda, row in _RELEASES.items()}
LAUNCH_ARGUMENTS: dict[Release, int] = {
    cuda: row["launch_arguments"] for cuda, row in _RELEASES.items() if "launch_arguments" in row
}
GPU_BY_PCI_ID: dict[str, tuple[str, str]] = {
    device: (name, row["capability"]) for name, row in table("gpus").items() for device in row["devices"]
}
FLASHINFER_OLDEST_ARCHITECTURE = _exact(_FLASHINFER["oldest_architecture"])
_BUNDLES_CCCL_SINCE = Version(_FLASHINFER["bundles_cccl_since"]).release
NEWER_THAN_TABLES = "is newer than fleetcuda's tables, so it is unknown"


def require_known(cuda: Release, question: str) -> None:
    """Raises CannotTellError for a release that may have changed what the tables say."""
    if cuda > NEWEST_KNOWN:
        raise CannotTellError(f"CUDA {cuda} {NEWER_THAN_TABLES} {question}")


def is_known_architecture(capability: str) -> bool:
    return capability in _ARCHITECTURES


def builds_for(cuda: Release, capability: str) -> bool | None:
    """Can this release's nvcc target the compute capability? None where the table does not know."""
    if capability not in _ARCHITECTURES:
        return None
    first, dropped = (release(_ARCHITECTURES[capability].get(key)) for key in ("first", "dropped"))
    if dropped and cuda >= dropped:
        return False
    if first and cuda < first:
        return False if first > OLDEST_KNOWN else None
    return True if cuda <= NEWEST_KNOWN else None


def releases_for(capability: str) -> str:
    """The releases that can build for a compute capability, in words."""
    row = _ARCHITECTURES.get(capability, {})
    if "dropped" in row:
        return f"a toolkit older than {row['dropped']}"
    return f"CUDA {row['first']} or newer" if row else "another toolkit"


def default_architecture(cuda: Release) -> str | None:
    """What this release's nvcc builds for when no architecture is named. None where the table does not know."""
    since = {_exact(row["default"]): name for name, row in _ARCHITECTURES.items() if "default" in row}
    return since[max(each for each in since if each <= cuda)] if OLDEST_KNOWN <= cuda <= NEWEST_KNOWN else None


def flashinfer_floor(flashinfer: str | None, capability: str) -> Release | None:
    """The toolkit that FlashInfer demands for compute capability 12.x, beyond what nvcc needs."""
    version = package_version(flashinfer)
    if version is None or not capability.startswith("12.") or version < (0, 6, 7):
        return None
    # 0.7.4 is known to accept 12.8 for 12.0. For 0.7.1 to 0.7.3 that is unchecked, so do not accuse them.
    return Release(12, 9) if version[:3] <= (0, 7, 0) or capability != "12.0" else Release(12, 8)


def bundles_cccl(flashinfer: str | None) -> bool:
    """Does this FlashInfer put its own CCCL ahead of the toolkit's?"""
    return (package_version(flashinfer) or ()) >= _BUNDLES_CCCL_SINCE
