"""All that a report can say of one run, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from fleetcuda import hostsets
from fleetcuda.history.drift import Drift
from fleetcuda.history.events import Night
from fleetcuda.history.moments import shown
from fleetcuda.history.peers import Outlier, find_outliers
from fleetcuda.inventory import Inventory
from fleetcuda.inventory.targets import anchored
from fleetcuda.probe import Probe
from fleetcuda.report.accepted import tell_accepted
from fleetcuda.report.causes import Cause, group_by_cause
from fleetcuda.report.stories import BROKEN, Story, tell, tell_outliers, tell_unseen
from fleetcuda.results import TargetResult
from fleetcuda.text import count

_LONGEST_NAMES = 40

Notes = dict[str, list[tuple[str, str]]]


@dataclass(frozen=True)
class Report:
    """A survey's has no `drift`. `undelivered` counts the alerts that still wait."""

    inventory: Inventory
    time: datetime
    results: Sequence[TargetResult]
    probes: Sequence[Probe] = ()
    drift: Drift | None = None
    nights: Sequence[Night] = ()
    undelivered: int = 0

    @property
    def fleet(self) -> str:
        """An inventory without a name goes by its whole path, which is too much for a title."""
        name, path = self.inventory.name, self.inventory.path
        return path.name if name in (str(path.resolve()), str(anchored(path))) else name

    @cached_property
    def stories(self) -> list[Story]:
        told = tell(self.drift.changes, self.results) if self.drift else []
        return [
            replace(story, causes=tuple(each.with_command(self.inventory.path) for each in story.causes))
            for story in told
        ]

    @cached_property
    def standing(self) -> list[Cause]:
        """The findings that no story tells."""
        told = {
            (name, cause.finding.code, cause.finding.subject)
            for story in self.stories
            for cause in story.causes
            for name in cause.names
        }
        rest = (
            replace(each, findings=tuple(f for f in each.findings if (each.target.name, f.code, f.subject) not in told))
            for each in self.results
        )
        return group_by_cause(rest, self.inventory.path)

    @cached_property
    def outliers(self) -> list[Outlier]:
        return find_outliers(self.results)

    @property
    def sight(self) -> Notes:
        """Titled lists of names with a sentence: who is unseen, who is back and who is new."""
        if not (drift := self.drift):
            return {}
        notes = {
            "unseen": tell_unseen(drift.unseen),
            "returned": _all(drift.returned, "seen again, and compared with the last known state"),
            "new": _all(drift.first_seen if drift.previous else [], "recorded for the first time"),
        }
        return {title: lines for title, lines in notes.items() if lines}

    @property
    def asides(self) -> Notes:
        """Likewise for what decides no exit code."""
        accepted = tell_accepted(self.results)
        for story in tell(self.drift.accepted_changes if self.drift else ()):
            accepted += [(story.targets, f"{line.sign} {line.key}: {line.text}") for line in story.lines]
        notes = {"odd ones out": tell_outliers(self.outliers), "accepted": accepted}
        return {title: lines for title, lines in notes.items() if lines}

    @property
    def headline(self) -> str:
        if not (drift := self.drift):
            failing = [result.target.name for result in self.results if result.status == "error"]
            if failing:
                return f"Builds fail on {_named(failing)}."
            partly = " in what could be seen" if any(result.reason for result in self.results) else ""
            return f"No errors{partly}."
        if drift.previous is None:
            return f"First run: {count(len(drift.first_seen), 'target')} recorded. The next run reports what moved."
        changed = [name for story in self.stories for name in story.names]
        broken = [name for story in self.stories if story.verdict == BROKEN for name in story.names]
        lost = [each.target for each in drift.unseen if each.new]
        parts = [
            f"{_named(changed)} changed since {shown(drift.previous)}" if changed else "",
            "" if not broken else BROKEN if broken == changed else f"builds now fail on {_named(broken)}",
            "" if changed else f"No changes since {shown(drift.previous)}",
            f"{_named(lost)} unseen" if lost else "",
            f"{_named(drift.returned)} returned" if drift.returned else "",
        ]
        return "; ".join(filter(None, parts)) + "."


def _all(names: Sequence[str], sentence: str) -> list[tuple[str, str]]:
    return [(hostsets.fold(names), sentence)] if names else []


def _named(names: Sequence[str]) -> str:
    folded = hostsets.fold(names)
    return folded if len(folded) <= _LONGEST_NAMES else count(len(names), "target")
