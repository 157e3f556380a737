"""Compares a survey with each target's last known state. Nothing here does I/O."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from fleetcuda.errors import InputError
from fleetcuda.facts import RunMark
from fleetcuda.facts.guests import GUESTS_SECTION
from fleetcuda.history.acceptances import ACCEPTED, acceptance_key, acceptance_states, ended
from fleetcuda.history.events import OUT_OF_VIEW, Change, Event, Night, RunLabel, Unseen
from fleetcuda.history.snapshot import Snapshot, differences, is_error, shown_key
from fleetcuda.history.state import COMPOSE_SERVICE, PRESENT, PROBE, finding_code, upgraded
from fleetcuda.history.store import LastKnown, Sighting
from fleetcuda.inventory import Inventory, Selection, Target
from fleetcuda.results import TargetResult
from fleetcuda.rules import RULES

_EVERYTHING = "*"
_CONTAINER = "container"


@dataclass
class Drift:
    """What one drift run found. `results` includes the known containers of nodes that could not list them."""

    time: datetime
    previous: datetime | None
    results: list[TargetResult]
    changes: list[Change] = field(default_factory=list)
    accepted_changes: list[Change] = field(default_factory=list)
    unseen: list[Unseen] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    first_seen: list[str] = field(default_factory=list)

    @property
    def moved(self) -> bool:
        """Whether there is news. A target that stays unseen is no news."""
        news = self.changes or self.returned or any(each.new for each in self.unseen)
        return self.previous is not None and bool(news)

    def events(self) -> list[Event]:
        time = self.time
        return [
            *(Event(time=time, kind="recorded", target=name) for name in self.first_seen),
            *(Event(time=time, kind="returned", target=name) for name in self.returned),
            *(Event(time=time, kind="unseen", target=one.target, after=one.reason) for one in self.unseen if one.new),
            *(Event(time=time, kind="changed", **dict(change)) for change in self.changes + self.accepted_changes),
        ]


class Comparison:
    """A survey compared with the last known states.

    `drift` is the result to report. `sightings`, `snapshots`, `retired` and `night` are what the history must store.
    """

    def __init__(
        self,
        inventory: Inventory,
        selection: Selection,
        results: Sequence[TargetResult],
        known: Mapping[str, LastKnown],
        time: datetime,
        previous: datetime | None,
    ) -> None:
        self.clock = time
        if previous and time <= previous:
            time = previous + timedelta(seconds=1)  # the clock was set back, and runs must stay in order
        self.drift = Drift(time, previous, list(results))
        self.sightings: dict[str, Sighting] = {}
        self.snapshots: dict[str, Snapshot] = {}
        self.retired: list[str] = []
        self._known = dict(known)
        self._inventory = inventory
        self._ignored = inventory.drift.ignore
        self._listed = {target.name for target in inventory.targets}
        self._follow_compose_services()
        self._account_for_absent(selection)
        for result in self.drift.results:
            self._compare(result)

    @property
    def clock_was_wrong(self) -> bool:
        """Whether the run before this one is dated more than a day after it."""
        return self.drift.time - self.clock > timedelta(days=1)

    @property
    def night(self) -> Night:
        """The run's totals. Targets outside `--limit` count with their last status, to keep the trend whole."""
        sightings = {name: known.sighting for name, known in self._known.items()} | self.sightings
        retired = set(self.retired)
        statuses = Counter(sighting.status for name, sighting in sightings.items() if name not in retired)
        return Night(time=self.drift.time, statuses=statuses, changed=len({c.target for c in self.drift.changes}))

    def _follow_compose_services(self) -> None:
        """Give a guest with a new name the past of the one that was the same Compose service on its machine."""
        present = {result.target.name for result in self.drift.results}
        absent = {
            (name.rpartition("/")[0], service): name
            for name, known in self._known.items()
            if name not in present and known.snapshot and (service := known.snapshot.values.get(COMPOSE_SERVICE))
        }
        for result in self.drift.results:
            target, guest = result.target, result.facts and result.facts.as_guest
            old = guest and absent.pop((target.outside.name, guest.container.compose or ""), None)
            if old and target.name not in self._known:
                self._known[target.name] = known = self._known.pop(old)
                self.snapshots[target.name] = known.snapshot or Snapshot()
                self.retired.append(old)

    def _account_for_absent(self, selection: Selection) -> None:
        """Sort the known targets that have no result: outside the selection, hidden by their host, or gone."""
        surveyed = {result.target.name: result for result in self.drift.results}
        for name in sorted(name for name in self._known if name not in surveyed and name not in self._listed):
            try:
                target = self._inventory.find(name)
            except InputError:
                self.retired.append(name)
                continue
            around = self._inventory.find(name.rpartition("/")[0])
            if target.guest and target.asked_for(target.guest.runtime) == ():
                self.retired.append(name)
            elif selection.selects(target) and (selection.looks_for_guests if target.guest else selection.looks_inside)(
                around
            ):
                section = GUESTS_SECTION if target.guest else "containers"
                if not (reason := _why_unlisted(surveyed.get(around.name), section)):
                    self.retired.append(name)
                    self._note(Change(target=name, key=_CONTAINER, before=PRESENT, after=None))
                elif self._known[name].snapshot:
                    surveyed[name] = TargetResult(target, reason=f"its {'host' if target.guest else 'node'}: {reason}")
                    self.drift.results.append(surveyed[name])

    def _compare(self, result: TargetResult) -> None:
        name = result.target.name
        known = self._known.get(name)
        last = known.sighting if known else Sighting(status=result.status)
        if is_new_container := not known and self._is_new_container(result.target):
            self._note(Change(target=name, key=_CONTAINER, before=None, after=PRESENT))
        sighting = last.model_copy(update={"status": result.status, "missing": self._track_sight(result, last)})
        self.sightings[name] = sighting
        if not result.facts:
            return

        old, seen = known.snapshot if known else None, Snapshot.of(result)
        new = old.updated(seen) if old else seen
        if new != old:
            self.snapshots[name] = new
        fresh = [mark for mark in result.facts.runs or () if last.runs.get(mark.id) != mark.state]
        acceptances = acceptance_states(result, last.acceptances)
        if old:
            changes = [*_changes(name, old, new, fresh), *_expiries(name, old, new, last.acceptances, acceptances)]
        else:
            self.drift.first_seen.append(name)
            # Errors are news on a target that turned up by itself, and not on one that was added to the inventory.
            changes = _errors(name, new) if known or is_new_container else []
        for change in changes:
            self._note(
                change, is_accepted=acceptances.get(change.key) == ACCEPTED and not _is_changed_error(change, old)
            )

        # A run whose work is out of sight tonight keeps its claim for the night that shows it.
        settled = {mark.id: mark.state for mark in fresh if not any(key.startswith(seen.blind) for key in mark.changed)}
        self.sightings[name] = sighting.model_copy(
            update={"seen": self.drift.time, "runs": last.runs | settled, "acceptances": acceptances}
        )

    def _track_sight(self, result: TargetResult, last: Sighting) -> dict[str, datetime | None]:
        name, facts = result.target.name, result.facts
        if not facts and not result.reason and not last.seen:
            return {}  # a container that has never run is not missed
        sections = list(dict.fromkeys(gap.section for gap in facts.gaps)) if facts else [_EVERYTHING]
        # A custom probe that was not asked for tonight has neither returned nor gone.
        custom = {probe: f"{PROBE}{probe}" for probe in facts.custom} if facts else {}
        unasked = {k: v for k, v in last.missing.items() if k.startswith(PROBE) and k not in custom.values()}
        missing = {key: last.missing.get(key, last.seen) for key in (custom.get(each, each) for each in sections)}
        if facts and last.missing.keys() - unasked.keys() and (_EVERYTHING in last.missing or not missing):
            self.drift.returned.append(name)
        if missing:
            times = [time for time in missing.values() if time]
            self.drift.unseen.append(
                Unseen(
                    target=name,
                    since=min(times) if len(times) == len(missing) else None,
                    sections=tuple(sections) if facts else (),
                    reason=result.reason or "stopped",
                    new=not missing.keys() <= last.missing.keys(),
                )
            )
        return unasked | missing if facts else last.missing | missing

    def _is_new_container(self, target: Target) -> bool:
        """Tell whether a container has appeared on a machine that has listed its containers before.

        A container that was added to the inventory is not new in this sense.
        """
        node = self._known.get(target.name.rpartition("/")[0] or target.name)
        section = GUESTS_SECTION if target.guest else "containers"
        has_listed = node is not None and node.sighting.missing.get(section, node.sighting.seen) is not None
        if target.guest and node and not (node.snapshot and node.snapshot.edition > 1):
            return False  # the first edition knew no guests
        return has_listed and target.name not in self._listed

    def _note(self, change: Change, *, is_accepted: bool = False) -> None:
        if not any(fnmatchcase(change.key, pattern) for pattern in self._ignored):
            (self.drift.accepted_changes if is_accepted else self.drift.changes).append(change)


def _changes(name: str, old: Snapshot, new: Snapshot, runs: Sequence[RunMark]) -> Iterator[Change]:
    for key, before, after in differences(old, new):
        now = OUT_OF_VIEW if after is None and _is_out_of_view(key, old, new) else after
        yield Change(target=name, key=shown_key(key, new, old), before=before, after=now, run=_label(runs, key, after))


def _is_out_of_view(key: str, old: Snapshot, new: Snapshot) -> bool:
    """Tell whether a finding may only seem gone: its workload has left, or a new fault there can hide it."""
    workloads, rule = set(old.seen_in.get(key, ())), RULES.get(finding_code(key) or "")
    newcomers = (
        RULES.get(finding_code(other) or "")
        for other, theirs in new.seen_in.items()
        if other not in old.values and workloads.intersection(theirs)
    )
    return not all(map(new.still_sees, workloads)) or any(rule and each and each.can_hide(rule) for each in newcomers)


def _is_changed_error(change: Change, old: Snapshot | None) -> bool:
    """Tell whether a finding that the target already had has become an error, or another error than it was."""
    codes = map(finding_code, old.values if old else ())
    return is_error(change.key, change.after or "") and finding_code(change.key) in codes


def _expiries(
    name: str, old: Snapshot, new: Snapshot, before: Mapping[str, str], now: Mapping[str, str]
) -> Iterator[Change]:
    """Yield a change for each acceptance that has ended, unless its finding is new and so is news by itself."""
    for key, state in ended(before, now).items():
        if key in old.values or key not in new.values:
            yield Change(target=name, key=acceptance_key(key), before=ACCEPTED, after=state)


def _errors(name: str, snapshot: Snapshot) -> list[Change]:
    errors = ((key, value) for key, value in snapshot.values.items() if is_error(key, value))
    return [Change(target=name, key=key, before=None, after=value) for key, value in errors]


def _why_unlisted(node: TargetResult | None, section: str) -> str | None:
    if node is None or node.facts is None:
        return node.reason or "it is stopped" if node else None
    return next((gap.reason for gap in node.facts.gaps if gap.section == section), None)


def _label(marks: Sequence[RunMark], key: str, after: str | None) -> RunLabel | None:
    mark = next((mark for mark in reversed(marks) if (key, after) in upgraded(mark.changed).items()), None)
    return RunLabel(id=mark.id, who=mark.who, state=mark.state) if mark else None
