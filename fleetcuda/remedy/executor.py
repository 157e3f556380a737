"""Finishes or rolls back a run on one target, or on a host and those of its containers that move with it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from fleetcuda.checks.examiner import Examiner
from fleetcuda.errors import StepError
from fleetcuda.history.policy import Policy
from fleetcuda.history.state import state_of
from fleetcuda.inventory import Inventory
from fleetcuda.prober import Prober
from fleetcuda.remedy.journal import Journal
from fleetcuda.remedy.outcomes import Ending, Observer, Outcome, SkipError
from fleetcuda.remedy.plan import Step, differences
from fleetcuda.remedy.record import UNFINISHED, Mark, State, operator
from fleetcuda.remedy.staleness import refuse_if_edited, refuse_if_stale
from fleetcuda.remedy.transaction import Member, Transaction, undo
from fleetcuda.remote.target_shell import LostError
from fleetcuda.rules import Severity
from fleetcuda.text import listing

#: Drains the host, and raises SkipError if the steps would disturb work that is still running.
Clearance = Callable[[Sequence[Step]], Awaitable[None]]


@dataclass(frozen=True)
class RunOptions:
    """What holds for every target of a run."""

    run: str
    inventory: Inventory
    policy: Policy
    prober: Prober
    observer: Observer
    force: bool = False
    break_lock: bool = False
    overwrite: bool = False
    restart_services: bool = False
    reboot: bool = False


class Executor:
    """Works on targets whose locks the caller holds. Its methods may raise SkipError, StepError or LostError."""

    def __init__(self, journals: Sequence[Journal], options: RunOptions, clear: Clearance) -> None:
        self._journals = journals
        self._options = options
        self._clear = clear
        self._members: list[Member] = []

    @property
    def is_unfinished(self) -> bool:
        """Whether a journal showed work that is half done, when it was last read."""
        return any(member.record.state in UNFINISHED for member in self._members)

    async def finish(self) -> list[Outcome]:
        """Take each transaction from wherever the journals have it to its end. One that fails is undone alone."""
        transactions = await self._read()
        self._refuse_if_anyone_is_absent()
        states = {member.record.state for member in self._members}
        if states <= {State.DONE} or states <= {State.ROLLED_BACK}:
            return self._outcomes(Ending.UNCHANGED, f"already {states.pop().replace('-', ' ')}")
        if any(member.record.pruned for member in self._members):
            raise SkipError("its backups were pruned", "replan")
        if states & {State.ROLLING_BACK, State.ROLLED_BACK}:
            raise SkipError("it is half rolled back", "rollback")

        # A transaction that was cut off comes first, since the others must start from a sound target.
        pending = sorted((each for each in transactions if not each.is_done), key=lambda each: not each.is_unfinished)
        failures: dict[Transaction, StepError] = {}
        is_ready = False
        for position, transaction in enumerate(pending):
            try:
                is_ready = is_ready or await self._get_ready(pending[position:])
            except SkipError:
                if failures:
                    break
                raise
            try:
                await transaction.commit()
            except LostError:
                raise
            except Exception as error:
                failures[transaction] = failure = StepError.of(error)
                if doubt := await self._abort(transaction, failure):
                    return doubt
        return await self._conclude(transactions, pending[0], failures)

    async def roll_back(self) -> list[Outcome]:
        transactions = await self._read()
        # A transaction that was tried again came after those with higher numbers.
        transactions.sort(key=lambda each: self._members[0].record.start_of(each.number))
        steps = [each for transaction in transactions for each in transaction.steps if each.is_in_effect][::-1]
        members = [each for each in self._members if each.record.state is not State.ROLLED_BACK]
        if not (members and steps):
            for member in members:
                await member.journal.log(State.ROLLED_BACK, who=operator())
                await member.reread()
            return self._outcomes(Ending.UNCHANGED, "nothing to undo")
        self._refuse_if_anyone_is_absent()
        if any(member.record.pruned for member in members):
            raise SkipError("its backups were pruned", "runs")
        await refuse_if_edited(steps, overwrite=self._options.overwrite)
        may_restart = self._options.restart_services
        await self._clear([each.step.as_undone() for each in steps if may_restart or not each.step.do.restarts])
        before = {member: state_of(await member.examiner.probe()) for member in members}
        for member in members:
            await member.journal.log(State.ROLLING_BACK, who=operator())
            await member.reread()
        left = await undo(steps, restart=self._options.restart_services)
        for member in members:
            member.examiner.forget()
            changed = differences(before[member], state_of(await member.examiner.probe()))
            await member.journal.log(State.ROLLED_BACK, who=operator(), changed=changed)
            await member.reread()
        if any(each.step.do.is_irreversible for each in steps):
            return self._outcomes(Ending.IN_DOUBT, notes=left, way_on="survey --deep")
        return self._outcomes(Ending.ROLLED_BACK, notes=left)

    async def outcomes_of(self, error: Exception) -> list[Outcome]:
        """Describe work that ended in an exception, with all that the journals say was kept."""
        if not isinstance(error, LostError):
            with suppress(Exception):
                for member in self._members:
                    await member.reread()
        outcomes = {
            each.target.name: Outcome.of(each.target.name, error, unfinished=self.is_unfinished)
            for each in self._journals
        }
        for known in self._outcomes(Ending.UNCHANGED):
            outcome = outcomes[known.name]
            outcomes[known.name] = replace(outcome, notes=(*outcome.notes, *known.notes), result=known.result)
        return list(outcomes.values())

    async def _read(self) -> list[Transaction]:
        options = self._options
        for journal in self._journals:
            examiner = Examiner(journal, options.prober, options.policy)
            tell = partial(options.observer.doing, journal.target.name)
            self._members.append(Member(journal, examiner, await journal.read(), tell))
        numbers = sorted({step.transaction for member in self._members for step in member.record.plan.steps})
        return [Transaction(number, self._members) for number in numbers]

    def _refuse_if_anyone_is_absent(self) -> None:
        present = {journal.target.name for journal in self._journals}
        if absent := {name for member in self._members for name in member.record.plan.together_with} - present:
            raise SkipError(f"it moves together with {listing(sorted(absent), 3)}, which must be selected and running")

    async def _get_ready(self, transactions: Sequence[Transaction]) -> bool:
        """Make sure that the first transaction may go on. Tell whether that holds for the others too."""
        first = transactions[0]
        if first.is_unfinished:
            await refuse_if_edited([each for each in first.steps if each.is_in_effect], overwrite=False)
            to_do = (each for each in first.steps if each.member.record.mark(each.number) is not Mark.VERIFIED)
            await self._clear([] if State.UNDOING in first.states else [each.step for each in to_do])
            return False
        steps = [each for transaction in transactions for each in transaction.steps]
        try:
            for member in self._members:
                await refuse_if_stale(member, [each.step for each in steps if each.member is member])
            await self._clear([each.step for each in steps])
        except SkipError as error:
            for member in self._members:
                if member.record.state is not State.PARTLY_DONE:
                    await member.journal.log(State.SKIPPED, reason=str(error))
            raise
        for member in self._members:
            if member.journal.target.is_drained_for_fixes:  # draining may have taken an hour, and stopped services
                member.examiner.forget()
        return True

    async def _abort(self, transaction: Transaction, failure: StepError) -> list[Outcome] | None:
        """Return outcomes only if the undo fails or leaves a step, since no other transaction may follow then."""
        try:
            left = await transaction.abort(str(failure))
        except StepError as error:
            outcomes = await self.outcomes_of(StepError(str(failure), error.output or failure.output))
            return [replace(each, notes=(str(error), *each.notes)) for each in outcomes]
        if left:
            return self._outcomes(Ending.IN_DOUBT, str(failure), failure.output, left, way_on="survey --deep")
        return None

    async def _conclude(
        self, transactions: Sequence[Transaction], first: Transaction, failures: dict[Transaction, StepError]
    ) -> list[Outcome]:
        results = [await member.examiner.probe() for member in self._members]
        if failures:
            (_, failure), *others = failures.items()
            notes = [f"also failed: {_describe(each)}: {error}" for each, error in others]
            if kept := [_describe(each) for each in transactions if each.is_done]:
                notes += [f"undone, and verified to be: {listing(map(_describe, failures))}"]
                notes += [f"proven, and kept: {listing(kept)}"]
            else:
                notes += ["all is undone, and verified to be"]
            return self._outcomes(Ending.FAILED, str(failure), failure.output, notes)
        outcomes = []
        for member, result, outcome in zip(self._members, results, self._outcomes(Ending.FIXED), strict=True):
            known = {(each.code, each.subject) for each in first.before(member).findings}
            faults = (each for each in result.findings if each.severity is not Severity.INFO)
            new = [each for each in faults if (each.code, each.subject) not in known]
            ending = Ending.FIXED if member.record.to_undo() else Ending.UNCHANGED
            caveats = (member.record.plan.steps[index].do.caveat for index in member.record.to_undo())
            notes = [*outcome.notes, *dict.fromkeys(filter(None, caveats))]
            if member.journal.target.guest and ending is Ending.FIXED:
                notes.append("this is lost when the container is made anew: put the survey's lines in its Dockerfile")
            outcomes.append(replace(outcome, ending=ending, remaining=tuple(new), notes=tuple(notes)))
        return outcomes

    def _outcomes(
        self, ending: Ending, reason: str = "", output: str = "", notes: Sequence[str] = (), way_on: str = ""
    ) -> list[Outcome]:
        return [
            Outcome(
                member.journal.target.name,
                ending,
                reason,
                output,
                (*notes, *member.notes.values(), *member.record.kept),
                way_on=way_on,
                result=member.examiner.latest,
            )
            for member in self._members
        ]


def _describe(transaction: Transaction) -> str:
    """Name a transaction by its findings and their workloads, or else by its playbook."""
    codes = listing((goal.code for goal in transaction.goals), 2) or transaction.steps[0].step.playbook
    workloads = listing((goal.workload or goal.subject for goal in transaction.goals), 2)
    return f"{codes} in {workloads}" if workloads else codes
