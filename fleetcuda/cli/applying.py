"""Starts a run from a plan, for `fix` and `apply`."""

from pathlib import Path

from fleetcuda import hostsets
from fleetcuda.cli.options import Reach
from fleetcuda.cli.rolling import Job, Rolling, confirm, roll_out
from fleetcuda.errors import InputError
from fleetcuda.files import write_atomically
from fleetcuda.history.location import state_folder
from fleetcuda.inventory import Inventory
from fleetcuda.remedy.executor import Executor
from fleetcuda.remedy.journal import Assignment, new_run_id, operator
from fleetcuda.remedy.outcomes import Outcome
from fleetcuda.remedy.plan import Plan
from fleetcuda.report.plan import plan_summary


def start_run(inventory: Inventory, plan: Plan, rolling: Rolling, reach: Reach) -> tuple[str | None, list[Outcome]]:
    """Raises InputError before anything is changed."""
    rolling.console().print(f"{plan_summary(plan.targets)}.")
    if not plan.targets:
        return None, []
    targets = [inventory.find(each.name) for each in plan.targets]
    rolling.permit(step for each in plan.targets for step in each.steps)
    confirm("Apply this plan?", yes=rolling.yes)

    run, time = new_run_id()
    members = hostsets.fold(each.name for each in plan.targets)
    shares = {
        each.name: Assignment(version=1, id=run, who=operator(), time=time, members=members, plan=each)
        for each in plan.targets
    }
    _keep_copy(plan, kept_plans(inventory, rolling.state_dir) / f"{run}.toml")
    return run, roll_out(Job(inventory, run, targets, Executor.finish, shares), rolling, reach)


def kept_plans(inventory: Inventory, state_dir: Path | None) -> Path:
    """The controller's copies of whole plans: for the record, and for targets that never got their share."""
    return state_folder(inventory, state_dir) / "runs"


def _keep_copy(plan: Plan, path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path.parent}: {error.strerror}; --state-dir names another place for state") from None
    write_atomically(path, plan.as_toml())
