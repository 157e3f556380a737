"""Keeps a host out of service while it is fixed, and waits until its GPUs are no longer at work."""

import asyncio
import time
from collections.abc import Callable, Sequence

from fleetcuda.inventory import Target
from fleetcuda.remedy.busy import why_gpus_are_busy
from fleetcuda.remedy.drainers import Drainer, HookDrainer, SchedulerDrainer
from fleetcuda.remedy.journal import Journal, journal_key
from fleetcuda.remedy.outcomes import SkipError
from fleetcuda.remedy.plan import Step
from fleetcuda.text import without_secrets

_POLL_SECONDS = 2


class Drain:
    """Drains and undrains one host. For a container, that is its node."""

    def __init__(self, node: Journal, tell: Callable[[str], None], stopping: asyncio.Event, *, force: bool) -> None:
        self._node = node
        self._tell = tell
        self._stopping = stopping
        self._force = force
        hooks, scheduler = HookDrainer(node), node.target.scheduler
        of_scheduler: list[Drainer] = [SchedulerDrainer(node, scheduler)] if scheduler else []
        self._drainers = [*of_scheduler, *([hooks] if node.target.hooks.drain else [])]
        self._judges = [*of_scheduler, hooks]
        self._drained: list[Drainer] = []

    async def clear(self, targets: Sequence[Target], steps: Sequence[Step]) -> None:
        """Make the host ready for the steps. Raises SkipError, StepError or LostError."""
        if not steps:
            return
        disturbs = any(step.is_disturbing for step in steps)
        if self._drainers:
            await self._node.must(f'mkdir -p "$RUN/at-work" && touch {_at_work(targets)}')
        for drainer in (each for each in self._drainers if each not in self._drained):
            self._tell("draining")
            await self._drain(drainer)
            self._drained.append(drainer)
        if self._force or not (self._drainers or disturbs):
            return
        patience = self._node.target.hooks.wait if self._drainers else 0
        deadline = time.monotonic() + patience
        while why := await self._why_busy(targets, steps if disturbs else ()):
            if time.monotonic() >= deadline or self._stopping.is_set():
                waited = f" after waiting {patience} s" if self._drainers and not self._stopping.is_set() else ""
                raise SkipError(f"busy{waited}: {why}. --force goes on regardless")
            self._tell(f"waiting for work to end: {without_secrets(why)}")
            await asyncio.sleep(_POLL_SECONDS)

    async def settle(self, targets: Sequence[Target]) -> None:
        """Note that the targets are sound again. The node remembers the others, for whoever comes to undrain it."""
        if self._drainers:
            await self._node.must(f"rm -f {_at_work(targets)}")

    async def release(self) -> str | None:
        """Undo our own drains and no other, and return a remark for the operator. Raises StepError or LostError."""
        claimants = {each: await _claimant(self._node, each.claim) for each in reversed(self._drainers)}
        ours = [each for each, run in claimants.items() if run == self._node.run]
        if (ours or self._drained) and (await self._node.call('ls "$RUN/at-work" 2>/dev/null')).text.strip():
            for drainer in self._drainers:
                await self._drain(drainer)  # whoever had drained it may have undone that meanwhile
                await drainer.note_doubt()
            return "its host stays drained until resume or rollback succeeds for all on it"
        remarks = [
            f"run {run} has drained it: it stays so until that run is resumed or rolled back, by its name"
            if (run := claimants[each])
            else "it was drained by someone else, and stays so"
            for each in self._drained
            if each not in ours
        ]
        for drainer in ours:
            self._tell("undraining")
            remarks += filter(None, [await drainer.undrain()])
            await self._node.must(f'rm -f "$STATE/{drainer.claim}"')
        return "; ".join(remarks) or None

    async def _drain(self, drainer: Drainer) -> None:
        if not await drainer.is_drained():
            # Recorded first: after a crash between the two, undraining a host that is not drained is harmless.
            await self._node.must(f'echo "$FC_RUN" >"$STATE/{drainer.claim}" && sync "$STATE/{drainer.claim}"')
            await drainer.drain()

    async def _why_busy(self, targets: Sequence[Target], disturbing: Sequence[Step]) -> str | None:
        for judge in self._judges:
            if why := await judge.why_busy():
                return why
        return await why_gpus_are_busy(self._node, targets, disturbing) if disturbing else None


async def drained_by(node: Journal) -> str:
    """Return the run that has drained the host, or nothing. Raises LostError."""
    return await _claimant(node, HookDrainer.claim) or await _claimant(node, SchedulerDrainer.claim)


async def _claimant(node: Journal, claim: str) -> str:
    return (await node.call(f'cat "$STATE/{claim}" 2>/dev/null')).text.strip()


def _at_work(targets: Sequence[Target]) -> str:
    return " ".join(f'"$RUN/at-work/{journal_key(target)}"' for target in targets)
