"""A transaction: ordered steps on a host and its containers, with one proof and one undo."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetcuda.checks.examiner import Examiner
from fleetcuda.errors import StepError
from fleetcuda.history.state import state_of
from fleetcuda.remedy import proof
from fleetcuda.remedy.journal import Journal
from fleetcuda.remedy.plan import Goal, Step, differences
from fleetcuda.remedy.record import Record, State, operator
from fleetcuda.remedy.steps import StepRunner, assess


@dataclass(eq=False)
class Member:
    """One target's part in a run, while its lock is held."""

    journal: Journal
    examiner: Examiner
    record: Record
    tell: Callable[[str], None]
    notes: proof.Notes = field(default_factory=dict)

    @property
    def runner(self) -> StepRunner:
        return StepRunner(self.journal, self.examiner, self.record.plan)

    async def reread(self) -> None:
        self.record = await self.journal.read()


class MemberStep(NamedTuple):
    member: Member
    number: int
    step: Step

    @property
    def is_in_effect(self) -> bool:
        return self.number in self.member.record.to_undo()

    async def has_changed_the_driver_for_good(self) -> bool:
        action = self.step.do
        return (
            action.is_of_the_driver and action.is_irreversible and (await assess(self.member.journal, self.step)).holds
        )


class Transaction:
    """Steps that stand or fall together. Each member journals its own part, and all the parts tell the whole."""

    def __init__(self, number: int, members: Sequence[Member]) -> None:
        self.number = number
        self._members = members
        steps = (MemberStep(each, *pair) for each in members for pair in enumerate(each.record.plan.steps))
        own = (each for each in steps if each.step.transaction == number)
        self.steps = sorted(own, key=lambda each: each.step.order)

    @property
    def states(self) -> set[State]:
        return {member.record.state_of(self.number) for member in self._members}

    @property
    def is_done(self) -> bool:
        return self.states == {State.DONE}

    @property
    def is_unfinished(self) -> bool:
        return not self.is_done and not self.states.isdisjoint({State.STARTED, State.UNDOING, State.DONE})

    @property
    def goals(self) -> list[Goal]:
        return [goal for member in self._members for goal in self._goals_of(member)]

    async def commit(self) -> None:
        """Go on from wherever the journals have it, until it is proven. Raises StepError or LostError."""
        if State.UNDOING in self.states:
            reasons = (each.record.detail(State.UNDOING, self.number).get("reason") for each in self._members)
            raise StepError(next(filter(None, reasons), "a step failed"))
        await self._start()
        first = [each for each in self.steps if not each.step.after_proof]
        follow_ups = [each for each in self.steps if each.step.after_proof]
        if first:
            await self._run(first)
            notes = await self._prove(is_final=not follow_ups)
        if follow_ups:
            await self._run(follow_ups)
            notes = await self._prove(is_final=True)
        for member in self._members:
            await self._log_done(member)
        for member in self._members:
            member.notes |= notes[member]
            await member.reread()

    async def abort(self, reason: str) -> list[str]:
        """Undo all its steps, and return notes on those that stay. Raises StepError or LostError."""
        for member in self._members:
            await member.journal.log(State.UNDOING, transaction=self.number, reason=reason)
            await member.reread()
        left = await undo(reversed(self.steps), restart=True)
        for member in self._members:
            await member.journal.log(State.UNDONE, transaction=self.number, changed=member.record.changed)
            await member.reread()
        return left

    async def _start(self) -> None:
        at_risk = dict.fromkeys(check for each in self.steps for check in each.step.do.endangers(each.step.after))
        for member in self._members:
            if member.record.state_of(self.number) not in (State.STARTED, State.DONE):
                member.tell("building what works now")
                before = await proof.look_before(member.examiner, at_risk)
                await member.journal.log(State.STARTED, transaction=self.number, **before.model_dump(mode="json"))
                await member.reread()

    async def _run(self, steps: Iterable[MemberStep]) -> None:
        for member, number, step in steps:
            member.tell(f"step {number + 1} of {len(member.record.plan.steps)}: {step.name}")
            try:
                await member.runner.forward(number, member.record.mark(number))
            except StepError as error:
                raise StepError(f'"{step.name}"{self._on(member)}: {error}', error.output) from None
            finally:
                # A step on a node can change what its containers see, and the other way round.
                for other in self._members:
                    if other is not member:
                        other.examiner.forget()

    async def _prove(self, *, is_final: bool) -> dict[Member, proof.Notes]:
        may_stop_work = any(each.step.do.may_stop_work for each in self.steps)
        # A service that we have stopped is started only after the first proof.
        resting = [
            f"service:{each.step.do.interrupts}" for each in self.steps if each.step.do.comes_first and not is_final
        ]
        notes = {}
        for member in self._members:
            member.tell("proving it: a fresh probe and a real build")
            goals = [goal for goal in self._goals_of(member) if is_final or not goal.after_proof]
            record = member.record
            earlier = [goal for goal in record.plan.goals if record.state_of(goal.transaction) is State.DONE]
            try:
                before = self.before(member)
                before.running = [each for each in before.running if each not in resting]
                notes[member] = await proof.prove(
                    member.examiner, goals, before, earlier=earlier, may_stop_work=may_stop_work
                )
            except StepError as error:
                raise StepError(f"{error}{self._on(member)}", error.output) from None
        return notes

    async def _log_done(self, member: Member) -> None:
        """Journal what has changed, and which scripts' verify passes, so that a rollback can notice later changes."""
        own = (each.number for each in self.steps if each.member is member and each.step.do.is_script)
        holding = [number for number in own if await member.runner.passes_verify(number)]
        changed = member.record.changed | differences(
            self.before(member).state, state_of(await member.examiner.probe())
        )
        await member.journal.log(State.DONE, transaction=self.number, who=operator(), changed=changed, holding=holding)

    def before(self, member: Member) -> proof.Before:
        return proof.Before.model_validate(member.record.detail(State.STARTED, self.number))

    def _goals_of(self, member: Member) -> list[Goal]:
        return [goal for goal in member.record.plan.goals if goal.transaction == self.number]

    def _on(self, member: Member) -> str:
        return f" (on {member.journal.target.name})" if len(self._members) > 1 else ""


async def undo(steps: Iterable[MemberStep], *, restart: bool) -> list[str]:
    """Undo those of the steps that are in effect, and return notes on those that stay. Raises StepError."""
    in_effect = [each for each in steps if each.is_in_effect]
    # Libraries must go on matching a module that cannot be taken back.
    settled = {each.step.transaction for each in in_effect if await each.has_changed_the_driver_for_good()}
    left: list[str] = []
    failure = None
    for member, number, step in sorted(
        in_effect, key=lambda each: each.step.do.restarts or each.step.do.is_undone_last
    ):
        if step.transaction in settled if step.do.is_of_the_driver else step.do.is_irreversible:
            left.append(f'"{step.name}" is irreversible, and stays')
        elif step.do.restarts and not restart:
            left.append(f'"{step.name}" was not repeated on the restored files; that needs --restart-services')
        elif not failure or step.do.is_undone_last:
            member.tell(f"undoing: {step.name}")
            try:
                await member.runner.back(number, member.record.mark(number))
            except StepError as error:
                failure = failure or StepError(f'undoing "{step.name}" failed: {error}', error.output)
    if failure:
        raise failure
    return left
