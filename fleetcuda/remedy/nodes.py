"""Joins the drafts of a host and its containers, where the plan of one depends on the others."""

from collections.abc import Iterator, Sequence

from fleetcuda import hostsets
from fleetcuda.cuda.image_needs import is_met
from fleetcuda.errors import CannotPlanError
from fleetcuda.facts import Facts
from fleetcuda.facts.driver import DriverState
from fleetcuda.inventory import Host
from fleetcuda.remedy.draft import Draft, Fix
from fleetcuda.rules import Severity, diagnose
from fleetcuda.rules.driver.age import DRIVER_TOO_OLD


def join_by_host(drafts: Sequence[Draft], *, spans: bool) -> None:
    """`spans` says that the playbook has steps for both a host and its containers."""
    teams: dict[Host, list[Draft]] = {}
    for draft in drafts:
        teams.setdefault(draft.result.target.host, []).append(draft)
    for host, team in teams.items():
        own = next((each for each in team if each.result.target.is_host), None)
        if spans:
            _make_one_transaction(host, team)
        _hand_over(own, team)
        if own:
            _refuse_unfit_driver(own, team)


def _make_one_transaction(host: Host, team: Sequence[Draft]) -> None:
    """Plan for the host and all its containers, or else for none of them."""
    members = [each for each in team if each.fixes]
    unfit = [each.result.target.name for each in team if each.blocked or each.result.reason]
    if not any(each.result.target.is_host for each in team):
        unfit.append(host.name)
    is_called_for = any(each.calls_for_change for each in members)
    for each in members:
        each.together_with = tuple(other.result.target.name for other in members if other is not each)
        if unfit and is_called_for:
            each.blocked = f"it moves together with {hostsets.fold(unfit)}, which is not selected or not ready"
    for each in members if unfit or not is_called_for else ():
        each.fixes = []


def _hand_over(node: Draft | None, team: Sequence[Draft]) -> None:
    """Put the containers' fixes that run on the node into its plan. Their steps prove themselves."""
    for container in (each for each in team if each.on_its_node):
        if node and node.result.facts and not node.blocked:
            node.fixes += [Fix(fix.steps) for fix in container.on_its_node]
            continue
        why = f"its fix runs on {container.result.target.host.name}, which is not selected or not ready"
        goals = (goal for fix in container.on_its_node for goal in fix.goals)
        container.refusals |= {(goal.code, goal.subject): CannotPlanError(why) for goal in goals}
        container.blocked, container.on_its_node = container.blocked or why, []


def _refuse_unfit_driver(host: Draft, team: Sequence[Draft]) -> None:
    """Move no driver if a workload on the host, or in one of its containers, could not use the new one."""
    for version in [step.do.moves_driver_to for fix in host.fixes for step in fix.steps if step.do.moves_driver_to]:
        for result in (each.result for each in team):
            if result.facts and (why := next(_why_too_old(result.facts, version), None)):
                host.fixes, host.blocked = [], why if result.target.is_host else f"in {result.target.name}, {why}"
                return


def _why_too_old(facts: Facts, version: str) -> Iterator[str]:
    """Ask the rules what they would find under that driver, and do not find now."""
    now, then = (
        {
            (each.workload_id, each.subject): each
            for each in diagnose(state).by_workload
            if each.code == DRIVER_TOO_OLD.code and each.severity is Severity.ERROR
        }
        for state in (facts, facts.model_copy(update={"driver_state": _with_module(facts.driver_state, version)}))
    )
    for finding in (each for key, each in then.items() if key not in now):
        yield f"{finding.evidence[0]} in {finding.workloads[0]}, which {version} cannot run"
    container = facts.as_guest.container if facts.as_guest else None
    if container and container.gpus_by in ("hook", "runtime") and not container.variables.get("NVIDIA_DISABLE_REQUIRE"):
        requirement = container.variables.get("NVIDIA_REQUIRE_CUDA", "")
        if not is_met(requirement, version, facts.gpus or ()):
            yield f"the image asks for {requirement.split()[0]}, which {version} does not meet"


def _with_module(state: DriverState | None, version: str) -> DriverState | None:
    if state is None:
        return None
    loaded = state.loaded and state.loaded.model_copy(update={"version": version})
    return state.model_copy(update={"loaded": loaded, "node": _with_module(state.node, version)})
