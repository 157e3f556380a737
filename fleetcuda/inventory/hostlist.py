"""Plain lists of hosts: a file of them, or `--hosts`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.inventory.ansible.patterns import ansible_ranges
from fleetcuda.inventory.entries import Entry
from fleetcuda.text import printable

#: `--hosts LIST` is the inventory `hosts:LIST`, so that plans and printed commands can name it like a file.
PREFIX = "hosts:"

_WORD = re.compile(r"(?:\[[^\[\]]*\]|[^\s,;\"'])+")
_PARTS = re.compile(
    r"(?:(?P<user>.+)@)?"
    r"(?:\[(?P<bracketed>[\w.%]*:[\w.%]*:[\w:.%]*)\](?=:|$)|(?P<bare>[\w.%]*:[\w.%]*:[\w:.%]*)$|(?P<host>(?:\[[^\]]*\]|[^:/@])+))"
    r"(?::(?P<port>\w+))?(?:/(?P<containers>.+))?"
)
_IP_ADDRESS = re.compile(r"[\d.]+|.*::.*")


def locator(*lists: str) -> str:
    """Raises InputError."""
    if not all(each.strip() for each in lists):
        raise InputError("--hosts is empty")
    return PREFIX + ",".join(lists)


def read_host_list(text: str, path: Path | None) -> list[Entry]:
    """Words like `[USER@]NAME[:PORT][/CONTAINERS]`. A host that is named twice counts once.

    As in `--limit`, `pve1/200` is the container alone. Raises InputError.
    """
    entries: dict[str, Entry] = {}
    for number, line in enumerate(text.split("\n"), 1):
        where = f"{path}:{number}" if path else "--hosts"
        try:
            for table in _tables(line.partition("#")[0]):
                _add(entries, Entry(where, table))
        except ValueError as error:
            raise InputError(printable(f"{where}: {error}")) from None
    return list(entries.values())


def _tables(line: str) -> Iterator[dict[str, Any]]:
    words = _WORD.findall(line)
    if words[1:] and "," not in line and _IP_ADDRESS.fullmatch(words[0]) and not _IP_ADDRESS.fullmatch(words[1]):
        raise ValueError(f'is "{words[1]}" a second host, or a name for {words[0]}? Give one host a line')
    for word in words:
        if not (parts := _PARTS.fullmatch(word.removeprefix("ssh://"))):
            raise ValueError(f'"{word[:80]}" is not a host like gpu[01-16], root@gpu01:2222 or pve1/200')
        keys = {key: parts[key] for key in ("user", "port") if parts[key]}
        if parts["containers"]:
            keys["containers"] = ["all" if parts["containers"] == "*" else parts["containers"]]
            keys["containers_only"] = True
        if address := parts["bracketed"] or parts["bare"]:
            yield {"name": re.sub("^:", "0:", address.partition("%")[0]), "address": address, **keys}
        else:
            names = ansible_ranges(parts["host"]) if ":" in parts["host"] else hostsets.expand(parts["host"])
            yield from ({"name": name, **keys} for name in names)


def _add(entries: dict[str, Entry], entry: Entry) -> None:
    table = entries.setdefault(entry.table["name"], entry).table
    if len(entries) > hostsets.MAX_TARGETS:
        raise ValueError(f"more hosts than the limit of {hostsets.MAX_TARGETS:,}")
    for key, value in entry.table.items():
        if key == "containers":
            table[key] = list(dict.fromkeys([*table.get(key, ()), *value]))
        elif key != "containers_only" and table.setdefault(key, value) != value:
            raise ValueError(f"{table['name']} is named with two {key}s; a TOML inventory can give each its own name")
    if "containers_only" not in entry.table:
        table.pop("containers_only", None)
