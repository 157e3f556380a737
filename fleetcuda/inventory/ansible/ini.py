"""Ansible's INI inventories."""

import ast
import re
import shlex
import warnings
from pathlib import Path

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.inventory.ansible.model import Model, Value
from fleetcuda.text import printable

_HEADING = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?")
_CHILD = re.compile(r"([^:\]\s]+)\s*(?:#.*)?")
_KINDS = ("hosts", "vars", "children")


def read_ini(model: Model, path: Path, text: str) -> None:
    """Raises InputError."""
    group, kind = "ungrouped", "hosts"
    declared = set(model.groups)
    mentioned: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.replace("\xa0", " ").split("\n")), 1):
        where = f"{path}:{number}"
        try:
            if not line or line.startswith(("#", ";")):
                continue
            if line.startswith("[") and (line.endswith("]") or _HEADING.fullmatch(line)):
                group, kind = _heading(line)
                model.add_group(group)
                mentioned.setdefault(group, where)
                declared |= set() if kind == "vars" else {group}
            elif kind == "hosts":
                pattern, *words = shlex.split(line, comments=True)
                model.add_hosts(pattern, group, dict(_assignment(word, where) for word in words), where)
            elif kind == "vars":
                model.add_group(group).update([_assignment(line, where)])
            elif child := _CHILD.fullmatch(line):
                model.add_group(child[1], parent=group)
                mentioned.setdefault(child[1], where)
            else:
                raise ValueError(f'"{line[:80]}" is not the name of a group')
        except ValueError as error:
            raise InputError(printable(f"{where}: {error}")) from None
    for name, where in mentioned.items():
        if name not in declared:
            raise InputError(printable(f'{where}: there is no group "{name}".{did_you_mean(name, sorted(declared))}'))


def _heading(line: str) -> tuple[str, str]:
    if not (heading := _HEADING.fullmatch(line)):
        raise ValueError(f'"{line[:80]}" is not a heading like [gpu], [gpu:vars] or [gpu:children]')
    if (kind := heading[2] or "hosts") not in _KINDS:
        raise ValueError(f'"{kind}" is neither vars nor children.{did_you_mean(kind, _KINDS)}')
    return heading[1], kind


def _assignment(text: str, where: str) -> tuple[str, Value]:
    name, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise ValueError(f'"{text[:80]}" should be written NAME=VALUE')
    return name, Value(_literal(value), where)


def _literal(text: str) -> object:
    """Ansible reads a value as a Python literal where it is one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
