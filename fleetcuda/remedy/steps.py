"""One step forward or back: journal, act, read the state again, and only then believe it."""

from collections.abc import Awaitable, Callable

from fleetcuda.facts import Facts
from fleetcuda.remedy.actions.commands import BuildCheck, RestartService, Run
from fleetcuda.remedy.actions.environment import SetEnvironment
from fleetcuda.remedy.journal import Mark, Record
from fleetcuda.remedy.plan import Step
from fleetcuda.remedy.proof import check_all_builds
from fleetcuda.remedy.site import Site, StepError, why_failed
from fleetcuda.results import TargetResult


class Stepper:
    def __init__(self, site: Site, probe: Callable[[], Awaitable[TargetResult]], tell: Callable[[str], None]) -> None:
        self._site = site
        self._probe = probe
        self._tell = tell

    async def forward(self, index: int, step: Step, mark: Mark | None) -> None:
        """Goes on from the mark that the journal has for the step. Raises StepError."""
        if mark in (Mark.VERIFIED, Mark.SATISFIED):
            return
        if mark is Mark.BEGUN and not await self._took_effect(step):
            if step.do.is_irreversible:
                raise StepError("it was cut short, does not verify, and cannot safely be repeated")
            await self._back(index, step, mark)
            mark = None
        acted = mark in (Mark.BEGUN, Mark.ACTED) or await self._act(index, step)
        await self._verify(step)
        await self._site.log(Mark.VERIFIED if acted else Mark.SATISFIED, index)

    async def undo_all(self, record: Record, *, restart: bool) -> list[str]:
        """Last step first, but restarts at the very end. Returns what was left as it is. Raises StepError."""
        steps, left = record.assignment.plan.steps, []
        for index in sorted(record.to_undo(), key=lambda index: isinstance(steps[index].do, RestartService)):
            step = steps[index]
            if step.do.is_irreversible:
                left.append(f'"{step.name}" is irreversible, and stays')
            elif isinstance(step.do, RestartService) and not restart:
                left.append(f"{step.do.service} was not restarted; that needs --restart-services")
            else:
                try:
                    await self._back(index, step, record.mark(index))
                except StepError as error:
                    raise StepError(f'undoing "{step.name}" failed: {error}', error.output) from None
        return left

    async def _took_effect(self, step: Step) -> bool:
        """Look before repeating a script. A typed action is simply restored and done again."""
        is_telling = isinstance(step.do, Run) and (step.do.irreversible or not step.do.runs_always)
        return is_telling and (await self._site.verify(step)).exit_status == 0

    async def _act(self, index: int, step: Step) -> bool:
        if not step.do.changes:
            return False
        assessment = await self._site.assess(step, Facts())
        if assessment.refusal:
            raise StepError(assessment.refusal)
        if assessment.holds and not step.do.runs_always and (await self._site.verify(step)).exit_status == 0:
            return False
        await self._site.job("do_job", index, step, assessment.inputs)
        return True

    async def _verify(self, step: Step) -> None:
        assessment = await self._site.assess(step, Facts())
        if not assessment.holds:
            raise StepError(f"verification failed: found {', '.join(assessment.before[:3]) or assessment.refusal}")
        if isinstance(step.do, SetEnvironment) and (
            why := step.do.overridden_in((await self._probe()).facts or Facts())
        ):
            raise StepError(f"verification failed: {why}")
        if isinstance(step.do, BuildCheck):
            await check_all_builds(self._site, await self._probe())
        verdict = await self._site.verify(step)
        if verdict.exit_status != 0:
            raise StepError(f"verification failed: {why_failed(verdict)}", verdict.text)

    async def _back(self, index: int, step: Step, mark: Mark | None) -> None:
        self._tell(f"undoing: {step.name}")
        if mark is not Mark.REVERTED:
            await self._site.job("undo_job", index, step)
        if isinstance(step.do, Run) and not step.do.runs_always and (await self._site.verify(step)).exit_status == 0:
            await self._site.log(Mark.ACTED, index)
            raise StepError("its verify still passes, so its effect is still there")
        await self._site.log(Mark.UNDONE, index)
