"""Starts a run from a plan, for `fix` and `apply`."""

from fleetcuda.cli.options import Reach
from fleetcuda.cli.rolling import Rolling, confirm, roll_out
from fleetcuda.inventory import Inventory
from fleetcuda.operations.applying import new_job
from fleetcuda.remedy.outcomes import Outcome
from fleetcuda.remedy.plan import Plan
from fleetcuda.report.plan import plan_summary


def start_run(inventory: Inventory, plan: Plan, rolling: Rolling, reach: Reach) -> tuple[str | None, list[Outcome]]:
    """Raises InputError before anything is changed."""
    rolling.console().print(f"{plan_summary(plan.targets)}.")
    if not plan.targets:
        return None, []
    rolling.permit(plan.targets)
    confirm("Apply this plan?", yes=rolling.yes)
    job = new_job(inventory, plan, rolling.state_dir)
    return job.run, roll_out(job, rolling, reach)
