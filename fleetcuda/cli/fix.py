from dataclasses import replace

from fleetcuda.cli.options import ConnectOptions, InventoryPath, Limit, with_connect_options
from fleetcuda.cli.plan_options import PlanOptions, draft_fleet, leftovers_json, with_plan_options
from fleetcuda.cli.rollout import RolloutOptions, agrees, with_rollout_options
from fleetcuda.cli.run_ending import FailOnLevel, RunEnding
from fleetcuda.cli.starting import start_run
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.operations.applying import next_round, permit_playbook
from fleetcuda.operations.fleet_plan import worth_another_round
from fleetcuda.report.plan import plan_summary, print_leftovers, print_plans

# Each round uncovers faults of a later stage, and there are only so many stages.
_MOST_ROUNDS = 6


@with_connect_options
@with_rollout_options
@with_plan_options
def fix(
    connect: ConnectOptions,
    options: RolloutOptions,
    what: PlanOptions,
    inventory: InventoryPath,
    limit: Limit = None,
    fail_on: FailOnLevel = None,
) -> None:
    """Plan, confirm and apply: host by host, verifying each step and undoing what fails.

    Exits with 1 if something failed, and otherwise with 3 if a target was skipped or left out.
    """
    fleet, request = load_inventory(inventory), what.request(restart_services=options.restart_services)
    console = options.console()
    permit_playbook(request, allow_irreversible=options.allow_irreversible)
    planned = draft_fleet(fleet, what.selection(limit), request, connect)
    print_plans(console, planned.plan.targets)
    print_leftovers(console, planned.drafts)
    task, applied = start_run(fleet, planned.plan, options, connect)

    later = planned
    for number in range(2, _MOST_ROUNDS + 1):
        names = [
            *worth_another_round(applied.outcomes, request),
            *later.containers_under_changed_drivers(applied.outcomes),
        ]
        if not task or applied.has_stopped or not names:
            break
        later = draft_fleet(fleet, Selection.exactly(*names), request, connect)
        planned = planned.with_drafts_of(later)
        if not later.plan.targets:
            break
        console.print(f"\nRound {number}, for the faults that have come to light:\n")
        print_plans(console, later.plan.targets)
        console.print(f"{plan_summary(later.plan.targets)}.")
        if not agrees("Apply this round too?", yes=options.yes):
            break
        task = next_round(task, later.plan, options.state_dir)
        failures = sum(each.is_failure for each in applied.outcomes)
        applied = applied.followed_by(
            replace(options, max_failures=options.max_failures - failures).roll_out(task, connect)
        )

    planned = planned.seen_again(applied.outcomes)
    ending = RunEnding(fleet, options, connect, fail_on, fix_options=request.as_options, drafts=planned.drafts)
    raise ending.conclude(applied, some_left_out=bool(planned.left_out), **leftovers_json(planned))
