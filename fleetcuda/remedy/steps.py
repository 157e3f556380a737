"""Takes one step forward or back: journal, act, read the state again, and only then believe it."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from fleetcuda.actions import Assessment
from fleetcuda.checks.examiner import Examiner
from fleetcuda.errors import StepError
from fleetcuda.facts import Facts
from fleetcuda.files import sha256_of
from fleetcuda.probe.sections import Section
from fleetcuda.remedy.journal import Journal, why_failed
from fleetcuda.remedy.outcomes import SkipError
from fleetcuda.remedy.plan import Step, TargetPlan
from fleetcuda.remedy.rebooting import RebootingError
from fleetcuda.remedy.record import Mark
from fleetcuda.remote import Reply, shell
from fleetcuda.resources import source

_INSPECT_SECONDS = 600


async def assess(journal: Journal, step: Step, facts: Facts | None = None) -> Assessment:
    """Ask the target how it stands to the step. This changes nothing."""
    script = f"{_definitions(step)}check_permissions\ninspect"
    inspection = await journal.ask(script, _INSPECT_SECONDS) if step.do.scripts else Section()
    return replace(step.do.assess(inspection, facts or Facts()), needs_root=inspection.first("needs_root"))


async def run_verify(journal: Journal, step: Step) -> Reply:
    """Run the step's own `verify` script, if it has one."""
    if not step.do.verify:
        return Reply("", 0)
    seconds = min(step.do.timeout, _INSPECT_SECONDS)
    script = f"{_definitions(step)}FC_TIMEOUT={seconds}\n{shell.call('user_script', step.do.verify)}"
    return await journal.call(script, seconds + 30)


async def is_satisfied(journal: Journal, step: Step, assessment: Assessment) -> bool:
    return assessment.holds and not step.do.runs_always and (await run_verify(journal, step)).exit_status == 0


class StepRunner:
    """Runs the steps of one target's plan. Every method may raise StepError or LostError."""

    def __init__(self, journal: Journal, examiner: Examiner, plan: TargetPlan) -> None:
        self._journal = journal
        self._examiner = examiner
        self._steps = plan.steps

    async def forward(self, index: int, mark: Mark | None) -> None:
        """Go on from the mark that the journal has for the step."""
        step = self._steps[index]
        if mark in (Mark.VERIFIED, Mark.SATISFIED):
            return
        if mark is Mark.REVERTED or (mark is Mark.BEGUN and not await self._took_effect(step)):
            if step.do.is_irreversible:
                raise StepError("it was cut short, does not verify, and cannot safely be repeated")
            await self.back(index, mark)
            mark = None
        if mark is Mark.ACTED and step.do.is_of_the_driver:
            await self._run_job("carry_on", index)
        acted = mark in (Mark.BEGUN, Mark.ACTED) or await self._act(index, step)
        await self._verify(step)
        await self._journal.log(Mark.VERIFIED if acted else Mark.SATISFIED, index)

    async def back(self, index: int, mark: Mark | None) -> None:
        step = self._steps[index]
        if mark is not Mark.REVERTED:
            await self._run_job("undo_job", index)
        elif step.do.is_of_the_driver:
            await self._run_job("carry_on", index)
        if step.do.is_script and not step.do.runs_always and await self.passes_verify(index):
            await self._journal.log(Mark.ACTED, index)
            raise StepError("its verify still passes, so its effect is still there")
        await step.do.confirm_undone(self._examiner)
        await self._journal.log(Mark.UNDONE, index)

    async def passes_verify(self, index: int) -> bool:
        return (await run_verify(self._journal, self._steps[index])).exit_status == 0

    async def edits_since(self, index: int) -> list[str]:
        """List what someone has changed since the run. Raises SkipError where no undo could start."""
        step = self._steps[index]
        answer = await self._journal.ask(f"{_definitions(step, index)}inspect_for_undo", _job_seconds(step))
        if refusal := answer.first("refuse"):
            raise SkipError(refusal)
        return answer.values("changed")

    async def _took_effect(self, step: Step) -> bool:
        """Look before repeating a script. A typed action is simply restored and done again."""
        is_telling = step.do.is_script and (step.do.is_irreversible or not step.do.runs_always)
        return is_telling and (await run_verify(self._journal, step)).exit_status == 0

    async def _act(self, index: int, step: Step) -> bool:
        if not step.do.changes:
            return False
        assessment = await assess(self._journal, step)
        if assessment.refusal:
            raise StepError(assessment.refusal)
        if await is_satisfied(self._journal, step, assessment):
            return False
        for upload in await asyncio.to_thread(step.do.uploads, assessment):
            receive = shell.call("receive", upload.name, await asyncio.to_thread(sha256_of, upload))
            script = f"{_definitions(step, index)}require_lock\n{receive}"
            if (reply := await self._journal.call(script, step.do.timeout, upload=upload)).exit_status != 0:
                raise StepError(why_failed(reply), reply.text)
        is_unforeseen = step.do.overwrites and assessment.before != step.before
        await self._run_job("do_job", index, {**assessment.inputs, "FC_KEEP": "yes" if is_unforeseen else ""})
        return True

    async def _verify(self, step: Step) -> None:
        assessment = await assess(self._journal, step)
        if not assessment.holds:
            raise StepError(f"verification failed: found {', '.join(assessment.before[:3]) or assessment.refusal}")
        await step.do.confirm(self._examiner)
        reply = await run_verify(self._journal, step)
        if reply.exit_status != 0:
            raise StepError(f"verification failed: {why_failed(reply)}", reply.text)

    async def _run_job(self, function: str, index: int, inputs: Mapping[str, str] | None = None) -> None:
        """Run one of step.sh's jobs, detached so that it outlives the connection."""
        step = self._steps[index]
        related = (str(at) for at, other in enumerate(self._steps) if at != index and step.do.overlaps(other.do))
        definitions = _definitions(step, index)
        variables = {**(inputs or {}), "FC_DEFINITIONS": definitions, "FC_RELATED": " ".join(related)}
        job = shell.for_standard_input(self._journal.script(definitions + shell.assignments(variables) + function))
        self._examiner.forget()
        reply = await self._journal.call(shell.call("run_job", job), _job_seconds(step))
        if reply.exit_status != 0:
            raise StepError(why_failed(reply), reply.text)
        if step.do.is_of_the_driver and (why := Section(reply.text).first("rebooting")) is not None:
            raise RebootingError(why)


def _job_seconds(step: Step) -> int:
    """Return a job's deadline. A package step runs its installer several times, each with the step's timeout."""
    return 4 * step.do.timeout + _INSPECT_SECONDS


def _definitions(step: Step, index: int = 0) -> str:
    action = step.do
    variables = {"FC_STEP": str(index), "FC_TIMEOUT": str(action.timeout), "FC_TOUCHES": "\n".join(action.touches())}
    export_params = f"export_params() {{\n:\n{shell.exports(step.params)}}}\n"
    scripts = source("remedy/sh/backup.sh", "remedy/sh/step.sh", *action.scripts)
    inputs = shell.assignments(variables | {"ANCHOR": "/"} | action.inputs())
    return f"{inputs}{action.definitions()}{export_params}{scripts}\n"
