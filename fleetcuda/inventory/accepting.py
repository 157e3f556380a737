"""Writes an [[accept]] table into an inventory file, and leaves the rest of its text as it is."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array

from fleetcuda.errors import InputError
from fleetcuda.files import check_writable, rewrite
from fleetcuda.inventory.formats import read_source
from fleetcuda.inventory.policy import Acceptance
from fleetcuda.inventory.schema import InventoryFile
from fleetcuda.tomlfile import TomlFile

# tomlkit gathers the tables of one name, which parts them from their comments. So it gets one table at a time.
_TABLE_START = re.compile(r"^(?=[ \t]*\[\[[ \t]*(?:accept|hosts)[ \t]*\]\])", re.MULTILINE)
_VERSION_1 = re.compile(r"^([ \t]*version[ \t]*=[ \t]*)1\b", re.MULTILINE)


def record_acceptance(path: Path, acceptance: Acceptance) -> bool:
    """Add the table, or renew the one with the same code, limit and workloads. Tell whether it was renewed.

    Raises InputError, and the file is then as it was.
    """
    check_writable(path)
    with _one_writer(path):
        file = read_source(path)
        if not isinstance(file, TomlFile):
            raise InputError(f"{path}: only a TOML inventory can hold an acceptance; `fleetcuda import` makes one")
        old = file.parse(InventoryFile)
        try:
            text = _with_table(file.text, acceptance)
            if acceptance.workload and "version" in old.model_fields_set and old.version == 1:
                text = _VERSION_1.sub(r"\g<1>2", text, count=1)
            is_sound = _differs_only_by(old, TomlFile(path, text).parse(InventoryFile), acceptance)
        except (TOMLKitError, InputError):
            is_sound = False
        if not is_sound:
            raise InputError(f"{path}: its acceptances cannot be edited as they are written. Make each an [[accept]].")
        rewrite(path, text)
    return any(table.scope == acceptance.scope for table in old.accept)


@contextmanager
def _one_writer(path: Path) -> Iterator[None]:
    """Lock the folder, since each writer replaces the file itself."""
    if not os.access(path, os.W_OK):
        raise InputError(f"{path}: no permission to write it")
    try:
        folder = os.open(path.resolve().parent, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _with_table(text: str, acceptance: Acceptance) -> str:
    values = acceptance.model_dump(exclude_defaults=True)
    values = {key: values[key] for key in ("code", "limit", "workload", "reason", "expires") if key in values}
    values = {key: each[0] if isinstance(each, tuple) and len(each) == 1 else each for key, each in values.items()}
    pieces: list[Any] = [tomlkit.parse(each) if "accept" in each else each for each in _TABLE_START.split(text)]
    lists = [piece["accept"] for piece in pieces if not isinstance(piece, str) and "accept" in piece]
    tables = [table for each in lists for table in (each if isinstance(each, list) else [each])]

    if same := [table for table in tables if Acceptance.model_validate(table.unwrap()).scope == acceptance.scope]:
        for table in same:
            table.update({key: values[key] for key in ("reason", "expires") if key in values})
            if not acceptance.expires:
                table.pop("expires", None)
    elif lists and isinstance(lists[0], Array):
        lists[0].append(values)
    else:
        pieces.append(("\n" if text.endswith("\n") else "\n\n") + tomlkit.dumps({"accept": [values]}))
    return "".join(piece if isinstance(piece, str) else piece.as_string() for piece in pieces)


def _differs_only_by(old: InventoryFile, new: InventoryFile, acceptance: Acceptance) -> bool:
    def terms(*tables: Acceptance) -> set[object]:
        return {(table.scope, table.reason, table.expires) for table in tables}

    wanted = terms(acceptance, *(table for table in old.accept if table.scope != acceptance.scope))
    edited = {"accept", "version"}
    return terms(*new.accept) == wanted and new.model_dump(exclude=edited) == old.model_dump(exclude=edited)
