"""What is left of past runs: to finish, to undo, or to prune."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fleetcuda.inventory import Inventory, Target
from fleetcuda.operations.applying import RolloutTask
from fleetcuda.operations.journals import Journals
from fleetcuda.remedy.executor import Executor
from fleetcuda.remedy.plan import TargetPlan, load_plan
from fleetcuda.remedy.record import UNFINISHED, Share, State
from fleetcuda.remedy.runs import Run, pick_run


@dataclass(frozen=True)
class Remainder:
    """What is left to do of a run. `missed` says why a target cannot be finished from here."""

    task: RolloutTask
    plans: list[TargetPlan]
    missed: dict[str, str]


def to_finish(inventory: Inventory, journals: Journals, run: Run, kept_plans: Path) -> Remainder:
    """Work out what `resume` has to do for a run. Raises InputError."""
    unfinished = [each.plan for each in run.records.values() if each.state not in (State.DONE, State.ROLLED_BACK)]
    rolled_back = any(record.state is State.ROLLED_BACK for record in run.records.values())
    shares, missed = ({}, {}) if rolled_back else _undelivered(journals, run, kept_plans)
    to_do = [*unfinished, *(share.plan for share in shares.values())]
    plans = _plans_of(run) | {name: share.plan for name, share in shares.items()}
    targets = [each for each in _to_visit(journals, run, to_do) if each.name in plans]
    task = RolloutTask(inventory, run.id, targets, Executor.finish, plans, shares)
    return Remainder(task, to_do, missed | journals.missed(run))


def to_undo(inventory: Inventory, journals: Journals, run: Run, *, overwrite: bool) -> RolloutTask:
    """Work out what `rollback` has to do for a run."""
    to_do = [record.plan for record in run.records.values() if record.state is not State.ROLLED_BACK]
    targets = [each for each in _to_visit(journals, run, to_do) if each in run.records]
    return RolloutTask(inventory, run.id, targets, Executor.roll_back, _plans_of(run), overwrite=overwrite)


def _to_visit(journals: Journals, run: Run, to_do: Sequence[TargetPlan]) -> list[Target]:
    """List the targets with work left, those that move with them, and those whose host the run still has drained."""
    names = {name for plan in to_do for name in (plan.name, *plan.together_with)}
    return [target for name, target in journals.answered.items() if name in names or journals.holds_drain(run, target)]


def _plans_of(run: Run) -> dict[str, TargetPlan]:
    return {target.name: record.plan for target, record in run.records.items()}


def to_prune(runs: Sequence[Run], wanted: str | None, older_than: timedelta) -> list[Run]:
    """Return the named run, or the finished part of each old one, where it has backups. Raises InputError."""
    named = pick_run(runs, wanted) if wanted else None
    doomed = []
    for run in [named] if named else [each for each in runs if each.time <= datetime.now(UTC) - older_than]:
        records = {
            target: record
            for target, record in run.records.items()
            if not record.pruned and (named or record.state not in UNFINISHED)
        }
        if records:
            doomed.append(Run(run.first, records))
    return doomed


def _undelivered(journals: Journals, run: Run, kept_plans: Path) -> tuple[dict[str, Share], dict[str, str]]:
    """Find the members that never got their share. Return the shares that this controller has, and the rest."""
    names = (run.members & journals.answered.keys()) - {target.name for target in run.records} - journals.unread.keys()
    copy = kept_plans / f"{run.id}.toml"
    plans = load_plan(copy).targets if names and copy.is_file() else ()
    shares = {plan.name: run.first.model_copy(update={"plan": plan}) for plan in plans if plan.name in names}
    return shares, dict.fromkeys(names - shares.keys(), "it never got its share of the plan; run fix for it")
