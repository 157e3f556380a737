"""The Python API: load, survey, plan and apply. With `fleetcuda.fabric`, it is all that is public.

Nothing here prints or asks. Bad input raises InputError before anything is changed; what goes wrong on a
target is a value in its result.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from fleetcuda.deep import deep_checks
from fleetcuda.errors import InputError
from fleetcuda.history.baseline import load_baseline
from fleetcuda.history.policy import Policy
from fleetcuda.inventory import Inventory, Selection, Target, load_inventory
from fleetcuda.inventory.hostlist import locator
from fleetcuda.operations.applying import Applied, carry_out, new_run, permit, run_options
from fleetcuda.operations.fleet_plan import FleetPlanner, Planned, make_request
from fleetcuda.operations.surveying import Unwatched, find_targets, survey_fleet
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.prober import Prober
from fleetcuda.remedy.outcomes import Ending, Outcome
from fleetcuda.remedy.plan import Plan, load_plan
from fleetcuda.remedy.rollout import Pace
from fleetcuda.remote import Fleet, Settings
from fleetcuda.results import Status, TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.tomlfile import as_list

__all__ = [
    "Applied",
    "Ending",
    "Finding",
    "InputError",
    "Inventory",
    "Outcome",
    "Pace",
    "Plan",
    "Planned",
    "Settings",
    "Severity",
    "Status",
    "Target",
    "TargetResult",
    "apply",
    "load",
    "load_plan",
    "plan",
    "survey",
    "targets",
]

Limit = str | Sequence[str] | None

# Without a handler, Python would print warnings.
logging.getLogger("fleetcuda").addHandler(logging.NullHandler())


def load(inventory: str | os.PathLike[str] | None = None, *, hosts: str | None = None) -> Inventory:
    """An inventory in any format, or `hosts` as for --hosts. Connects to nothing."""
    if (inventory is None) == (hosts is None):
        raise InputError("give either an inventory or hosts")
    loaded = load_inventory(Path(locator(hosts or "") if inventory is None else inventory))
    load_baseline(loaded)  # refuses a bad one now
    return loaded


async def targets(inventory: Inventory, limit: Limit = None, *, settings: Settings | None = None) -> list[Target]:
    """What `limit` selects. Nodes with containers = "all" are asked for those that are running."""
    async with Fleet(settings or Settings()) as fleet:
        return await find_targets(inventory, _selection(limit), fleet)


async def survey(
    inventory: Inventory, limit: Limit = None, *, deep: bool = False, settings: Settings | None = None
) -> list[TargetResult]:
    """One result for each selected target, in the inventory's order. Changes nothing."""
    prober = Prober(ProbeScript(load_probes()), then=deep_checks(False) if deep else None)
    policy = Policy(inventory)
    async with Fleet(settings or Settings()) as fleet:
        results = await survey_fleet(inventory, _selection(limit, with_gpu_guests=True), fleet, prober, Unwatched())
    return list(map(policy.applied_to, results))


async def plan(
    inventory: Inventory,
    limit: Limit = None,
    *,
    playbook: str | os.PathLike[str] | None = None,
    params: Mapping[str, str] | None = None,
    errors_only: bool = False,
    restart_services: bool = False,
    only: str | Sequence[str] = (),
    workloads: str | Sequence[str] = (),
    settings: Settings | None = None,
) -> Planned:
    """What `fleetcuda plan` works out. Changes nothing."""
    name = None if playbook is None else os.fspath(playbook)
    request = make_request(
        name,
        params or {},
        errors_only=errors_only,
        restart_services=restart_services,
        only=as_list(only),
        workloads=as_list(workloads),
    )
    planner = FleetPlanner(inventory, request)
    prober = Prober(ProbeScript(load_probes()), then=planner.draft)
    settings = settings or Settings()
    async with Fleet(settings) as fleet:
        return planner.conclude(await survey_fleet(inventory, _selection(limit), fleet, prober, Unwatched()), settings)


async def apply(
    inventory: Inventory,
    plan: Plan,
    *,
    pace: Pace | None = None,
    restart_services: bool = False,
    allow_irreversible: bool = False,
    force: bool = False,
    state_dir: str | os.PathLike[str] | None = None,
    settings: Settings | None = None,
) -> Applied:
    """Carries out a plan without asking, as `fleetcuda apply --yes` does. `fleetcuda rollback` can undo it."""
    if not plan.targets:
        return Applied(None, ())
    permit(plan.targets, allow_irreversible=allow_irreversible, restart_services=restart_services)
    task = new_run(inventory, plan, None if state_dir is None else Path(state_dir))
    prober = Prober(ProbeScript(load_probes()))
    options = run_options(task, prober, Unwatched(), force=force, restart_services=restart_services)
    return await carry_out(task, options, pace or Pace(), settings or Settings())


def _selection(limit: Limit, *, with_gpu_guests: bool = False) -> Selection:
    if limit is None:
        return Selection(with_gpu_guests=with_gpu_guests)
    if not (terms := [limit] if isinstance(limit, str) else list(limit)):
        raise InputError("limit is empty; leave it out to select every target")
    return Selection(terms, with_gpu_guests=with_gpu_guests)
