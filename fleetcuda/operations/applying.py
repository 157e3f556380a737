"""Turns a plan into a run, and carries it out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.files import write_atomically
from fleetcuda.history.location import making, state_folder
from fleetcuda.history.policy import Policy
from fleetcuda.inventory import Inventory, Selection, Target
from fleetcuda.prober import Prober
from fleetcuda.remedy.executor import Executor, RunOptions
from fleetcuda.remedy.journal import Journal, journal_key
from fleetcuda.remedy.outcomes import Observer, Outcome, SkipError
from fleetcuda.remedy.plan import VERSION, Destination, Plan, Step, TargetPlan, load_plan
from fleetcuda.remedy.record import Share, new_run_id, operator
from fleetcuda.remedy.request import Request
from fleetcuda.remedy.rollout import Pace, Rollout, Work
from fleetcuda.remedy.runs import on_each
from fleetcuda.remote import Fleet, Settings, UnreachableError, shell
from fleetcuda.text import listing, printable


@dataclass(frozen=True)
class RolloutTask:
    """What one rollout is to do. `plans` has each target's part of the run, by name.

    `shares` go to their targets' journals first, so that any controller can finish the run.
    """

    inventory: Inventory
    run: str
    targets: Sequence[Target]
    work: Work
    plans: Mapping[str, TargetPlan]
    shares: Mapping[str, Share] = field(default_factory=dict)
    overwrite: bool = False
    plan: Plan | None = None

    def settings(self, given: Settings) -> Settings:
        """Connect as the plan was made, unless told otherwise."""
        if self.plan is None:
            return given
        sudo = self.plan.sudo if given.sudo is None else given.sudo
        return replace(given, transport=given.transport or self.plan.transport, sudo=sudo)


@dataclass(frozen=True)
class Applied:
    """`run` is the name that `resume` and `rollback` take, or None where the plan was empty."""

    run: str | None
    outcomes: Sequence[Outcome]
    #: Whether it was interrupted, or had too many failures.
    has_stopped: bool = False

    @property
    def is_verified(self) -> bool:
        """Whether every target of the plan ended as planned."""
        return all(each.is_verified for each in self.outcomes)

    def followed_by(self, later: "Applied") -> "Applied":
        outcomes = {each.name: each for each in (*self.outcomes, *later.outcomes)}
        return replace(later, outcomes=tuple(outcomes.values()))


def permit(plans: Iterable[TargetPlan], *, allow_irreversible: bool, restart_services: bool) -> None:
    """Raises InputError for steps that need an option of their own."""
    steps = [step for plan in plans for step in plan.steps]
    if not allow_irreversible:
        _refuse_irreversible(steps)
    if not restart_services and any(step.do.restarts for step in steps):
        raise InputError("this restarts services, which needs --restart-services")


def permit_playbook(request: Request, *, allow_irreversible: bool) -> None:
    """Refuse before any host is examined what `permit` would refuse on all of them. Raises InputError."""
    if request.playbook and request.is_spelled_out and not allow_irreversible:
        _refuse_irreversible(request.playbook.sample_steps(request.params))


def _refuse_irreversible(steps: Iterable[Step]) -> None:
    if names := [f'"{step.name}"' for step in steps if step.do.is_irreversible and not step.do.is_of_the_driver]:
        raise InputError(f"{listing(names, 3)} cannot be undone, which needs --allow-irreversible")


def narrowed(inventory: Inventory, plan: Plan, limit: Sequence[str]) -> Plan:
    """Return the part of a saved plan that `limit` selects. Raises InputError, also if a name leads elsewhere."""
    selection, targets = Selection(limit), {each.name: inventory.find(each.name) for each in plan.targets}
    if limit:
        selection.check(list(targets.values()))
    shares = tuple(each for each in plan.targets if selection.selects(targets[each.name]))
    if absent := {name for each in shares for name in each.together_with} - {each.name for each in shares}:
        raise InputError(
            printable(f"the selected targets move together with {hostsets.fold(absent)}; select those too")
        )
    plan = plan.model_copy(update={"targets": shares})
    _targets_of(inventory, plan)
    return plan


def examined_by(inventory: Inventory, plan: Plan, limit: Sequence[str]) -> list[str]:
    """Name the selected targets that the plan looked at, with or without steps. Raises InputError."""
    try:
        names = hostsets.expand(plan.examined)
    except ValueError as error:
        raise InputError(printable(f"the plan's `examined` cannot be read: {error}")) from None
    return [name for name in names if Selection(limit).selects(inventory.find(name))]


def _targets_of(inventory: Inventory, plan: Plan) -> list[Target]:
    """Raises InputError where a name no longer leads to the machine that was examined."""
    targets = [inventory.find(each.name) for each in plan.targets]
    for host in (target.host for target in targets):
        if (then := plan.hosts.get(host.name)) and then != (now := Destination.of(host)):
            moved = f"the plan examined {host.name} as {then}, but {inventory.path} now makes it {now}"
            raise InputError(printable(f"{moved}. Plan again, or apply with the same inventory and working folder"))
    return targets


def new_run(inventory: Inventory, plan: Plan, state_dir: Path | None) -> RolloutTask:
    """Name the run, and keep a copy of its plan. Raises InputError."""
    targets = _targets_of(inventory, plan)
    run, time = new_run_id()
    members = hostsets.fold(each.name for each in plan.targets)
    plans = {each.name: each for each in plan.targets}
    shares = {
        name: Share(version=VERSION, id=run, who=operator(), time=time, members=members, plan=each)
        for name, each in plans.items()
    }
    _keep(plan, run, kept_plans(inventory, state_dir))
    return RolloutTask(inventory, run, targets, Executor.finish, plans, shares, plan=plan)


def next_round(task: RolloutTask, later: Plan, state_dir: Path | None) -> RolloutTask:
    """Add a further plan for some of a run's targets to the same run, so that one rollback undoes it all."""
    whole = task.plan.followed_by(later) if task.plan else later
    plans = {each.name: each for each in whole.targets}
    shares = {name: share.model_copy(update={"plan": plans[name]}) for name, share in task.shares.items()}
    _keep(whole, task.run, kept_plans(task.inventory, state_dir))
    return replace(task, targets=_targets_of(task.inventory, later), plans=plans, shares=shares, plan=whole)


def _keep(plan: Plan, run: str, folder: Path) -> None:
    with making(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(folder / f"{run}.toml", plan.as_toml())


def run_options(
    task: RolloutTask,
    prober: Prober,
    observer: Observer,
    *,
    force: bool,
    restart_services: bool,
    break_lock: bool = False,
    reboot: bool = False,
) -> RunOptions:
    """Raises InputError."""
    return RunOptions(
        run=task.run,
        inventory=task.inventory,
        policy=Policy(task.inventory),
        prober=prober,
        observer=observer,
        force=force,
        break_lock=break_lock,
        reboot=reboot,
        overwrite=task.overwrite,
        restart_services=restart_services,
    )


async def carry_out(
    task: RolloutTask,
    options: RunOptions,
    pace: Pace,
    settings: Settings,
    attend: Callable[[Fleet, Rollout], AbstractContextManager[None]] = lambda *_: nullcontext(),
) -> Applied:
    """`attend` surrounds the rollout, once no passphrase is left to ask for. It may show it, and stop it."""

    async def announce(journal: Journal) -> None:
        target = journal.target
        if not target.is_host:
            node = Journal(journal.node, task.inventory.find(target.host.name), task.run)
            await node.must(shell.call("note_guest", journal_key(target)), "cannot write its node's journal")
        if target.name in task.shares:
            await journal.save(task.shares[target.name])

    async with Fleet(task.settings(settings)) as fleet:
        await fleet.prepare([target.host for target in task.targets])
        with attend(fleet, rollout := Rollout(fleet, options, pace, task.work, task.plans)):
            is_forward = task.work is Executor.finish
            to_tell = [each for each in task.targets if is_forward and (not each.is_host or each.name in task.shares)]
            for name, error in (await on_each(fleet, to_tell, task.run, announce)).items():
                cause = SkipError(str(error)) if isinstance(error, UnreachableError) else error
                rollout.record(replace(Outcome.of(name, cause), way_on="again" if name in task.shares else ""))
            return Applied(task.run, tuple(await rollout.run(task.targets)), rollout.has_stopped)


def kept_plans(inventory: Inventory, state_dir: Path | None) -> Path:
    """Return the folder with the controller's copies of whole plans, for targets that never got their share."""
    return state_folder(inventory, state_dir) / "runs"


def kept_plan_of(inventory: Inventory, state_dir: Path | None, run: str | None, selection: Selection) -> Plan | None:
    """Return this controller's copy of the named run's plan, or of the latest with a target in the selection."""
    paths = [path for path in kept_plans(inventory, state_dir).glob("*.toml") if run in (None, path.stem)]
    for path in sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True):
        with suppress(InputError):
            plan = load_plan(path)
            if any(selection.selects(inventory.find(each.name)) for each in plan.targets):
                return plan
    return None
