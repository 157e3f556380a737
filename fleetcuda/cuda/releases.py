"""CUDA releases and GPU architectures, as data."""

import re
from typing import NamedTuple

from packaging.version import Version


class Release(NamedTuple):
    """A major and a minor: of CUDA, or of a compute capability. Patch levels never decide anything."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


def release(version: str | None) -> Release | None:
    match = re.match(r"(\d{1,4})\.(\d{1,4})", version or "")
    return Release(int(match[1]), int(match[2])) if match else None


def package_version(version: str | None) -> tuple[int, ...] | None:
    try:
        return Version(version or "").release
    except ValueError:
        return None


OLDEST_KNOWN, NEWEST_KNOWN = Release(11, 0), Release(13, 5)

# The release that first builds for each compute capability, and the first that no longer does.
_ARCHITECTURES: dict[str, tuple[str, str | None]] = {
    **dict.fromkeys(["3.5", "3.7"], ("11.0", "12.0")),
    **dict.fromkeys(["5.0", "5.2", "5.3", "6.0", "6.1", "6.2", "7.0", "7.2"], ("11.0", "13.0")),
    **dict.fromkeys(["7.5", "8.0"], ("11.0", None)),
    "8.6": ("11.1", None),
    "8.7": ("11.4", None),
    "8.8": ("13.0", None),
    **dict.fromkeys(["8.9", "9.0"], ("11.8", None)),
    **dict.fromkeys(["10.0", "12.0"], ("12.8", None)),
    "10.1": ("12.8", "13.0"),
    **dict.fromkeys(["10.3", "12.1"], ("12.9", None)),
    "10.7": ("13.4", None),
    "11.0": ("13.0", None),
}

# How many arguments `__cudaLaunch` takes in crt/host_runtime.h, for the releases where that was checked.
LAUNCH_ARGUMENTS = {Release(12, 8): 1, Release(13, 0): 2, Release(13, 2): 1}

# The PTX that each release's cicc writes, and the newest that its ptxas reads.
PTX_VERSIONS = {
    **{Release(11, minor): Release(7, minor) for minor in range(9)},
    **{Release(12, minor): Release(8, minor) for minor in range(6)},
    **{Release(12, minor): Release(8, minor - 1) for minor in (6, 8, 9)},
    **{Release(13, minor): Release(9, minor) for minor in range(6)},
}

# For hosts whose nvidia-smi is missing, broken or too old to say.
_PCI_DEVICES = {
    ("V100", "7.0"): "1db1 1db4 1db5 1db6",
    ("T4", "7.5"): "1eb8",
    ("A100", "8.0"): "20b0 20b2 20b5 20f1",
    ("A10", "8.6"): "2236",
    ("A10G", "8.6"): "2237",
    ("RTX A6000", "8.6"): "2230",
    ("RTX 3090", "8.6"): "2204",
    ("RTX 3090 Ti", "8.6"): "2203",
    ("L4", "8.9"): "27b8",
    ("L40", "8.9"): "26b5",
    ("L40S", "8.9"): "26b9",
    ("RTX 4090", "8.9"): "2684",
    ("RTX 6000 Ada", "8.9"): "26b1",
    ("H100", "9.0"): "2321 2330 2331 2339",
    ("H200", "9.0"): "2335 233b",
    ("GH200", "9.0"): "2342 2348",
    ("B200", "10.0"): "2901",
    ("GB200", "10.0"): "2941",
    ("B300", "10.3"): "3182",
    ("GB300", "10.3"): "31c2",
    ("RTX 5090", "12.0"): "2b85 2b87 2b8c",
    ("RTX PRO 6000 Blackwell", "12.0"): "2bb1 2bb4 2bb5",
    ("GB10", "12.1"): "2e12",
}
GPU_BY_PCI_ID = {device: gpu for gpu, devices in _PCI_DEVICES.items() for device in devices.split()}


def builds_for(cuda: Release, capability: str) -> bool | None:
    """Can this release's nvcc target the compute capability? None where the table does not know."""
    if capability not in _ARCHITECTURES:
        return None
    first, dropped = map(release, _ARCHITECTURES[capability])
    if dropped and cuda >= dropped:
        return False
    if first and cuda < first:
        return False if first > OLDEST_KNOWN else None
    return True if cuda <= NEWEST_KNOWN else None


def releases_for(capability: str) -> str:
    """The releases that can build for a compute capability, in words."""
    first, dropped = _ARCHITECTURES.get(capability, (None, None))
    if dropped:
        return f"a toolkit older than {dropped}"
    return f"CUDA {first} or newer" if first else "another toolkit"


def flashinfer_floor(flashinfer: str | None, capability: str) -> Release | None:
    """The toolkit that FlashInfer demands for compute capability 12.x, beyond what nvcc needs."""
    version = package_version(flashinfer)
    if version is None or not capability.startswith("12.") or version < (0, 6, 7):
        return None
    # 0.7.4 is known to accept 12.8 for 12.0. For 0.7.1 to 0.7.3 that is unchecked, so do not accuse them.
    return Release(12, 9) if version[:3] <= (0, 7, 0) or capability != "12.0" else Release(12, 8)
