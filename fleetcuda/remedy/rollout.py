"""Host by host, rack by rack, until the work is done or the budget for failures is spent."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from fleetcuda.errors import InputError, StepError
from fleetcuda.inventory import Host, Target
from fleetcuda.remedy.draining import Drain
from fleetcuda.remedy.executor import Executor, RunOptions
from fleetcuda.remedy.journal import Journal
from fleetcuda.remedy.outcomes import Ending, Outcome, SkipError
from fleetcuda.remedy.plan import TargetPlan
from fleetcuda.remedy.rebooting import RebootingError, allow_reboot, await_boot
from fleetcuda.remote import Fleet, UnreachableError
from fleetcuda.remote.settings import check_number
from fleetcuda.remote.target_shell import LostError
from fleetcuda.text import count

Work = Callable[[Executor], Awaitable[list[Outcome]]]
Batch = list[list[Target]]

_RECONNECT_SECONDS = 3


@dataclass(frozen=True)
class Pace:
    """How fast a rollout goes. It counts hosts, and a node with all its containers is one."""

    canary: int = 0
    batch: int = 1
    batch_is_percent: bool = False
    max_failures: int = 0
    pause: float = 0

    def __post_init__(self) -> None:
        check_number("canary", self.canary, at_least=0)
        check_number("batch", self.batch, at_least=1)
        check_number("max_failures", self.max_failures, at_least=0)
        check_number("pause", self.pause, at_least=0, whole=False)
        if self.batch_is_percent and self.batch > 100:
            raise InputError(f"batch should be at most 100 percent, not {self.batch}")

    def batches(self, targets: Sequence[Target]) -> list[Batch]:
        """Split the targets into batches. None spans two racks, except the canaries'."""
        racks: dict[str | None, dict[Host, list[Target]]] = {}
        for target in targets:
            racks.setdefault(target.rack, {}).setdefault(target.host, []).append(target)
        hosts = [on_host for rack in racks.values() for on_host in rack.values()]
        size = max(1, math.floor(len(hosts) * self.batch / 100)) if self.batch_is_percent else self.batch
        batches = [hosts[: self.canary]] if self.canary and hosts else []
        for rack in racks:
            rest = [on_host for on_host in hosts[self.canary :] if on_host[0].rack == rack]
            batches += [rest[start : start + size] for start in range(0, len(rest), size)]
        return batches


class Rollout:
    def __init__(
        self, fleet: Fleet, options: RunOptions, pace: Pace, work: Work, plans: Mapping[str, TargetPlan]
    ) -> None:
        self._fleet = fleet
        self._options = options
        self._plans = plans
        self._pace = pace
        self._work = work
        self._outcomes: dict[str, Outcome] = {}
        self._failed: set[frozenset[str]] = set()
        self._stopping = asyncio.Event()
        self._why_stopped = ""

    def stop(self, why: str) -> None:
        """Let the targets in progress finish or undo, and start no other."""
        self._why_stopped = self._why_stopped or why
        self._stopping.set()

    @property
    def has_stopped(self) -> bool:
        return self._stopping.is_set()

    @cached_property
    def _bastions(self) -> set[str]:
        return self._fleet.bastions_among({each.host for each in self._options.inventory.targets})

    def record(self, outcome: Outcome) -> None:
        self._count([outcome])
        self._options.observer.ended(outcome)

    def _count(self, outcomes: Sequence[Outcome]) -> None:
        """Hold outcomes against the budget for failures. Targets that move together count as one."""
        self._outcomes |= {each.name: each for each in outcomes}
        self._failed |= {self._team_of(each.name) for each in outcomes if each.is_failure}
        if len(self._failed) > self._pace.max_failures:
            self.stop(f"stopped after {count(len(self._failed), 'failure')}")

    async def run(self, targets: Sequence[Target]) -> list[Outcome]:
        batches = self._pace.batches([target for target in targets if target.name not in self._outcomes])
        for number, batch in enumerate(batches):
            if number and self._pace.pause and not self._stopping.is_set():
                self._options.observer.announce(f"pausing for {self._pace.pause:g} s")
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), self._pace.pause)
            if self._stopping.is_set():
                break
            await asyncio.gather(*map(self._visit, batch))
            if number == 0 and self._pace.canary:
                self._judge_canaries([self._outcomes.get(target.name) for on_host in batch for target in on_host])
        return [
            self._outcomes.get(target.name) or Outcome(target.name, Ending.NOT_STARTED, self._why_stopped)
            for target in targets
        ]

    def _judge_canaries(self, outcomes: list[Outcome | None]) -> None:
        if any(outcome and outcome.is_failure for outcome in outcomes):
            self.stop("a canary failed")
        elif all(outcome and outcome.ending is Ending.SKIPPED for outcome in outcomes):
            self.stop("every canary was skipped, so nothing is proven")

    def _team_of(self, name: str) -> frozenset[str]:
        return frozenset([name, *self._plans[name].together_with])

    async def _visit(self, targets: list[Target]) -> None:
        """Work on one host. Whatever goes wrong here costs no other."""
        try:
            async with self._fleet.slot(targets[0].host):
                await self._work_across_reboots(targets)
        except Exception as error:
            cause = LostError(error) if isinstance(error, UnreachableError) else error
            waiting = [target.name for target in targets if target.name not in self._outcomes]
            # The host counts as one failure, however many containers it has.
            for name in waiting[: None if isinstance(error, SkipError) else 1]:
                self.record(Outcome.of(name, cause))
            self._pass_over(waiting, str(error))

    async def _work_across_reboots(self, targets: list[Target]) -> None:
        """After a reboot the work goes on from the journal, as `resume` would have it."""
        options, name = self._options, targets[0].host.name
        patience, deadline = targets[0].hooks.reboot_wait, None
        while True:
            try:
                async with self._fleet.connect(targets[0].host) as node:
                    host = Journal(node, options.inventory.find(name), options.run)
                    if any(step.do.is_of_the_driver for each in targets for step in self._plans[each.name].steps):
                        await await_boot(host)
                    deadline = None
                    if options.reboot:
                        await allow_reboot(host, self._bastions)
                    return await self._work_through(host, [each for each in targets if each.name not in self._outcomes])
            except (LostError, UnreachableError) as error:
                if deadline is None and not isinstance(error, RebootingError):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + patience
                    options.observer.doing(name, f"rebooting: {error}")
                elif time.monotonic() > deadline:
                    self.stop(f"{name} did not come back from its reboot")
                    raise LostError(f"it was rebooted for its driver, and is not back after {patience:g} s") from None
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _work_through(self, host: Journal, targets: list[Target]) -> None:
        options, node = self._options, host.node
        drain = Drain(host, partial(options.observer.doing, host.target.name), self._stopping, force=options.force)
        teams: dict[frozenset[str], list[Journal]] = {}
        for target in targets:
            journal = host if target.is_host else Journal(node, target, options.run)
            teams.setdefault(self._team_of(target.name), []).append(journal)
        async with self._locks([host], targets) if host.target.is_drained_for_fixes else nullcontext():
            for number, team in enumerate(teams.values(), 1):
                outcomes = await self._work_on(team, drain)
                self._count(outcomes)
                is_last = number == len(teams) or outcomes[0].leaves_doubt or self._stopping.is_set()
                outcomes = await self._settle(drain, team, outcomes, release=is_last)
                for outcome in outcomes:
                    self.record(outcome)
                if is_last or outcomes[0].leaves_doubt:
                    break
        if outcomes[0].leaves_doubt:
            self._pass_over([target.name for target in targets], f"{outcomes[0].name} on the same node is not sound")

    async def _work_on(self, team: list[Journal], drain: Drain) -> list[Outcome]:
        targets = [journal.target for journal in team]
        executor = Executor(team, self._options, partial(drain.clear, targets))
        try:
            self._options.observer.doing(targets[0].name, "taking the lock")
            async with self._locks(team, targets):
                return await self._work(executor)
        except RebootingError:
            raise
        except Exception as error:
            return await executor.outcomes_of(error)

    @asynccontextmanager
    async def _locks(self, journals: list[Journal], targets: list[Target]) -> AsyncIterator[None]:
        """Hold the locks. A refusal is journalled, or else the run would look cut off to `rollback`."""
        async with AsyncExitStack() as stack:
            try:
                for journal in journals:
                    await stack.enter_async_context(journal.locked(break_lock=self._options.break_lock))
            except SkipError:
                for target in targets:
                    await Journal(journals[0].node, target, self._options.run).call("give_up_unstarted")
                raise
            yield

    async def _settle(
        self, drain: Drain, team: list[Journal], outcomes: list[Outcome], *, release: bool
    ) -> list[Outcome]:
        """Undrain the host if it is sound, and add what became of its drain to the outcomes."""
        try:
            if not outcomes[0].leaves_doubt:
                await drain.settle([journal.target for journal in team])
            remark = await drain.release() if release else None
        except Exception as error:
            note = f"its host may still be drained: {error if isinstance(error, LostError) else StepError.of(error)}"
            ending = Ending.LOST if outcomes[0].ending is Ending.LOST else Ending.IN_DOUBT
            way_on = "resume" if outcomes[0].ending is Ending.FIXED else ""
            return [replace(each, ending=ending, notes=(*each.notes, note), way_on=way_on) for each in outcomes]
        return [replace(each, notes=(*each.notes, remark)) for each in outcomes] if remark else outcomes

    def _pass_over(self, names: list[str], why: str) -> None:
        for name in names:
            self._outcomes.setdefault(name, Outcome(name, Ending.NOT_STARTED, why))
