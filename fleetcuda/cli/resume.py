from fleetcuda.cli.journals import Journals, RunId, print_missed, read_journals
from fleetcuda.cli.options import InventoryPath, Limit, Reach, with_reach
from fleetcuda.cli.rolling import Rolling, confirm, roll_out, with_rolling
from fleetcuda.history.baseline import load_baseline
from fleetcuda.inventory import Inventory, load_inventory
from fleetcuda.operations.applying import Job, kept_plans
from fleetcuda.remedy.executor import Executor
from fleetcuda.remedy.journal import Assignment, State
from fleetcuda.remedy.plan import load_plan
from fleetcuda.remedy.runs import Run
from fleetcuda.report.plan import print_plans
from fleetcuda.report.runs import print_run


@with_reach
@with_rolling
def resume(reach: Reach, rolling: Rolling, inventory: InventoryPath, run: RunId = None, limit: Limit = None) -> None:
    """Finish a run that was cut off or stopped, from any controller. Targets that failed are tried again."""
    fleet, console = load_inventory(inventory), rolling.console()
    load_baseline(fleet)  # refuses a bad one before anything changes
    journals = read_journals(fleet, limit or (), reach)
    chosen = journals.choose(run, kept_plans(fleet, rolling.state_dir))
    if chosen is None:
        console.print("No run to resume.")
        print_missed(console, journals.missed())
        raise rolling.conclude(None, [], some_left_out=bool(journals.missed()))

    open_records = {
        target: record
        for target, record in chosen.records.items()
        if record.state not in (State.DONE, State.ROLLED_BACK)
    }
    rolled_back = any(record.state is State.ROLLED_BACK for record in chosen.records.values())
    shares, missed = ({}, {}) if rolled_back else _undelivered(fleet, rolling, journals, chosen)
    missed |= journals.missed(chosen)
    plans = [*(record.assignment.plan for record in open_records.values()), *(share.plan for share in shares.values())]
    targets = [
        target
        for name, target in journals.answered.items()
        if target in open_records
        or name in shares
        or (target in chosen.records and journals.holds_drain(chosen, target))
    ]
    print_plans(console, plans)
    print_run(console, chosen)
    print_missed(console, missed)
    outcomes = []
    if targets:
        rolling.permit(step for plan in plans for step in plan.steps)
        confirm("Finish this run?", yes=rolling.yes)
        outcomes = roll_out(Job(fleet, chosen.id, targets, Executor.finish, shares), rolling, reach)
    else:
        console.print("Nothing is left to do.")
    raise rolling.conclude(chosen.id, outcomes, some_left_out=bool(missed))


def _undelivered(
    fleet: Inventory, rolling: Rolling, journals: Journals, run: Run
) -> tuple[dict[str, Assignment], dict[str, str]]:
    """Members that never got their share: those that this controller's copy of the plan covers, and the rest."""
    names = (run.members & journals.answered.keys()) - {target.name for target in run.records} - journals.unread.keys()
    copy = kept_plans(fleet, rolling.state_dir) / f"{run.id}.toml"
    plans = load_plan(copy).targets if names and copy.is_file() else ()
    shares = {plan.name: run.first.model_copy(update={"plan": plan}) for plan in plans if plan.name in names}
    return shares, dict.fromkeys(names - shares.keys(), "it never got its share of the plan; run fix for it")
