"""All that a report can say of one survey or drift run, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from fleetcuda.history.drift import Drift
from fleetcuda.history.events import Night
from fleetcuda.history.peers import Outlier, find_outliers
from fleetcuda.inventory import Inventory
from fleetcuda.inventory.targets import anchored
from fleetcuda.probe import Probe
from fleetcuda.report.causes import Cause, group_by_cause
from fleetcuda.report.changes import group_changes
from fleetcuda.report.commands import Commands
from fleetcuda.report.impact import gravest_impact, names_by_impact
from fleetcuda.report.news import News
from fleetcuda.report.notes import Note, Notes, accepted_notes, brief_names, outlier_notes
from fleetcuda.results import TargetResult


@dataclass(frozen=True)
class Report:
    """One run's results. A survey's report has no `drift`."""

    inventory: Inventory
    time: datetime
    results: Sequence[TargetResult]
    probes: Sequence[Probe] = ()
    drift: Drift | None = None
    nights: Sequence[Night] = ()
    #: How many alerts still wait for delivery.
    undelivered: int = 0
    #: The options with which the run connected, which the commands in the report repeat.
    connecting: Sequence[str] = ()

    @property
    def fleet(self) -> str:
        """The inventory's name for a title. One without a name goes by its file name, and not by its whole path."""
        name, path = self.inventory.name, self.inventory.path
        return path.name if name in (str(path.resolve()), str(anchored(path))) else name

    @cached_property
    def news(self) -> News | None:
        return News(self.drift, Commands(self.inventory.path, self.connecting)) if self.drift else None

    @cached_property
    def standing(self) -> list[Cause]:
        """The findings that are no news."""
        causes = self.news.causes if self.news else ()
        told = {(name, cause.finding.code, cause.finding.subject) for cause in causes for name in cause.names}
        rest = (
            replace(each, findings=tuple(f for f in each.findings if (each.target.name, f.code, f.subject) not in told))
            for each in self.results
        )
        return group_by_cause(rest, self.inventory.path, self.connecting)

    @cached_property
    def outliers(self) -> list[Outlier]:
        return find_outliers(self.results)

    @property
    def asides(self) -> Notes:
        """The odd ones out and the accepted findings, which decide no exit code."""
        accepted = accepted_notes(self.results)
        for group in group_changes(self.drift.accepted_changes if self.drift else ()):
            accepted += [Note(group.targets, f"{line.sign} {line.key}: {line.values}") for line in group.lines]
        notes = {"odd ones out": outlier_notes(self.outliers), "accepted": accepted}
        return {title: lines for title, lines in notes.items() if lines}

    @cached_property
    def summary(self) -> list[str]:
        """The run in a few short sentences. The first is the gravest, and serves as the headline."""
        if self.news:
            return self.news.summary
        impacts = names_by_impact({each.target.name: gravest_impact(each.findings) for each in self.results})
        partly = " in what could be seen" if any(result.reason for result in self.results) else ""
        failing = [f"{impact.standing} on {brief_names(names)}." for impact, names in impacts.items()]
        return failing or [f"No errors{partly}."]
