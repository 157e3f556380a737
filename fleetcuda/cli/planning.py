"""Surveys a fleet and drafts its plan, for `plan` and `fix`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from fleetcuda.cli.options import Reach, with_options
from fleetcuda.cli.outputs import now
from fleetcuda.cli.surveying import run_survey
from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.history.baseline import load_baseline
from fleetcuda.history.policy import apply_policy
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.probe import load_probes
from fleetcuda.remedy.actions.commands import RestartService
from fleetcuda.remedy.journal import operator
from fleetcuda.remedy.plan import Plan
from fleetcuda.remedy.planning import Draft, Request, draft_plan
from fleetcuda.remedy.playbook import Playbook, built_in_playbooks, find_playbook
from fleetcuda.remedy.site import LostError, Site
from fleetcuda.remote import Node
from fleetcuda.results import TargetResult
from fleetcuda.rules import Severity

# The planner has no value for these, so they must be given.
_FROM_THE_USER = {"include-first": "folder"}


@dataclass(frozen=True)
class Wish:
    """What to plan."""

    playbook: Annotated[
        str | None, typer.Option(metavar="NAME_OR_FILE", help="Use this playbook, and not those the findings call for.")
    ] = None
    param: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A parameter of the playbook.")] = None
    errors_only: Annotated[bool, typer.Option("--errors-only", help="Leave warnings alone.")] = False

    def request(self, *, restart_services: bool) -> Request:
        """Raises InputError."""
        params = {}
        for pair in self.param or ():
            name, equals, params[name] = pair.partition("=")
            if not equals:
                raise InputError(f'--param "{pair}" should be written NAME=VALUE')
        playbook = find_playbook(self.playbook) if self.playbook is not None else None
        request = Request(playbook, params, Severity.ERROR if self.errors_only else Severity.WARNING, restart_services)
        try:
            if playbook:
                _check_named(playbook, request)
            else:
                _check_for_any(params)
        except ValueError as error:
            raise InputError(str(error)) from None
        return request


with_wish = with_options("wish", Wish)


def draft_fleet(inventory: Inventory, limit: Sequence[str], request: Request, reach: Reach) -> tuple[Plan, list[Draft]]:
    drafts: dict[str, Draft] = {}

    async def draft(node: Node, probed: TargetResult) -> TargetResult:
        (result,) = apply_policy(inventory, [probed])
        try:
            drafts[result.target.name] = await draft_plan(Site(node, result.target), result, request)
        except LostError as error:
            return TargetResult(result.target, reason=str(error))
        return result

    load_baseline(inventory)  # refuses a bad one before the wait
    results = run_survey(inventory, Selection(limit), load_probes((), reach.probe_timeout), reach, draft)
    # The survey's own result has the last word: it knows if a node could not list its containers.
    ordered = [drafts.get(result.target.name, Draft(result)) for result in results]
    for each, result in zip(ordered, results, strict=True):
        each.result = result
    targets = tuple(plan for each in ordered if (plan := each.plan))
    return Plan(version=1, inventory=str(inventory.path.resolve()), made=now(), by=operator(), targets=targets), ordered


def leaves_some_out(drafts: Sequence[Draft]) -> bool:
    return any(draft.blocked or draft.result.reason for draft in drafts)


def leftovers_json(drafts: Sequence[Draft]) -> dict[str, Any]:
    return {
        "unfixed": [
            {"target": draft.result.target.name, **finding.model_dump(mode="json")}
            for draft in drafts
            for finding in draft.unfixed
        ],
        "left_out": [
            {"target": draft.result.target.name, "reason": reason}
            for draft in drafts
            if (reason := draft.blocked or draft.result.reason)
        ],
    }


def _check_named(playbook: Playbook, request: Request) -> None:
    playbook.checked(request.params)
    if (needed := _FROM_THE_USER.get(playbook.name)) and playbook.built_in and needed not in request.params:
        raise ValueError(f"{playbook.name} needs --param {needed}=...")
    steps = playbook.steps(request.params) if request.is_spelled_out else []
    restarts = playbook.name == "restart-service" or any(isinstance(step.do, RestartService) for step in steps)
    if restarts and not request.restart_services:
        raise ValueError(f"{playbook.name} restarts a service, which needs --restart-services")


def _check_for_any(params: dict[str, str]) -> None:
    """Without --playbook, only a choice that the planner leaves open can be made."""
    open_choices = {"make_default": built_in_playbooks()["install-toolkit"]}
    for name, value in params.items():
        if name not in open_choices:
            raise ValueError(f"--param {name} needs --playbook.{did_you_mean(name, open_choices)}")
        open_choices[name].checked({name: value})
