from fleetcuda.cli.applying import start_run
from fleetcuda.cli.options import InventoryPath, Limit, Reach, with_reach
from fleetcuda.cli.planning import Wish, draft_fleet, leftovers_json, with_wish
from fleetcuda.cli.rolling import Rolling, with_rolling
from fleetcuda.inventory import load_inventory
from fleetcuda.report.plan import print_leftovers, print_plans


@with_reach
@with_rolling
@with_wish
def fix(reach: Reach, rolling: Rolling, wish: Wish, inventory: InventoryPath, limit: Limit = None) -> None:
    """Plan, confirm and apply: host by host, verifying each step and undoing what fails.

    Exits with 1 if something failed, and otherwise with 3 if a target was skipped or left out.
    """
    fleet, request = load_inventory(inventory), wish.request(restart_services=rolling.restart_services)
    planned = draft_fleet(fleet, limit or (), request, reach)
    print_plans(rolling.console(), planned.plan.targets)
    print_leftovers(rolling.console(), planned.drafts)
    run, outcomes = start_run(fleet, planned.plan, rolling, reach)
    raise rolling.conclude(run, outcomes, some_left_out=bool(planned.left_out), **leftovers_json(planned))
