"""Ansible's inventories, read without Ansible: INI, YAML, and the JSON of `ansible-inventory --list`."""

import os
import re
from pathlib import Path

from fleetcuda.errors import InputError
from fleetcuda.inventory.ansible.connection import entries_of
from fleetcuda.inventory.ansible.defaults import configured_defaults
from fleetcuda.inventory.ansible.hidden import is_vault, json_route
from fleetcuda.inventory.ansible.ini import read_ini
from fleetcuda.inventory.ansible.listing import is_listing, read_listing
from fleetcuda.inventory.ansible.model import Model
from fleetcuda.inventory.ansible.tree import parse_data, read_tree
from fleetcuda.inventory.ansible.vars_files import VarsFiles
from fleetcuda.inventory.entries import Entry
from fleetcuda.tomlfile import read_text

_DATA_SUFFIXES = (".yml", ".yaml", ".json")
SUFFIXES = (".ini", *_DATA_SUFFIXES)

_VARS_FOLDERS = ("group_vars", "host_vars")
_IS_DATA = re.compile(r"\A(?:\s*#.*\n)*\s*(?:\{|---|%YAML|[^\s=\[]+:(?:\s|$))")
_IS_INI = re.compile(r"^[^\S\n]*\[[^\]\s]+\][^\S\n]*(#.*)?$|^[^#\n]*=", re.MULTILINE)
_PASSED_OVER = re.compile(r"^\.|(~|\.(orig|bak|swp|rpm\w*|retry|cfg|pyc|pyo|md|rst|txt|toml))$")


def recognises(path: Path, text: str) -> bool:
    if path.suffix.lower() in SUFFIXES or is_vault(text) or text.startswith("#!"):
        return True
    return bool(_IS_DATA.match(text) or _IS_INI.search(text)) or (path.is_file() and _has_vars(path.parent))


def is_inventory_folder(path: Path) -> bool:
    return os.path.isdir(path) and (_has_vars(path) or any(path.glob("hosts*")))  # noqa: PTH112 - never raises


def read_file(path: Path, text: str) -> list[Entry]:
    """Raises InputError."""
    model = Model()
    _read_into(model, path, text)
    has_vars_files = path.is_file() and not model.is_merged
    return _entries(model, path, path.parent if has_vars_files else None)


def read_folder(folder: Path) -> list[Entry]:
    """Each of its files, in the order of their names. Raises InputError."""
    model = Model()
    for path in _files_in(folder):
        _read_into(model, path, read_text(path))
    return _entries(model, folder, folder)


def _has_vars(folder: Path) -> bool:
    return any(os.path.isdir(folder / name) for name in _VARS_FOLDERS)  # noqa: PTH112 - never raises


def _files_in(folder: Path) -> list[Path]:
    paths = [path for path in sorted(folder.glob("*")) if not _PASSED_OVER.search(path.name)]
    paths = [path for path in paths if path.name not in (*_VARS_FOLDERS, "vars_plugins")]
    return [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]


def _read_into(model: Model, path: Path, text: str) -> None:
    if is_vault(text) or text.startswith("#!"):
        what = "encrypted with ansible-vault" if is_vault(text) else "a program, which fleetcuda does not run"
        raise InputError(f"{path} is {what}. {json_route(path, vault=is_vault(text))}")
    if path.suffix.lower() not in _DATA_SUFFIXES and not _IS_DATA.match(text):
        read_ini(model, path, text)
    elif is_listing(data := parse_data(path, text)):
        read_listing(model, path, data)
    else:
        read_tree(model, path, data)


def _entries(model: Model, source: Path, folder: Path | None) -> list[Entry]:
    files, defaults = VarsFiles(folder, source), configured_defaults()
    return list(entries_of(source, model, lambda host: defaults | model.variables(host, files)))
