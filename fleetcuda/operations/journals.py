"""Reads the journals of a fleet, and tells which run a command is about."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.facts import Facts
from fleetcuda.inventory import Host, Inventory, Selection, Target
from fleetcuda.remedy.draining import drained_by
from fleetcuda.remedy.journal import Journal, journal_key
from fleetcuda.remedy.plan import Destination, Plan, load_plan
from fleetcuda.remedy.record import Record, parse_records, seconds
from fleetcuda.remedy.runs import Run, gather_runs, on_each, pick_run
from fleetcuda.remote import Fleet, Node
from fleetcuda.remote.node import NO_SUCH_GUEST
from fleetcuda.remote.target_shell import LostError
from fleetcuda.remote.transport import CONTAINER_STOPPED
from fleetcuda.results import TargetResult
from fleetcuda.text import printable


@dataclass(frozen=True)
class HiddenJournal:
    """A journal that we know of and cannot read. `changed` is when it was last in use, by its host's clock."""

    target: Target
    changed: float
    #: The option under which it could be read, or the run that a stopped container's node last saw go to it.
    option: str = ""
    run: str = ""

    def may_be_later_than(self, run: Run | None) -> bool:
        return run is None or (self.run != run.id and self.changed > run.last_change_on(self.target.host))


@dataclass
class Journals:
    """The runs in a fleet's journals, and the targets whose journals could not be read."""

    runs: list[Run] = field(default_factory=list)
    answered: dict[str, Target] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    stopped: set[str] = field(default_factory=set)
    hidden: list[HiddenJournal] = field(default_factory=list)
    drained_by: dict[Host, str] = field(default_factory=dict)

    def choose(self, wanted: str | None, kept_plans: Path) -> Run | None:
        """Return the named run, or else the latest. Raises InputError if a later one could be out of sight."""
        try:
            chosen = pick_run(self.runs, wanted)
        except InputError as error:
            raise InputError("\n".join([str(error), *self._describe(self.hidden)])) from None
        if not wanted and (doubts := self._why_not_the_latest(chosen, kept_plans)):
            way_round = [f"To take {chosen.id} all the same, name it."] if chosen else []
            raise InputError("\n".join([*doubts, *way_round]))
        return chosen

    def missed(self, run: Run) -> dict[str, str]:
        """Return the targets whose journals matter to the run and were not read, each with the reason."""
        members = run.members
        hosts = {name.partition("/")[0] for name in members}
        stopped = dict.fromkeys(self.stopped & members, CONTAINER_STOPPED)
        return stopped | {name: why for name, why in self.unread.items() if name in members | hosts}

    def holds_drain(self, run: Run, target: Target) -> bool:
        return self.drained_by.get(target.host) == run.id

    def _why_not_the_latest(self, chosen: Run | None, kept_plans: Path) -> list[str]:
        if later := [each for each in self.hidden if each.may_be_later_than(chosen)]:
            return self._describe(later)
        seen = {run.id for run in self.runs}
        for path in sorted(kept_plans.glob("*.toml"), reverse=True):
            is_later = path.stem not in seen and (chosen is None or path.stem >= chosen.id[:15])
            if is_later and (hidden := self._out_of_sight(load_plan(path))):
                return [
                    f"the latest run, {path.stem}, is on {hostsets.fold(hidden)}, which cannot be read as it was then."
                ]
        if chosen is None:
            only_stopped = self.stopped and not self.answered
            return [f"{hostsets.fold(self.stopped)} cannot be read: {CONTAINER_STOPPED}."] if only_stopped else []
        strangers = self.unread.keys() - self.missed(chosen).keys()
        # A host that was down already when the run was planned, and still is, would otherwise block every rollback.
        if strangers and (ours := kept_plans / f"{chosen.id}.toml").is_file():
            with suppress(ValueError):
                strangers -= set(hostsets.expand(load_plan(ours).unreachable))
        return [f"{hostsets.fold(strangers)} cannot be read, and may hold a later run."] if strangers else []

    def _out_of_sight(self, plan: Plan) -> set[str]:
        """Name the plan's targets that were not read, or that the inventory now reaches as another user or address."""
        moved = {
            name
            for name, target in self.answered.items()
            if plan.hosts.get(target.host.name) not in (None, Destination.of(target.host))
        }
        hidden = {name.partition("/")[0] for name in self.unread} | self.stopped | moved
        return {each.name for each in plan.targets if hidden & {each.name, each.name.partition("/")[0]}}

    @staticmethod
    def _describe(hidden: Sequence[HiddenJournal]) -> list[str]:
        names: dict[str, list[str]] = {}
        for each in hidden:
            advice = (
                f"may hold a later run, in the journal that {each.option} reads. Add {each.option}."
                if each.option
                else f"is stopped, and holds run {each.run}. Start it first."
            )
            names.setdefault(advice, []).append(each.target.name)
        return [printable(f"{hostsets.fold(targets)} {advice}") for advice, targets in names.items()]


class JournalReader:
    """Collects journals. Have a survey call `read` after each probe, and then hand its results to `conclude`."""

    def __init__(self, inventory: Inventory, selection: Selection) -> None:
        self._selection = selection
        self._guests: dict[str, TargetResult] = {}
        self._inventory = inventory
        self._journals = Journals()
        self._records: dict[str, list[Record]] = {}

    async def read(self, node: Node, result: TargetResult) -> TargetResult:
        target = result.target
        try:
            section = await Journal(node, target).ask('print_other_journal; print_guests; print_runs "$STATE"/runs/*')
            if target.is_drained_for_fixes:
                host = Journal(node, self._inventory.find(target.host.name))
                self._journals.drained_by[target.host] = await drained_by(host)
        except LostError as error:
            return TargetResult(target, reason=str(error))
        records, others = list(parse_records(section)), section.pairs("other_journal")
        self._records[target.name] = [each for each in records if isinstance(each, Record)]
        self._journals.hidden += [HiddenJournal(target, seconds(time), option) for option, time in others.items()]
        if unreadable := [each for each in records if isinstance(each, str)]:
            self._journals.unread[target.name] = f"run {unreadable[-1]} is damaged, or from a newer fleetcuda"
        for key, _, _ in section.records("guest", fields=3):
            await self._read_guest(node, f"{target.host.name}/{key.replace('+', '/')}")
        return result

    async def _read_guest(self, node: Node, name: str) -> None:
        """Read the journal of a guest that a run went to, even if nobody names it now. One that is gone has none."""
        with suppress(InputError):
            if (target := self._inventory.find(name)).guest and self._selection.selects(target):
                result = await self.read(node, TargetResult(target, Facts()))
                if result.reason != NO_SUCH_GUEST:
                    self._guests[name] = TargetResult(target) if result.reason == CONTAINER_STOPPED else result

    async def conclude(self, results: Sequence[TargetResult], fleet: Fleet) -> Journals:
        journals, results = self._journals, [*results, *self._guests.values()]
        for result in results:
            if result.target.name in self._records:
                journals.answered[result.target.name] = result.target
            if result.reason:
                journals.unread[result.target.name] = result.reason
            elif result.facts is None:
                journals.stopped.add(result.target.name)
        found = ((target, each) for name, target in journals.answered.items() for each in self._records[name])
        journals.runs = gather_runs(found)
        await self._ask_nodes_about([each.target for each in results if each.target.name in journals.stopped], fleet)
        return journals

    async def _ask_nodes_about(self, stopped: Sequence[Target], fleet: Fleet) -> None:
        async def ask(node: Journal) -> None:
            for guest, run, time in (await node.ask("print_guests")).records("guest", fields=3):
                for target in stopped:
                    if (target.host, journal_key(target)) == (node.target.host, guest):
                        self._journals.hidden.append(HiddenJournal(target, seconds(time), run=run))

        nodes = [self._inventory.find(name) for name in dict.fromkeys(each.host.name for each in stopped)]
        for name, error in (await on_each(fleet, nodes, "", ask)).items():
            self._journals.unread.setdefault(name, str(error))
