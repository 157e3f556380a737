"""Hosts as a TOML inventory that a person would have written: with defaults, and with ranges."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import tomli_w

from fleetcuda import hostsets
from fleetcuda.inventory.entries import Entry
from fleetcuda.inventory.targets import RUNTIMES
from fleetcuda.text import printable

_WIDTH = 100

Table = dict[str, Any]


def as_toml(entries: Sequence[Entry], origin: str) -> str:
    """The hosts keep their order, which is that of a rollout."""
    tables = [_tidied(entry) for entry in entries]
    shared = {key: value for key, value in tables[0].items() if all(each.get(key) == value for each in tables)}
    personal = (
        "name",
        "groups",
        "containers",
        "containers_only",
        *(() if "{name}" in shared.get("address", "") else ("address",)),
    )
    defaults = {key: value for key, value in shared.items() if key not in personal}
    version = 2 if any(key in table for table in tables for key in ("scheduler", *RUNTIMES)) else 1
    parts = [f"# {printable(origin)}\nversion = {version}\n", *([_table("[defaults]", defaults)] if defaults else [])]
    for table in _folded(tables):
        parts.append(_table("[[hosts]]", {key: value for key, value in table.items() if key not in defaults}))
    return "\n".join(parts)


def _tidied(entry: Entry) -> Table:
    table, checked = dict(entry.table), entry.checked()
    table |= {key: getattr(checked, key) for key in ("address", "port", "user", "sudo") if key in table}
    if checked.address == checked.name:
        del table["address"]
    elif checked.address and checked.address.startswith(f"{checked.name}."):
        table["address"] = checked.address.replace(checked.name, "{name}", 1)
    return table


def _folded(tables: list[Table]) -> Iterator[Table]:
    """Neighbours that differ only in name and address share a table, if ranges can say both."""
    for _, run in itertools.groupby(tables, lambda table: ({**table, "name": "", "address": ""}, "address" in table)):
        alike = list(run)
        names = [each["name"] for each in alike]
        addresses = [each.get("address", "") for each in alike]
        if len(set(addresses)) == 1:
            yield alike[0] | {"name": _ranges(names) or ",".join(names)}
        elif (name := _ranges(names)) and (address := _ranges(addresses)) and "," not in address:
            yield alike[0] | {"name": name, "address": address}
        else:
            yield from alike


def _ranges(words: list[str]) -> str | None:
    """None where a range would not give back these very words, in this order."""
    if any(set(word) & set("{}:%/[]") for word in words):
        return None
    folded = hostsets.fold(words)
    return folded if hostsets.expand(folded) == words else None


def _table(heading: str, table: Table) -> str:
    lines = [heading]
    for key, value in table.items():
        lines.append(f"{key} = {_inline(value)}")
        if len(lines[-1]) > _WIDTH and isinstance(value, list):
            lines[-1:] = [f"{key} = [", *(f"    {_inline(item)}," for item in value), "]"]
    return "\n".join(lines) + "\n"


def _inline(value: Any) -> str:
    """tomli_w spreads even a short list over many lines."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, dict):
        pairs = (
            tomli_w.dumps({str(key): 0}).removesuffix("0\n") + _inline(item)
            for key, item in value.items()
            if item is not None
        )
        return f"{{ {', '.join(pairs)} }}"
    return tomli_w.dumps({"a": value}).removeprefix("a = ").rstrip("\n")
