"""Drafts a fleet's plan while it is surveyed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from fleetcuda import hostsets
from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.history.policy import Policy
from fleetcuda.history.state import shown_keys
from fleetcuda.inventory import Inventory
from fleetcuda.remedy.draft import Draft
from fleetcuda.remedy.journal import Journal
from fleetcuda.remedy.nodes import join_by_host
from fleetcuda.remedy.outcomes import Ending, Outcome
from fleetcuda.remedy.plan import VERSION, Destination, Plan, known_code
from fleetcuda.remedy.planner import draft_plan
from fleetcuda.remedy.playbook import Playbook, built_in_playbooks, find_playbook
from fleetcuda.remedy.record import operator
from fleetcuda.remedy.request import Request
from fleetcuda.remote import Node, Settings
from fleetcuda.remote.target_shell import LostError
from fleetcuda.results import Status, TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.text import listing, printable

# The planner has no value for these, so they must be given.
_FROM_THE_USER = {"include-first": "folder", "guard-wheels": "python"}


@dataclass(frozen=True)
class Planned:
    """A plan, and what it does not cover."""

    plan: Plan
    drafts: Sequence[Draft]

    @property
    def unfixed(self) -> list[tuple[str, Finding]]:
        """The findings that no step is about, each with its target's name."""
        return [(draft.result.target.name, finding) for draft in self.drafts for finding in draft.unfixed]

    @property
    def left_out(self) -> dict[str, str]:
        """Why a target could not be planned for, by name."""
        return {draft.result.target.name: why for draft in self.drafts if (why := draft.blocked or draft.result.reason)}

    def with_drafts_of(self, later: "Planned") -> "Planned":
        drafts = {draft.result.target.name: draft for draft in (*self.drafts, *later.drafts)}
        return replace(self, drafts=list(drafts.values()))

    def seen_again(self, outcomes: Iterable[Outcome]) -> "Planned":
        """A target that could be seen only in part is no longer left out once its fix has made it whole."""
        whole = {
            each.name for each in outcomes if each.ending is Ending.FIXED and each.result and not each.result.reason
        }
        drafts = [
            replace(each, result=replace(each.result, reason=None)) if each.result.target.name in whole else each
            for each in self.drafts
        ]
        return replace(self, drafts=drafts)

    def containers_under_changed_drivers(self, outcomes: Iterable[Outcome]) -> list[str]:
        """Name the containers and guests that were seen before their host's driver was changed."""
        changed = {each.name for each in self.plan.targets if any(step.do.is_of_the_driver for step in each.steps)}
        hosts = changed & {each.name for each in outcomes if each.ending is Ending.FIXED}
        seen = (each.result.target for each in self.drafts if each.result.facts)
        return [each.name for each in seen if not each.is_host and each.host.name in hosts]

    def targets_as_json(self) -> list[dict[str, Any]]:
        """A plan holds workloads' ids. The JSON output has their names, with each goal's id beside it."""
        results = {draft.result.target.name: draft.result for draft in self.drafts}
        targets: list[dict[str, Any]] = self.plan.as_data().get("targets", [])
        for target in targets:
            result = results[target["name"]]
            names, shown = {each.workload.id: each.workload.name for each in result.toolchains}, shown_keys(result)
            for goal in target.get("goals", ()):
                if "workload" in goal:
                    goal |= {"workload": names[goal["workload"]], "workload_id": goal["workload"]}
            if "facts" in target:
                target["facts"] = {shown.get(key, key): value for key, value in target["facts"].items()}
        return targets


class FleetPlanner:
    """Give a survey `draft` to follow each probe with, and then hand its results to `conclude`."""

    def __init__(self, inventory: Inventory, request: Request, by_target: Mapping[str, Request] | None = None) -> None:
        """`by_target` has the requests of targets that get one of their own. Raises InputError."""
        self._by_target = by_target or {}
        self._policy = Policy(inventory)
        self._inventory = inventory
        self._request = request
        self._drafts: dict[str, Draft] = {}

    async def draft(self, node: Node, probed: TargetResult) -> TargetResult:
        result = self._policy.applied_to(probed)
        request = self._by_target.get(result.target.name, self._request)
        try:
            self._drafts[result.target.name] = await draft_plan(Journal(node, result.target), result, request)
        except LostError as error:
            return TargetResult(result.target, reason=str(error))
        return result

    def conclude(self, results: Sequence[TargetResult], settings: Settings) -> Planned:
        """Raises InputError."""
        # The survey's own result has the last word: it knows if a node could not list its containers.
        drafts = [self._drafts.get(result.target.name, Draft(result)) for result in results]
        for each, result in zip(drafts, results, strict=True):
            each.result = result
        _check_workloads(self._request, results)
        join_by_host(drafts, spans=bool(self._request.playbook and self._request.playbook.spans))
        plans = {each.result.target: plan for each in drafts if (plan := each.plan)}
        whole = Plan(
            version=VERSION,
            inventory=self._inventory.locator,
            made=datetime.now().astimezone(),
            by=operator(),
            transport=settings.transport,
            sudo=settings.sudo,
            examined=hostsets.fold(result.target.name for result in results),
            unreachable=hostsets.fold(each.target.name for each in results if each.status is Status.UNREACHABLE),
            asked=self._request.as_options,
            hosts={target.host.name: Destination.of(target.host) for target in plans},
            targets=tuple(plans.values()),
        )
        return Planned(whole, drafts)


def _check_workloads(request: Request, results: Sequence[TargetResult]) -> None:
    workloads = [each.workload for result in results for each in result.toolchains]
    for pattern in request.workloads if not any(result.reason for result in results) else ():
        if not any(each.matches(pattern) for each in workloads):
            known = listing(sorted(each.id for each in workloads), 8) or "none"
            raise InputError(printable(f'--workload "{pattern}" matches no workload. These targets have: {known}.'))


def worth_another_round(outcomes: Iterable[Outcome], request: Request) -> list[str]:
    """Name the targets that were fixed, and now show a further finding that has a remedy."""
    return [
        each.name
        for each in outcomes
        if each.ending is Ending.FIXED and each.result and not request.is_spelled_out
        if any(map(request.remedies_for, request.findings_in(each.result)))
    ]


def make_request(
    playbook: str | None,
    params: Mapping[str, str],
    *,
    errors_only: bool,
    restart_services: bool,
    only: Sequence[str] = (),
    workloads: Sequence[str] = (),
) -> Request:
    """Raises InputError."""
    named = find_playbook(playbook) if playbook is not None else None
    mildest = Severity.ERROR if errors_only else Severity.WARNING
    try:
        request = Request(named, dict(params), mildest, restart_services, list(map(known_code, only)), workloads)
        if named:
            _check_named(named, request)
        else:
            _check_for_any(params)
    except ValueError as error:
        raise InputError(printable(str(error))) from None
    return request


def _check_named(playbook: Playbook, request: Request) -> None:
    playbook.checked(request.params)
    if (needed := _FROM_THE_USER.get(playbook.name)) and playbook.built_in and needed not in request.params:
        raise ValueError(f"{playbook.name} needs --param {needed}=...")
    steps = playbook.sample_steps(request.params) if request.is_spelled_out else []
    restarts = playbook.name in ("restart-service", "stop-service", "register-nvidia-runtime") or any(
        step.do.restarts for step in steps
    )
    if restarts and not request.restart_services:
        raise ValueError(f"{playbook.name} restarts a service, which needs --restart-services")


def _check_for_any(params: Mapping[str, str]) -> None:
    """Without --playbook, only a choice that the planner leaves open can be made."""
    open_choices = {"make_default": built_in_playbooks()["install-toolkit"]}
    for name, value in params.items():
        if name not in open_choices:
            raise ValueError(f"--param {name} needs --playbook.{did_you_mean(name, open_choices)}")
        open_choices[name].checked({name: value})
