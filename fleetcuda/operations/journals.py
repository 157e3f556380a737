"""Reads the journals of a fleet while it is surveyed, and tells which run a command is about."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.inventory import Host, Inventory, Target
from fleetcuda.remedy.draining import drained_by
from fleetcuda.remedy.journal import Record
from fleetcuda.remedy.plan import load_plan
from fleetcuda.remedy.runs import Run, gather_runs, pick_run
from fleetcuda.remedy.site import LostError, Site
from fleetcuda.remote import Node
from fleetcuda.results import TargetResult


@dataclass
class Journals:
    runs: list[Run] = field(default_factory=list)
    answered: dict[str, Target] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    stopped: set[str] = field(default_factory=set)
    drained_by: dict[Host, str] = field(default_factory=dict)

    def choose(self, wanted: str | None, kept_plans: Path) -> Run | None:
        """The named run, or the latest unless a later one could hide on a target that was not read.

        Raises InputError.
        """
        chosen = pick_run(self.runs, wanted)
        if wanted or chosen is None:
            return chosen
        seen, ours = {run.id for run in self.runs}, sorted(kept_plans.glob("*.toml"))
        out_of_sight = {name.partition("/")[0] for name in self.unread} | self.stopped
        for path in (each for each in ours if each.stem >= chosen.id[:15] and each.stem not in seen):
            names = {target.name for target in load_plan(path).targets}
            if hidden := {name for name in names if out_of_sight & {name, name.partition("/")[0]}}:
                raise InputError(f"the latest run, {path.stem}, is on {hostsets.fold(hidden)}, which cannot be read")
        strangers = self.unread.keys() - self.missed(chosen).keys()
        if strangers and chosen.id not in {path.stem for path in ours}:
            raise InputError(
                f"{hostsets.fold(strangers)} cannot be read, and may hold a later run than {chosen.id}; name the run"
            )
        return chosen

    def missed(self, run: Run) -> dict[str, str]:
        """The targets whose journals matter to the run and were not read, and why."""
        members = run.members
        hosts = {name.partition("/")[0] for name in members}
        stopped = dict.fromkeys(self.stopped & members, "the container is stopped")
        return stopped | {name: why for name, why in self.unread.items() if name in members | hosts}

    def holds_drain(self, run: Run, target: Target) -> bool:
        return self.drained_by.get(target.host) == run.id


class JournalReader:
    """Give a survey `read` to follow each probe with, and then hand its results to `conclude`."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._journals = Journals()
        self._records: dict[str, list[Record]] = {}

    async def read(self, node: Node, result: TargetResult) -> TargetResult:
        target = result.target
        try:
            records = await Site(node, target).records()
            if target.hooks.drain:
                host = Site(node, self._inventory.find(target.host.name))
                self._journals.drained_by[target.host] = await drained_by(host)
        except LostError as error:
            return TargetResult(target, reason=str(error))
        self._records[target.name] = [each for each in records if isinstance(each, Record)]
        if unreadable := [each for each in records if isinstance(each, str)]:
            self._journals.unread[target.name] = f"run {unreadable[-1]} is damaged, or from a newer fleetcuda"
        return result

    def conclude(self, results: Sequence[TargetResult]) -> Journals:
        journals = self._journals
        for result in results:
            if result.target.name in self._records:
                journals.answered[result.target.name] = result.target
            if result.reason:
                journals.unread[result.target.name] = result.reason
            elif result.facts is None:
                journals.stopped.add(result.target.name)
        found = ((target, each) for name, target in journals.answered.items() for each in self._records[name])
        journals.runs = gather_runs(found)
        return journals
