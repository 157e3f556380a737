"""Fetches NVIDIA's runfiles to the controller, once each, and holds them against their published checksums."""

import os
import shutil
import tempfile
import threading
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import platformdirs

from fleetcuda.errors import StepError
from fleetcuda.files import sha256_of
from fleetcuda.text import without_secrets

_NVIDIA = "https://download.nvidia.com/XFree86/Linux-{machine}/{version}"
_SOURCE_VARIABLE = "FLEETCUDA_RUNFILES"
_PATIENCE_SECONDS = 60
# The hosts of a batch ask for the same file at the same time.
_one_at_a_time = threading.Lock()


def runfile(machine: str, version: str) -> Path:
    """Return the controller's copy. Raises StepError."""
    folder = Path(os.environ.get("FLEETCUDA_STATE_DIR") or platformdirs.user_cache_path("fleetcuda")) / "runfiles"
    file = folder / f"NVIDIA-Linux-{machine}-{version}.run"
    checksum = Path(f"{file}.sha256sum")
    source = (os.environ.get(_SOURCE_VARIABLE) or _NVIDIA).replace("{machine}", machine).replace("{version}", version)
    url = source.rstrip("/") if "://" in source else Path(source).absolute().as_uri()
    with _one_at_a_time:
        if not _matches(file, checksum):
            for each in (checksum, file):
                _download(f"{url}/{each.name}", each)
            if not _matches(file, checksum):
                file.unlink()
                raise StepError(without_secrets(f"{url}/{file.name} does not have the checksum that is beside it"))
    return file


def _matches(file: Path, checksum: Path) -> bool:
    return file.exists() and checksum.exists() and sha256_of(file).encode() in checksum.read_bytes().lower()


def _download(url: str, file: Path) -> None:
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with urlopen(url, timeout=_PATIENCE_SECONDS) as reply, tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            with Path(scratch, file.name).open("wb") as partial:
                shutil.copyfileobj(reply, partial)
            Path(partial.name).replace(file)
    except (OSError, ValueError, HTTPException) as error:
        advice = f"{_SOURCE_VARIABLE} can name a folder or a mirror that has it"
        raise StepError(without_secrets(f"cannot fetch {url}: {getattr(error, 'reason', error)}. {advice}")) from None
