"""`diff`: two fleets or two targets, side by side."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.history.events import Change
from fleetcuda.history.snapshot import Snapshot, differences, shown_key
from fleetcuda.history.state import PRESENT
from fleetcuda.history.store import History
from fleetcuda.history.times import format_time
from fleetcuda.results import TargetResult


@dataclass(frozen=True)
class Side:
    """The old or the new side of a diff. `unseen` says why a target was not seen, or only in part."""

    label: str
    snapshots: Mapping[str, Snapshot]
    unseen: Mapping[str, str]

    @classmethod
    def surveyed(cls, label: str, results: Iterable[TargetResult]) -> "Side":
        by_name = {result.target.name: result for result in results}
        unseen = {name: result.reason for name, result in by_name.items() if result.reason}
        return cls(label, {name: Snapshot.of(result) for name, result in by_name.items()}, unseen)

    @classmethod
    def stored(cls, history: History, time: datetime) -> "Side":
        """Read each target's last known state at that time from the history. Raises InputError."""
        nights = [night for night in history.nights() if night.time <= time]
        if not nights:
            first, _ = history.first_and_last_run()
            start = f"starts on {format_time(first)}" if first else "is empty"
            raise InputError(f"nothing is known of {format_time(time)}: the history {start}")
        unseen = {}
        for event in history.events():
            if event.time <= time and event.kind == "unseen":
                unseen[event.target] = f"unseen from {format_time(event.time)}: {event.after}"
            elif event.time <= time and event.kind == "returned":
                unseen.pop(event.target, None)
        return cls(format_time(nights[-1].time), history.snapshots_at(time), unseen)

    def among(self, names: Container[str]) -> "Side":
        snapshots = {name: each for name, each in self.snapshots.items() if name in names}
        return Side(self.label, snapshots, {name: why for name, why in self.unseen.items() if name in names})

    def only(self, name: str) -> "Side":
        """Narrow the side to one target. Raises InputError if it has no such target."""
        if name not in self.snapshots:
            raise InputError(f'there is no target "{name}" in {self.label}.{did_you_mean(name, self.snapshots)}')
        stopped = {name: "stopped"} if not self.snapshots[name].values else {}
        unseen = stopped | dict(self.among([name]).unseen)
        return Side(name if self.label == "now" else f"{name} ({self.label})", {name: self.snapshots[name]}, unseen)


def diff_fleets(old: Side, new: Side) -> list[Change]:
    changes = []
    for name in dict.fromkeys([*old.snapshots, *new.snapshots]):
        before, after = old.snapshots.get(name), new.snapshots.get(name)
        if before and after:
            changes += _changes(name, before, after)
            continue
        here, lacking = (before, new) if before else (after, old)
        if here and here.values and name.partition("/")[0] not in lacking.unseen:
            values = (PRESENT, None) if before else (None, PRESENT)
            changes.append(Change(target=name, key="target", before=values[0], after=values[1]))
    return changes


def diff_targets(left: Side, right: Side) -> list[Change]:
    (before,), ((name, after),) = left.snapshots.values(), right.snapshots.items()
    return _changes(name, before, after)


def _changes(name: str, old: Snapshot, new: Snapshot) -> list[Change]:
    return [
        Change(target=name, key=shown_key(key, new, old), before=before, after=after)
        for key, before, after in differences(old, new)
    ]
