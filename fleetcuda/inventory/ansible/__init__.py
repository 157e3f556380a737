"""Ansible's inventories, read without Ansible: INI, YAML, and the JSON of `ansible-inventory --list`."""

import logging
import os
import re
from pathlib import Path

from fleetcuda.errors import InputError
from fleetcuda.files import read_text
from fleetcuda.inventory.ansible.connection import entries_of
from fleetcuda.inventory.ansible.defaults import configured_defaults
from fleetcuda.inventory.ansible.hidden import is_vault, json_route
from fleetcuda.inventory.ansible.ini import read_ini
from fleetcuda.inventory.ansible.listing import is_listing, read_listing
from fleetcuda.inventory.ansible.model import Model
from fleetcuda.inventory.ansible.tree import parse_data, read_tree
from fleetcuda.inventory.ansible.vars_files import VARS_FOLDERS, VarsFiles, has_vars, vars_places
from fleetcuda.inventory.entries import Entry

_DATA_SUFFIXES = (".yml", ".yaml", ".json")
SUFFIXES = (".ini", *_DATA_SUFFIXES)

_IS_DATA = re.compile(r"\A(?:\s*#.*\n)*\s*(?:\{|---|%YAML|[^\s=\[]+:(?:\s|$))")
_IS_INI = re.compile(r"^[^\S\n]*\[[^\]\s]+\][^\S\n]*(#.*)?$|^[^#;\n]*=", re.MULTILINE)
_HAS_GROUP = re.compile(r"^[^\S\n]*(\[[^\]\s]+\]|(hosts|children):)", re.MULTILINE)
_ONE_NAME = re.compile(r"\s*(;.*|(\[[^\]]*\]|[\w.:-])*\s*(#.*)?)")
_PASSED_OVER = re.compile(r"^\.|(~|\.(orig|bak|swp|rpm\w*|retry|cfg|pyc|pyo|md|rst|txt|baseline\.toml))$")

log = logging.getLogger(__name__)


def recognises(path: Path, text: str) -> bool:
    if path.suffix.lower() in SUFFIXES or is_vault(text) or text.startswith("#!"):
        return True
    if _IS_DATA.match(text) or _IS_INI.search(text):
        return True
    # One name a line is a list and an INI file alike. It matters which only where there are variables to read.
    is_in_project = path.is_file() and (has_vars(path.parent) or has_vars(Path()))
    return is_in_project and all(map(_ONE_NAME.fullmatch, text.split("\n")))


def is_inventory_folder(path: Path) -> bool:
    """Not just any folder: each word in each of its files could pass for a host. Raises InputError."""
    files = (each for each in path.glob("*") if each.is_file() and not _PASSED_OVER.search(each.name))
    return os.path.isdir(path) and (has_vars(path) or any(map(_marks_a_folder, files)))  # noqa: PTH112 - never raises


def read_file(path: Path, text: str) -> list[Entry]:
    """Raises InputError."""
    model = Model()
    _read_into(model, path, text)
    beside = path.parent if path.is_file() else None
    return _entries(model, path, [] if model.is_merged else vars_places(beside, path))


def read_folder(folder: Path) -> list[Entry]:
    """Each of its files, in the order of their names. Raises InputError."""
    model = Model()
    for path in _files_in(folder):
        if path.suffix == ".toml":
            log.warning("%s was not read: in a folder, only INI, YAML and JSON are. %s", path, json_route(folder))
        else:
            _read_into(model, path, read_text(path))
    return _entries(model, folder, vars_places(folder, folder))


def _marks_a_folder(path: Path) -> bool:
    if path.name.startswith("hosts") or path.suffix.lower() in SUFFIXES:
        return True
    return not path.suffix and bool(_HAS_GROUP.search(read_text(path)))


def _files_in(folder: Path) -> list[Path]:
    paths = [path for path in sorted(folder.glob("*")) if not _PASSED_OVER.search(path.name)]
    paths = [path for path in paths if path.name not in (*VARS_FOLDERS, "vars_plugins")]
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


def _entries(model: Model, source: Path, places: list[VarsFiles]) -> list[Entry]:
    defaults = configured_defaults()
    return list(entries_of(source, model, lambda host: defaults | model.variables(host, places)))
