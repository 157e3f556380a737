"""The folders group_vars and host_vars, beside an inventory and in the working folder."""

import logging
import os
from pathlib import Path

from fleetcuda.errors import InputError
from fleetcuda.files import read_text
from fleetcuda.inventory.ansible.defaults import is_working_folder_trusted
from fleetcuda.inventory.ansible.hidden import is_vault, json_route
from fleetcuda.inventory.ansible.model import Variables, located
from fleetcuda.inventory.ansible.tree import mapping, parse_data

VARS_FOLDERS = ("group_vars", "host_vars")
_SUFFIXES = ("", ".yml", ".yaml", ".json")

log = logging.getLogger(__name__)


class VarsFiles:
    def __init__(self, beside: Path, source: Path) -> None:
        self._beside = beside
        self._source = source
        self._read: dict[tuple[str, str], Variables] = {}

    def read(self, folder: str, name: str) -> Variables:
        """From the first file or folder of that name. Raises InputError or ValueError."""
        if "/" in name:
            return {}
        if (folder, name) not in self._read:
            paths = (self._beside / folder / f"{name}{suffix}" for suffix in _SUFFIXES)
            path = next(filter(os.path.exists, paths), None)
            self._read[folder, name] = self._read_path(path, alone=True) if path else {}
        return self._read[folder, name]

    def _read_path(self, path: Path, *, alone: bool) -> Variables:
        if path.is_dir():
            variables: Variables = {}
            for each in filter(_counts, sorted(path.glob("*"))):
                variables |= self._read_path(each, alone=False)
            return variables
        text = read_text(path)
        if not is_vault(text):
            return located(mapping(parse_data(path, text), str(path)), path)
        # By convention, a vault in a folder holds only values that the plain files beside it refer to.
        problem, route = f"{path} is encrypted with ansible-vault", json_route(self._source, vault=True)
        if alone:
            raise InputError(f"{problem}, and may say how to reach a host. {route}")
        log.warning("%s, and was not read. Does it say how to reach a host? %s", problem, route)
        return {}


def has_vars(folder: Path) -> bool:
    return any(os.path.isdir(folder / name) for name in VARS_FOLDERS)  # noqa: PTH112 - never raises


def vars_places(beside: Path | None, source: Path) -> list[VarsFiles]:
    """The weaker first."""
    folders = [beside] if beside else []
    if has_vars(here := Path()) and not (beside and beside.samefile(here)):
        if is_working_folder_trusted():
            folders.append(here)
        else:
            log.warning("./group_vars and ./host_vars were not read: anyone can write to the working folder")
    return [VarsFiles(folder, source) for folder in folders]


def _counts(path: Path) -> bool:
    hidden = path.name.startswith(".") or path.name.endswith("~")
    return not hidden and path.suffix in (_SUFFIXES[:1] if path.is_dir() else _SUFFIXES)
