"""Changes as lines for people, with the targets that changed alike in one group. Every format shares them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fleetcuda import hostsets
from fleetcuda.history.events import Change, RunLabel
from fleetcuda.history.state import finding_code, owner_of
from fleetcuda.report.impact import Impact
from fleetcuda.results import Status
from fleetcuda.rules import Severity
from fleetcuda.text import count, listing

# The machine's own keys come before all of these. Then comes what builds meet first, and last what follows from it.
_ORDER = ("finding ", "nvcc in ", "python ", "toolkit ", "login ", "service ", "link ", "program ", "package ", "lib")
_PARTS_SHOWN = 3
_PACKAGES_NAMED = 6
_LONGEST_VALUE = 300


@dataclass(frozen=True)
class ChangeLine:
    """One key's change in words."""

    #: `+` for what is new, `-` for what is gone, and otherwise `~`.
    sign: str
    key: str
    before: str | None
    after: str | None
    note: str = ""
    #: The status or severity whose colour it takes. Only a finding has one, since a version is neither good nor bad.
    tone: str = ""

    @property
    def values(self) -> str:
        return " -> ".join(value for value in (self.before, self.after) if value is not None)


@dataclass(frozen=True)
class ChangeGroup:
    """Targets that changed alike. They have an `impact` if they also have a new error."""

    names: tuple[str, ...]
    lines: tuple[ChangeLine, ...]
    impact: Impact | None

    @property
    def targets(self) -> str:
        return hostsets.fold(self.names)


def group_changes(changes: Iterable[Change], impacts: Mapping[str, Impact] | None = None) -> list[ChangeGroup]:
    """Group the targets that changed alike. Those with the gravest impact come first, and then the smallest groups."""
    by_target: dict[str, list[Change]] = {}
    for change in changes:
        by_target.setdefault(change.target, []).append(change)
    alike: dict[tuple[object, Impact | None], list[str]] = {}
    for name, own in by_target.items():
        what = tuple((each.key, each.before, each.after, each.run) for each in own)
        alike.setdefault((what, (impacts or {}).get(name)), []).append(name)
    groups = [
        ChangeGroup(tuple(names), tuple(_lines(by_target[names[0]])), impact) for (_, impact), names in alike.items()
    ]
    return sorted(groups, key=lambda group: (group.impact.rank if group.impact else len(Impact), len(group.names)))


def is_resolution(change: Change) -> bool:
    return bool(finding_code(change.key)) and change.after is None


def _lines(changes: Sequence[Change]) -> list[ChangeLine]:
    """Write a line for each change. What came or went whole gets one line, however many parts it has."""
    changes = sorted(changes, key=lambda each: importance(each.key))
    whole = [each for each in changes if each.before is None or each.after is None]
    parts = Counter(owner_of(each.key) for each in changes if each.key != owner_of(each.key))
    folded = {each.key for each in whole if parts[each.key] > _PARTS_SHOWN}
    inside = tuple(f"libraries {key.removeprefix('toolkit ')}/" for key in folded if key.startswith("toolkit "))
    packages: dict[tuple[bool, RunLabel | None], list[str]] = {}
    for each in whole:
        if each.key.startswith("package "):
            packages.setdefault((each.before is None, each.run), []).append(each.key.removeprefix("package "))

    lines = []
    for change in changes:
        name, added = change.key.removeprefix("package "), change.before is None
        batch = packages.get((added, change.run), [])
        if name in batch and len(batch) > _PARTS_SHOWN:
            if name == batch[0]:
                values = {"after" if added else "before": listing(batch, _PACKAGES_NAMED)}
                lines.append(_line(change.model_copy(update={"key": count(len(batch), "package"), **values}), ""))
        elif not change.key.startswith(inside) and (change.key in folded or owner_of(change.key) not in folded):
            lines.append(_line(change, f"with {count(parts[change.key], 'part')}" if change.key in folded else ""))
    return lines


def importance(key: str) -> int:
    """Rank a key for sorting, so that the likely cause of a fault comes before what follows from it."""
    return next((rank for rank, kind in enumerate(_ORDER) if key.startswith(kind)), -1)


def _line(change: Change, note: str) -> ChangeLine:
    sign = "+" if change.before is None else "-" if change.after is None else "~"
    key = _short_key(owner_of(change.key) if finding_code(change.key) else change.key)
    before, after = (_short_value(value) for value in _differing_entries(change))
    notes = [note, "resolved" if is_resolution(change) else "", by_run(change.run)]
    return ChangeLine(sign, key, before, after, ", ".join(filter(None, notes)), _tone(change))


def _tone(change: Change) -> str:
    if is_resolution(change):
        return Status.OK
    severity = (change.after or "").partition(":")[0]
    return severity if finding_code(change.key) and severity in list(Severity) else ""


def _differing_entries(change: Change) -> tuple[str | None, str | None]:
    """Return the values before and after. A search path is cut down to the entries that differ."""
    if not (change.key.endswith("PATH") and change.before and change.after):
        return change.before, change.after
    before, after = change.before.split(":"), change.after.split(":")
    start = end = ""
    while before and after and before[0] == after[0]:
        before, after, start = before[1:], after[1:], "..."
    while before and after and before[-1] == after[-1]:
        before, after, end = before[:-1], after[:-1], "..."
    return ":".join(filter(None, [start, *before, end])), ":".join(filter(None, [start, *after, end]))


def _short_value(value: str | None) -> str | None:
    if value is None:
        return None
    return (value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}...") or '""'


def _short_key(key: str) -> str:
    return re.sub(r"/lib/python[\d.t]+/(site|dist)-packages/|/targets/[^/]+/", "/.../", key)


def describe_run(run: RunLabel) -> str:
    return f"run {run.id} of {run.who} ({run.state})"


def by_run(run: RunLabel | None) -> str:
    return f"by {describe_run(run)}" if run else ""
