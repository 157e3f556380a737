"""Host by host, rack by rack, until the work is done or the budget for failures is spent."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host, Target
from fleetcuda.remedy.draining import Drain
from fleetcuda.remedy.executor import Executor, Orders
from fleetcuda.remedy.outcomes import Ending, Outcome
from fleetcuda.remedy.site import LostError, Site, SkipError, StepError
from fleetcuda.remote import Fleet, Node, UnreachableError
from fleetcuda.remote.settings import check_number
from fleetcuda.text import count

Work = Callable[[Executor], Awaitable[Outcome]]
Batch = list[list[Target]]


@dataclass(frozen=True)
class Pace:
    """Counts are of hosts: a node and its containers go together, one container after another."""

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
        """No batch spans two racks, except the canaries'."""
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
    def __init__(self, fleet: Fleet, orders: Orders, pace: Pace, work: Work) -> None:
        self._fleet = fleet
        self._orders = orders
        self._pace = pace
        self._work = work
        self._outcomes: dict[str, Outcome] = {}
        self._failed: set[str] = set()
        self._stopping = asyncio.Event()
        self._why_stopped = ""

    def stop(self, why: str) -> None:
        """Targets in progress are finished or undone, and no other is started."""
        self._why_stopped = self._why_stopped or why
        self._stopping.set()

    def record(self, outcome: Outcome) -> None:
        self._count(outcome)
        self._orders.observer.ended(outcome)

    def _count(self, outcome: Outcome) -> None:
        self._outcomes[outcome.name] = outcome
        if outcome.is_failure:
            self._failed.add(outcome.name)
        if len(self._failed) > self._pace.max_failures:
            self.stop(f"stopped after {count(len(self._failed), 'failure')}")

    async def run(self, targets: Sequence[Target]) -> list[Outcome]:
        batches = self._pace.batches([target for target in targets if target.name not in self._outcomes])
        for number, batch in enumerate(batches):
            if number and self._pace.pause and not self._stopping.is_set():
                self._orders.observer.announce(f"pausing for {self._pace.pause:g} s")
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

    async def _visit(self, targets: list[Target]) -> None:
        try:
            async with self._fleet.slot(targets[0].host), self._fleet.connect(targets[0].host) as node:
                await self._work_through(node, targets)
        except (UnreachableError, LostError, SkipError, StepError) as error:
            waiting = [target.name for target in targets if target.name not in self._outcomes]
            # The host counts as one failure, however many containers it has.
            for name in waiting[: None if isinstance(error, SkipError) else 1]:
                self.record(outcome_of(name, error))
            self._pass_over(waiting, str(error))

    async def _work_through(self, node: Node, targets: list[Target]) -> None:
        orders = self._orders
        host = Site(node, orders.inventory.find(targets[0].host.name), orders.run)
        drain = Drain(
            host, lambda what: orders.observer.doing(host.target.name, what), self._stopping, force=orders.force
        )
        async with self._lock(host, targets) if host.target.hooks.drain else nullcontext():
            for target in targets:
                site = host if target.container is None else Site(node, target, orders.run)
                outcome = await self._work_on(site, drain)
                self._count(outcome)
                is_last = target is targets[-1] or outcome.leaves_doubt or self._stopping.is_set()
                outcome = await self._settle(drain, target, outcome, release=is_last)
                self.record(outcome)
                if is_last or outcome.leaves_doubt:
                    break
        if outcome.leaves_doubt:
            self._pass_over([target.name for target in targets], f"{outcome.name} on the same node is not sound")

    async def _work_on(self, site: Site, drain: Drain) -> Outcome:
        self._orders.observer.doing(site.target.name, "taking the lock")
        executor = Executor(site, self._orders, partial(drain.clear, site.target))
        try:
            async with self._lock(site, [site.target]):
                return await self._work(executor)
        except (LostError, SkipError, StepError) as error:
            return replace(outcome_of(site.target.name, error), unfinished=executor.unfinished)

    @asynccontextmanager
    async def _lock(self, site: Site, targets: list[Target]) -> AsyncIterator[None]:
        """Where it is refused, the targets' journals say so: a run that looks cut off is what rollback picks."""
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(site.locked(break_lock=self._orders.break_lock))
            except SkipError:
                for target in targets:
                    await Site(site.node, target, site.run).call("give_up_unstarted")
                raise
            yield

    async def _settle(self, drain: Drain, target: Target, last: Outcome, *, release: bool) -> Outcome:
        """The outcome, with what became of the host's drain."""
        try:
            if not last.leaves_doubt:
                await drain.settle(target)
            remark = await drain.release() if release else None
        except (LostError, StepError) as error:
            ending = last.ending if last.ending is Ending.LOST else Ending.IN_DOUBT
            return replace(last, ending=ending, notes=(*last.notes, f"its host may still be drained: {error}"))
        return replace(last, notes=(*last.notes, remark)) if remark else last

    def _pass_over(self, names: list[str], why: str) -> None:
        for name in names:
            self._outcomes.setdefault(name, Outcome(name, Ending.NOT_STARTED, why))


def outcome_of(name: str, error: Exception) -> Outcome:
    if isinstance(error, SkipError):
        return Outcome(name, Ending.SKIPPED, str(error))
    if isinstance(error, StepError):
        return Outcome(name, Ending.FAILED, str(error), error.output)
    return Outcome(
        name, Ending.LOST, str(error), notes=("what it was doing may have finished; resume or rollback looks first",)
    )
