"""Where an inventory's state is kept, and the lock that lets one drift run at a time use it."""

import fcntl
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from fleetcuda.errors import InputError
from fleetcuda.inventory import Inventory


def state_root(state_dir: Path | None) -> Path:
    return state_dir or platformdirs.user_state_path("fleetcuda")


def state_folder(inventory: Inventory, state_dir: Path | None) -> Path:
    return state_root(state_dir) / short_name(inventory)


def short_name(inventory: Inventory) -> str:
    """Name the inventory safely for a file or a systemd unit. A digest keeps similar names apart."""
    words = re.findall(r"[a-z0-9]+", inventory.name.lower().removesuffix(".toml"))
    digest = hashlib.sha256(inventory.name.encode(errors="backslashreplace")).hexdigest()[:8]
    return "-".join([*(word[:24] for word in words[-2:]), digest])


@contextmanager
def making(folder: Path) -> Iterator[None]:
    """Turn a failure to make a folder for state into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; --state-dir names another place for state") from None


@contextmanager
def locked(folder: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """Make the folder and wait for its lock. The lock ends with its process, however that ends. Raises InputError."""
    with making(folder):
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / "drift.lock").open("a")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
