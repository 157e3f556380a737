"""Starts a run from a plan, for `fix` and `apply`."""

from fleetcuda.cli.options import ConnectOptions
from fleetcuda.cli.rollout import RolloutOptions, confirm
from fleetcuda.inventory import Inventory
from fleetcuda.operations.applying import Applied, RolloutTask, new_run
from fleetcuda.remedy.plan import Plan
from fleetcuda.report.plan import plan_summary


def start_run(
    inventory: Inventory, plan: Plan, options: RolloutOptions, connect: ConnectOptions
) -> tuple[RolloutTask | None, Applied]:
    """Raises InputError before anything is changed."""
    options.console().print(f"{plan_summary(plan.targets)}.")
    if not plan.targets:
        return None, Applied(None, ())
    options.permit(plan.targets)
    if any(step.do.is_of_the_driver for target in plan.targets for step in target.steps):
        options.console().print("This changes the driver. fleetcuda has never done that on real GPU hardware.")
    confirm("Apply this plan?", yes=options.yes)
    task = new_run(inventory, plan, options.state_dir)
    return task, options.roll_out(task, connect)
