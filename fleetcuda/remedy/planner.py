"""Turns a target's findings into transactions, by asking the target how it stands to each step. It changes nothing."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from fleetcuda.errors import CannotPlanError
from fleetcuda.facts import Facts
from fleetcuda.remedy.draft import Draft, Fix
from fleetcuda.remedy.journal import Journal, why_failed
from fleetcuda.remedy.plan import Goal, Step
from fleetcuda.remedy.playbook import Playbook, built_in_playbooks
from fleetcuda.remedy.record import UNFINISHED
from fleetcuda.remedy.request import Request
from fleetcuda.remedy.sources import values_of
from fleetcuda.remedy.steps import assess, is_satisfied, run_verify
from fleetcuda.results import TargetResult
from fleetcuda.rules import RULES, Call, Finding, Remedy, Severity, Stage
from fleetcuda.rules.remedies import restart, stop
from fleetcuda.workloads import crashed_ids

_IN_PLACE = "its fix is already in place, and something overrides it"
_AS_ROOT = "fix --sudo"


async def draft_plan(journal: Journal, result: TargetResult, request: Request) -> Draft:
    """Raises LostError."""
    draft = Draft(result)
    if result.facts is None or (request.workloads and not request.workload_ids(result)):
        return draft
    if run := next((each for each in result.facts.runs or () if each.state in UNFINISHED), None):
        draft.blocked = f"run {run.id} by {run.who} is not finished: wait, resume it or roll it back"
    elif request.driver_version:
        await _TargetPlanner(journal, result.facts, draft, request).plan_driver(request.driver_version)
    elif request.call:
        await _TargetPlanner(journal, result.facts, draft, request).plan_call(request.call)
    elif request.playbook and request.is_spelled_out:
        await _TargetPlanner(journal, result.facts, draft, request).plan_playbook(request.playbook)
    else:
        await _TargetPlanner(journal, result.facts, draft, request).plan_remedies()
    return draft


class _TargetPlanner:
    def __init__(self, journal: Journal, facts: Facts, draft: Draft, request: Request) -> None:
        self._journal = journal
        self._facts = facts
        self._draft = draft
        self._request = request
        self._tried: dict[str, list[Step] | CannotPlanError] = {}
        self._follow_ups: list[tuple[Remedy, Goal]] = []

    async def plan_playbook(self, playbook: Playbook) -> None:
        """Plan a playbook as one transaction, or as one for each set of values that it takes from findings."""
        draft, request = self._draft, self._request
        codes = playbook.content.findings or request.only
        findings = [
            each
            for each in request.findings_in(draft.result)
            if each.code in codes and each.severity.rank >= request.mildest.rank
        ]
        if playbook.sources(request.params):
            for steps, own in self._filled_in(playbook, findings):
                await self._plan_steps(playbook, steps, own, is_for_findings=True)
        elif findings or playbook.spans or not codes:
            steps = playbook.steps(request.params, "host" if draft.result.target.is_host else "containers")
            await self._plan_steps(playbook, steps, findings, is_for_findings=bool(codes))

    async def plan_call(self, call: Call) -> None:
        playbook, request = built_in_playbooks()[call.playbook], self._request
        definite = {each.workload.id for each in self._draft.result.toolchains if each.workload.definite}
        findings = [each for each in request.findings_in(self._draft.result) if each.subject == request.about]
        goals = [each for each in findings if each.workload_id in definite and RULES[each.code].proof.checks]
        await self._plan_steps(playbook, self._expanded(call), goals, is_for_findings=False)
        await self._plan_restarts()

    async def plan_driver(self, wanted: str) -> None:
        """Plan one transaction for a host that has a driver. Its containers move within its steps."""
        state = self._facts.driver_state
        if not self._journal.target.is_host or (state and not (state.loaded or state.libraries)):
            return
        playbook = built_in_playbooks()["move-driver"]
        try:
            # Only the host can say which version a branch stands for.
            _, install, _ = playbook.steps({"version": wanted})
            exact = (await assess(self._journal, self._resolved(install, ()), self._facts)).settled["version"]
        except CannotPlanError as error:
            self._draft.blocked = str(error)
            return
        await self._plan_steps(playbook, playbook.steps({"version": exact}), (), is_for_findings=False)

    def _filled_in(self, playbook: Playbook, findings: Sequence[Finding]) -> list[tuple[list[Step], list[Finding]]]:
        """Return the playbook's steps for each set of values, with the findings that give those values."""
        sources, alike = playbook.sources(self._request.params), dict[str, tuple[list[Step], list[Finding]]]()
        for finding in findings:
            known = values_of(finding, self._draft.result)
            values = {name: known[source] for name, source in sources.items() if source in known}
            try:
                steps = playbook.steps({**values, **self._request.params})
                alike.setdefault(repr(values), (steps, []))[1].append(finding)
            except ValueError as error:
                lacking = [source for name, source in sources.items() if name not in values]
                reason = f"it has no {lacking[0]}, so {error}" if lacking else str(error)
                self._draft.refusals[finding.code, finding.subject] = CannotPlanError(reason)
        return list(alike.values())

    async def _plan_steps(
        self, playbook: Playbook, steps: list[Step], findings: Sequence[Finding], *, is_for_findings: bool
    ) -> None:
        draft = self._draft
        try:
            steps, is_needed = await self._assessed(steps, keep_all=playbook.spans)
        except CannotPlanError as error:
            draft.blocked = str(error)
            return
        draft.calls_for_change = is_needed and bool(findings or not is_for_findings)
        if is_needed or (playbook.spans and steps):
            self._add(Fix(steps, [Goal.of(each, steps) for each in findings]), ())
        else:
            draft.refusals |= {(each.code, each.subject): CannotPlanError(_IN_PLACE) for each in findings}

    async def plan_remedies(self) -> None:
        for finding in sorted(self._request.findings_in(self._draft.result), key=_planning_order):
            try:
                await self._plan_finding(finding)
            except CannotPlanError as error:
                self._draft.refusals[finding.code, finding.subject] = error
        for remedy, goal in self._follow_ups:
            await self._add_follow_up(remedy, [fix for fix in self._draft.fixes if goal in fix.goals])
        await self._plan_restarts()

    async def _plan_restarts(self) -> None:
        """Restart each service that a fix is for, or whose packages it replaces. Then it is stopped meanwhile."""
        crashed = crashed_ids(self._facts)
        for workload in (each.workload for each in self._draft.result.toolchains if self._request.restart_services):
            fixes = [fix for fix in self._draft.fixes if fix.concerns(workload)]
            if not fixes or not (workload.running_unit or workload.id in crashed) or not restart(workload).calls:
                continue
            must_rest = any(fix.disturbs(workload) for fix in fixes) and not workload.is_read_from_its_process
            if await self._add_follow_up(restart(workload), fixes) and must_rest and workload.running_unit:
                await self._add_follow_up(stop(workload), [fix for fix in self._draft.fixes if fix.concerns(workload)])

    async def _plan_finding(self, finding: Finding) -> None:
        """Plan the first remedy that the target allows. Raises CannotPlanError."""
        remedies, errors = self._request.remedies_for(finding), []
        if not remedies:
            if option := next((each.option for each in finding.remedies[:1]), ""):
                raise CannotPlanError(f"it needs {option}")
            return None
        if remedies[0].is_on_the_node:
            return await self._plan_on_the_node(finding, remedies[0])
        asked = self._request.users_asked_for(self._draft.result)
        if (user := remedies[0].unasked_user) and user not in asked:
            raise CannotPlanError(
                f"it changes {user}'s own files, and users does not name them", f"fix --workload {user}"
            )
        for goal in (goal for fix in self._draft.fixes for goal in fix.switching):
            if goal.workload == finding.workload_id and goal.rule.can_hide(RULES[finding.code]):
                raise CannotPlanError(f"it waits for the fix of {goal.code}, which changes the toolkit in use", "fix")
        for remedy in (each for each in remedies if not each.unasked_user or each.unasked_user in asked):
            try:
                earlier, steps = self._fixes_needed_by(remedy), await self._steps_of(remedy.calls)
            except CannotPlanError as error:
                errors.append(error)
                continue
            goals = [Goal.of(finding, steps)]
            toolchain = self._draft.result.diagnosis.toolchain(finding.workload_id)
            person = toolchain and toolchain.workload.person
            in_shells = {(finding.code, finding.subject, person)} if person else set()
            self._add(Fix(list(steps), goals, goals.copy() if remedy.switches_toolkit else [], in_shells), earlier)
            if remedy.follow_up:
                self._follow_ups.append((remedy.follow_up, goals[0]))
            return None
        if lack_of_root := next((each for each in errors if each.way_on == _AS_ROOT), None):
            self._draft.blocked = self._draft.blocked or str(lack_of_root)
            raise lack_of_root
        raise CannotPlanError("; ".join(dict.fromkeys(map(str, errors[:3]))))

    async def _plan_on_the_node(self, finding: Finding, remedy: Remedy) -> None:
        node = Journal(self._journal.node, replace(self._journal.target, container=None))
        steps = await _TargetPlanner(node, self._facts, Draft(self._draft.result), self._request)._steps_of(
            remedy.calls
        )
        self._draft.on_its_node.append(Fix(steps, [Goal.of(finding, steps)]))

    async def _add_follow_up(self, remedy: Remedy, fixes: Sequence[Fix]) -> bool:
        """Make one transaction of the fixes and the follow-up. One that cannot be planned costs them nothing."""
        with suppress(CannotPlanError):
            self._add(Fix(list(await self._steps_of(remedy.calls))), [*fixes, *self._fixes_needed_by(remedy)])
            return True
        return False

    def _add(self, fix: Fix, earlier: Sequence[Fix]) -> None:
        """Add a fix, merged with those that must come before it and with all that it depends on."""
        fixes = self._draft.fixes
        first, *others = [*(each for each in fixes if each in earlier or each.depends_on(fix)), fix]
        for other in others:
            first.absorb(other)
        fixes[:] = [each for each in dict.fromkeys([*fixes, first]) if each not in others]

    def _fixes_needed_by(self, remedy: Remedy) -> list[Fix]:
        """Return the fixes after which the remedy's workloads are sound. Raises CannotPlanError if they will not be."""
        needed = []
        for error in map(Goal.of, self._draft.result.diagnosis.by_workload):
            if error.severity is Severity.ERROR and remedy.needs_them_sound and error.workload in remedy.serves:
                fixes = [fix for fix in self._draft.fixes if any(goal.key == error.key for goal in fix.goals)]
                # Only the next probe can show what a new choice of toolkit brings to light.
                if not fixes or error.rule.stage in (Stage.LINK, Stage.SELECTION):
                    raise CannotPlanError(f"they could not be built again until {error.code} is fixed")
                needed += fixes
        return needed

    async def _steps_of(self, calls: Sequence[Call]) -> list[Step]:
        """Return the assessed steps of a remedy, asking the target only once for each. Raises CannotPlanError."""
        if (key := repr(calls)) not in self._tried:
            try:
                steps, is_needed = await self._assessed([step for call in calls for step in self._expanded(call)])
                self._tried[key] = steps if is_needed else CannotPlanError(_IN_PLACE)
            except CannotPlanError as error:
                self._tried[key] = error
        if isinstance(answer := self._tried[key], CannotPlanError):
            raise answer
        return answer

    def _expanded(self, call: Call) -> list[Step]:
        playbook, asked = built_in_playbooks()[call.playbook], self._request
        given = {name: value for name, value in asked.params.items() if name in playbook.params}
        try:
            return playbook.steps({**call.params, **(given if asked.playbook in (None, playbook) else {})})
        except ValueError as error:  # text from a host that no step can take
            raise CannotPlanError(str(error)) from None

    async def _assessed(self, steps: Iterable[Step], *, keep_all: bool = False) -> tuple[list[Step], bool]:
        """Give steps their before and after, drop those that hold, and say if any is needed. Raises CannotPlanError.

        With `keep_all`, steps on other targets come in between, so nothing is dropped or judged ahead of time.
        """
        planned: list[Step] = []
        is_needed = follows_change = False
        for unresolved in steps:
            if unresolved.do.is_of_the_driver and not self._request.driver:
                raise CannotPlanError("it changes the driver, which needs --driver")
            step = self._resolved(unresolved, planned)
            assessment = await assess(self._journal, step, self._facts)
            holds = step.do.changes and not follows_change and await is_satisfied(self._journal, step, assessment)
            if assessment.needs_root and not holds:
                raise CannotPlanError(assessment.advise_root(), _AS_ROOT)
            # Once something has changed, only the run can tell how a later step finds the target.
            is_foreseeable = not (follows_change or keep_all)
            if assessment.refusal and (is_foreseeable or step.do.refusal_stands):
                raise CannotPlanError(assessment.refusal)
            if (
                is_foreseeable
                and step.do.is_precondition
                and (reply := await run_verify(self._journal, step)).exit_status
            ):
                raise CannotPlanError(f'"{step.name}" fails' + (f": {why_failed(reply)}" if reply.text.strip() else ""))
            if keep_all or not holds:
                planned.append(step.as_assessed(assessment))
            is_needed |= not (holds or step.do.is_precondition)
            follows_change |= step.do.changes and not holds
        return planned, is_needed

    def _resolved(self, step: Step, earlier: Sequence[Step]) -> Step:
        facts = self._facts
        for each in [*(step for fix in self._draft.fixes for step in fix.steps), *earlier]:
            facts = each.do.facts_after(facts)
        return step.model_copy(update={"do": step.do.resolved(facts, self._journal.target)})


def _planning_order(finding: Finding) -> tuple[bool, int]:
    """Follow the order of the rules, except that a broken link comes before the choice of a toolkit."""
    return RULES[finding.code].stage is not Stage.LINK, list(RULES).index(finding.code)
