"""Plain lists of hosts: a file of them, or `--hosts`."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.inventory.ansible.patterns import ansible_ranges
from fleetcuda.inventory.entries import Entry
from fleetcuda.inventory.targets import RUNTIMES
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
# Lines of other files, whose every word would pass for a host.
_OTHER_FILES = {
    r"(?i)^\s*(Host|Match|Include|HostName|User|Port|IdentityFile|ProxyJump)\s+[^\s,;]": (
        "this is an SSH config or a table, not a list of hosts. Give the names alone; your SSH config is read anyway"
    ),
    r"""(?i)(^|[\s,;])["']?(host_?name|host|name|fqdn|ip|ip_?address|address|user|port)["']?\s*([,;]|$)""": (
        "this is the heading of a table, not a host. Give the names alone, as in root@gpu01:2222"
    ),
    r"\s(ssh-(rsa|ed25519)|ecdsa-sha2-\w+)\s": "this is a host key. Give the names alone",
    r"\s;": 'does ";" start a comment here? After a host, write "#"',
}
_MOST_SLOTS = 256

log = logging.getLogger(__name__)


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
    doubts: dict[str, str] = {}
    is_sheet = path is not None and path.suffix.lower() in (".csv", ".tsv") and "\n" in text.strip()
    for number, line in enumerate(text.split("\n"), 1):
        where = f"{path}:{number}" if path else "--hosts"
        try:
            hosts = "" if line.lstrip().startswith(";") else line.partition("#")[0]
            _check_is_list(hosts, is_file=path is not None)
            if is_sheet and _WORD.findall(hosts)[1:]:
                raise ValueError("this table has several columns. Give the column of names alone")
            tables = list(_tables(hosts))
            for table in tables:
                _add(entries, Entry(where, table))
            if path and (doubt := _doubt_about(hosts, tables)):
                doubts.setdefault(doubt[0], f"{where}: {doubt[1]}")
        except ValueError as error:
            raise InputError(printable(f"{where}: {error}")) from None
    for warning in doubts.values():
        log.warning("%s", printable(warning))
    return list(entries.values())


def _doubt_about(line: str, tables: list[dict[str, Any]]) -> tuple[str, str] | None:
    """Return the kind and the words of a warning, where a line of a file may not mean what it is read as."""
    ports = [port for table in tables if (port := table.get("port", "")).isdecimal() and port != "22"]
    if slots := [port for port in ports if int(port) <= _MOST_SLOTS]:
        return "slots", f'":{slots[0]}" is read as an SSH port. If it counts slots, as in an MPI hostfile, remove it'
    first, *others = line.split() or [""]
    odd = [word for word in others if _without_numbers(word) != _without_numbers(first)]
    if odd and not re.search("[,;]", line):
        return "columns", f'"{odd[0][:80]}" is read as a second host. If it describes {first[:80]}, remove it'
    return None


def _without_numbers(word: str) -> str:
    return re.sub(r"\[.*?\]|\d", "", word)


def _check_is_list(line: str, *, is_file: bool) -> None:
    """Raises ValueError for a line that says more than which hosts there are."""
    for pattern, cause in _OTHER_FILES.items():
        if is_file and re.search(pattern, line):
            raise ValueError(cause)
    words = _WORD.findall(line) if is_file or "," not in line else []
    for word in words[1:]:
        if (is_address := bool(_IP_ADDRESS.fullmatch(word))) != bool(_IP_ADDRESS.fullmatch(words[0])):
            what = "an address" if is_address else "a name"
            raise ValueError(f'is "{word[:80]}" a second host, or {what} for {words[0][:80]}? Give one host a line')


def _tables(line: str) -> Iterator[dict[str, Any]]:
    for word in _WORD.findall(line):
        if not (parts := _PARTS.fullmatch(word.removeprefix("ssh://"))):
            raise ValueError(f'"{word[:80]}" is not a host like gpu[01-16], root@gpu01:2222 or pve1/200')
        keys = {key: parts[key] for key in ("user", "port") if parts[key]}
        if parts["containers"]:
            keys |= _within(parts["containers"])
        if address := parts["bracketed"] or parts["bare"]:
            yield {"name": re.sub("^:", "0:", address.partition("%")[0]), "address": address, **keys}
        else:
            names = ansible_ranges(parts["host"]) if ":" in parts["host"] else hostsets.expand(parts["host"])
            yield from ({"name": name, **keys} for name in names)


def _within(part: str) -> dict[str, Any]:
    """Return the keys that select only what follows a host's slash: `200`, `*`, `docker:NAME` or `200/docker:NAME`."""
    if guest := re.fullmatch(rf"(?:(\d+)/)?({'|'.join(RUNTIMES)}):(.+)", part):
        keys = {guest[2]: ["all" if guest[3] == "*" else guest[3]], "containers_only": True}
        return {"containers": [{"id": guest[1], **keys}], "containers_only": True} if guest[1] else keys
    return {"containers": ["all" if part == "*" else part], "containers_only": True}


def _add(entries: dict[str, Entry], entry: Entry) -> None:
    table = entries.setdefault(entry.table["name"], entry).table
    if len(entries) > hostsets.MAX_TARGETS:
        raise ValueError(f"more hosts than the limit of {hostsets.MAX_TARGETS:,}")
    for key, value in entry.table.items():
        if key in ("containers", *RUNTIMES):
            table[key] = [*table.get(key, ()), *(each for each in value if each not in table.get(key, ()))]
        elif key != "containers_only" and table.setdefault(key, value) != value:
            raise ValueError(f"{table['name']} is named with two {key}s; a TOML inventory can give each its own name")
    if "containers_only" not in entry.table:
        table.pop("containers_only", None)
