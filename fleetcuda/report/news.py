"""What a drift run has to tell, sorted by what the reader must do about it. Each thing is told once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fleetcuda import hostsets
from fleetcuda.history.acceptances import ACCEPTANCE, acceptance_key
from fleetcuda.history.departures import departs_through
from fleetcuda.history.drift import Drift
from fleetcuda.history.events import OUT_OF_VIEW, Change, RunLabel
from fleetcuda.history.snapshot import is_error
from fleetcuda.history.state import finding_code, finding_key
from fleetcuda.history.times import format_time
from fleetcuda.report.causes import Cause, group_by_cause
from fleetcuda.report.changes import ChangeGroup, describe_run, group_changes, is_resolution
from fleetcuda.report.commands import Commands
from fleetcuda.report.impact import Impact, gravest_impact, impact_of, names_by_impact
from fleetcuda.report.notes import Note, Notes, brief_names, fold_notes, unseen_notes, unseen_parts
from fleetcuda.results import Status, TargetResult
from fleetcuda.rules import Finding
from fleetcuda.text import count, listing

#: The title of the notes that are good news.
RESOLVED = "resolved"


@dataclass(frozen=True)
class News:
    drift: Drift
    commands: Commands

    @cached_property
    def causes(self) -> list[Cause]:
        """The findings that are new, have changed or are accepted no longer, with the gravest first.

        An accepted error is among them on the night that it changes.
        """
        results = [replace(result, findings=tuple(self._findings_of(result))) for result in self._changed]
        causes = group_by_cause(results, self.commands.inventory, self.commands.connecting)
        return sorted(causes, key=_gravity)

    @cached_property
    def impacts(self) -> dict[str, Impact]:
        """For each target that has a new error, what that means there."""
        impacts = {}
        for result in self._changed:
            own = self._changes_of[result.target.name]
            new = {key for key, change in own.items() if not is_error(key, change.before or "")}
            findings = (*result.findings, *result.accepted)
            if impact := gravest_impact(each for each in findings if finding_key(each) in new):
                impacts[result.target.name] = impact
        return impacts

    @cached_property
    def mended(self) -> set[str]:
        """The targets whose last error is resolved. None may have one that is accepted, or merely out of view."""
        return {
            result.target.name
            for result in self._changed
            if result.status is not Status.ERROR and not result.reason and not gravest_impact(result.accepted)
            for own in [self._changes_of[result.target.name].values()]
            if any(is_error(each.key, each.before or "") for each in own)
            and all(each.after != OUT_OF_VIEW for each in own)
        }

    @cached_property
    def unaccepted(self) -> set[str]:
        """The targets on which an acceptance has ended."""
        return {change.target for change in self.drift.changes if change.key.startswith(ACCEPTANCE)}

    @cached_property
    def worsened(self) -> set[str]:
        """The targets on which an accepted error has changed."""
        return {result.target.name for result in self._changed if self._accepted_news(result)}

    @cached_property
    def groups(self) -> list[ChangeGroup]:
        """The changes that neither a cause, a resolution nor a run of fleetcuda tells."""
        told = {(name, finding_key(cause.finding)) for cause in self.causes for name in cause.names}
        told |= {(name, acceptance_key(key)) for name, key in told}
        rest = (
            change
            for change in self.drift.changes
            if not (change.run or is_resolution(change) or (change.target, change.key) in told)
        )
        return group_changes(rest, self.impacts)

    @cached_property
    def resolved(self) -> list[Note]:
        """The findings that are gone, other than through a run of fleetcuda."""
        sentences = []
        for name, own in self._changes_of.items():
            if codes := _resolved_codes(each for each in own.values() if not each.run):
                rest = "; no error is left" if name in self.mended else ""
                sentences.append((name, f"{listing(codes, 3)} {'are' if codes[1:] else 'is'} gone{rest}"))
        return fold_notes(sentences)

    @cached_property
    def runs(self) -> list[tuple[list[str], str]]:
        """For each run of fleetcuda, the targets that it changed and one sentence."""
        by_run: dict[RunLabel, list[Change]] = {}
        for change in self.drift.changes:
            if change.run:
                by_run.setdefault(change.run, []).append(change)
        return [([each.target for each in own], _describe_work(run, own)) for run, own in by_run.items()]

    @cached_property
    def notes(self) -> Notes:
        """All that is neither a cause nor a group of changes."""
        drift = self.drift
        notes = {
            "unseen": unseen_notes(each for each in drift.unseen if not each.sections),
            "seen in part": unseen_notes(each for each in drift.unseen if each.sections),
            RESOLVED: self.resolved,
            "changed by fleetcuda": [Note(hostsets.fold(names), sentence) for names, sentence in self.runs],
            "returned": _note_for(drift.returned, "seen again, and compared with the last known state"),
            "new": _note_for(drift.first_seen if drift.previous else [], "recorded for the first time"),
        }
        return {title: lines for title, lines in notes.items() if lines}

    @cached_property
    def summary(self) -> list[str]:
        """The news in short sentences, with the gravest first."""
        drift = self.drift
        if drift.previous is None:
            return [
                f"First run: {count(len(drift.first_seen), 'target')} recorded.",
                "The next run reports what moved.",
            ]
        sentences = [
            f"{impact.new} on {brief_names(names)}." for impact, names in names_by_impact(self.impacts).items()
        ]
        sentences += [f"An acceptance has ended on {brief_names(self.unaccepted)}."] * bool(self.unaccepted)
        sentences += [f"An accepted error has changed on {brief_names(self.worsened)}."] * bool(self.worsened)
        sentences += self._newly_unseen()
        sentences += [f"No error is left on {brief_names(self.mended)}."] * bool(self.mended)
        changed = count(len(self._changed_names), "target") if sentences else brief_names(self._changed_names)
        returned = [f"{brief_names(drift.returned)} returned."] * bool(drift.returned)
        if self._changed_names:
            return [*sentences, f"{changed} changed since {format_time(drift.previous)}.", *returned]
        return [*sentences, *returned, f"No changes since {format_time(drift.previous)}."]

    def _newly_unseen(self) -> list[str]:
        """A target with a new error has its headline, and the error is the likely reason for what is unseen there."""
        by_parts: dict[str, list[str]] = {}
        for each in sorted(self.drift.unseen, key=lambda each: len(each.sections)):
            if each.new and each.target not in self.impacts:
                by_parts.setdefault(unseen_parts(each), []).append(each.target)
        whole, partly = by_parts.pop("", []), [name for names in by_parts.values() for name in names]
        parts = "some facts" if len(by_parts) > 1 else f"the {''.join(by_parts)}"
        return [
            *([f"{brief_names(whole)} could not be seen."] if whole else []),
            *([f"{brief_names(partly)} answered, but {parts} could not be seen."] if partly else []),
        ]

    def _findings_of(self, result: TargetResult) -> Iterable[Finding]:
        """Yield the target's findings that are news. One that has changed says what it was before."""
        own = self._changes_of[result.target.name]
        for finding in (*result.findings, *self._accepted_news(result)):
            change = own.get(finding_key(finding))
            if change and change.before:
                yield finding.model_copy(update={"evidence": (f"was {change.before}", *finding.evidence)})
            elif change or acceptance_key(finding_key(finding)) in own or departs_through(finding, own):
                yield finding

    def _accepted_news(self, result: TargetResult) -> list[Finding]:
        """Return the accepted findings that are news. They offer no `fix`, since that leaves them alone."""
        standing = set(map(finding_key, result.findings))
        return [
            each.model_copy(
                update={"evidence": (f"is accepted: {each.reason}", *each.evidence), "fixable": False, "remedies": ()}
            )
            for each in result.accepted
            if finding_key(each) in self._changes_of[result.target.name] and finding_key(each) not in standing
        ]

    @cached_property
    def _changes_of(self) -> dict[str, dict[str, Change]]:
        by_target: dict[str, dict[str, Change]] = {}
        for change in self.drift.changes:
            by_target.setdefault(change.target, {})[change.key] = change
        return by_target

    @property
    def _changed_names(self) -> list[str]:
        return list(self._changes_of)

    @cached_property
    def _changed(self) -> list[TargetResult]:
        return [result for result in self.drift.results if result.target.name in self._changes_of]


def _gravity(cause: Cause) -> tuple[int, int, int]:
    impact = impact_of(cause.finding)
    return -cause.finding.severity.rank, impact.rank if impact else 0, -len(cause.names)


def _resolved_codes(changes: Iterable[Change]) -> list[str]:
    return list(dict.fromkeys(filter(None, (finding_code(each.key) for each in changes if is_resolution(each)))))


def _describe_work(run: RunLabel, changes: Sequence[Change]) -> str:
    if codes := _resolved_codes(changes):
        return f"{describe_run(run)} resolved {listing(codes, 2)}"
    return f"{describe_run(run)} made {count(len(changes), 'change')}"


def _note_for(names: Sequence[str], sentence: str) -> list[Note]:
    return fold_notes((name, sentence) for name in names)
