"""Takes a host out of service with the inventory's hooks, and asks whether its GPUs are at work."""

import asyncio
import time
from collections.abc import Callable, Sequence

from fleetcuda.errors import StepError
from fleetcuda.inventory import Host, Target
from fleetcuda.remedy.busy import why_gpus_are_busy
from fleetcuda.remedy.journal import Journal, why_failed
from fleetcuda.remedy.outcomes import SkipError
from fleetcuda.remedy.plan import Step
from fleetcuda.remote import Node, Reply, shell
from fleetcuda.remote.local import LocalTransport
from fleetcuda.text import last_line, without_secrets

_HOOK_SECONDS = 120
_POLL_SECONDS = 2


class Drain:
    """Drains and undrains one host. For a container, that is its node."""

    def __init__(self, node: Journal, tell: Callable[[str], None], stopping: asyncio.Event, *, force: bool) -> None:
        self._node = node
        self._hooks = node.target.hooks
        self._tell = tell
        self._stopping = stopping
        self._force = force
        self._drained = False

    async def clear(self, targets: Sequence[Target], steps: Sequence[Step]) -> None:
        """Make the host ready for the steps. Raises SkipError, StepError or LostError."""
        if not steps:
            return
        hooks, disturbs = self._hooks, any(step.is_disturbing for step in steps)
        if hooks.drain:
            await self._node.must(f'mkdir -p "$RUN/at-work" && touch {_at_work(targets)}')
        if hooks.drain and not self._drained:
            await self._drain(hooks.drain)
        if self._force or not (hooks.drain or disturbs):
            return
        deadline = time.monotonic() + (hooks.wait if hooks.drain else 0)
        while why := await self._why_busy(targets, steps if disturbs else ()):
            if time.monotonic() >= deadline or self._stopping.is_set():
                waited = f" after waiting {hooks.wait} s" if hooks.drain else ""
                raise SkipError(f"busy{waited}: {why}. --force goes on regardless")
            self._tell(f"waiting for work to end: {without_secrets(why)}")
            await asyncio.sleep(_POLL_SECONDS)

    async def settle(self, targets: Sequence[Target]) -> None:
        """Note that the targets are sound again. The node remembers the others, for whoever comes to undrain it."""
        if self._hooks.drain:
            await self._node.must(f"rm -f {_at_work(targets)}")

    async def release(self) -> str | None:
        """Undo our own drain and no other, and return a remark for the operator. Raises StepError or LostError."""
        if not self._hooks.undrain or not await self._is_ours():
            return "it was drained by someone else, and stays so" if self._drained else None
        if (await self._node.call('ls "$RUN/at-work" 2>/dev/null')).text.strip():
            return "its host stays drained until resume or rollback succeeds for all on it"
        self._tell("undraining")
        await self._must(self._hooks.undrain, "undrain")
        await self._node.must('rm -f "$STATE/drained-by"')
        return None

    async def _drain(self, script: str) -> None:
        self._tell("draining")
        asked = await self._hook(self._hooks.drained or "false")
        if asked.exit_status not in (0, 1):
            raise StepError(f"the drained hook could not tell: {last_line(asked.text)}", asked.text)
        if asked.exit_status == 1:
            # Recorded first: after a crash between the two, undraining a host that is not drained is harmless.
            claim = 'echo "$FC_RUN" >"$STATE/drained-by" && sync "$STATE/drained-by"'
            await self._node.must(claim)
            await self._must(script, "drain")
        self._drained = True

    async def _is_ours(self) -> bool:
        return await drained_by(self._node) == self._node.run

    async def _why_busy(self, targets: Sequence[Target], disturbing: Sequence[Step]) -> str | None:
        if self._hooks.idle and (answer := await self._hook(self._hooks.idle)).exit_status != 0:
            return last_line(answer.text) or "the idle hook says so"
        return await why_gpus_are_busy(self._node, targets, disturbing) if disturbing else None

    async def _must(self, script: str, name: str) -> None:
        reply = await self._hook(script)
        if reply.exit_status != 0:
            raise StepError(f"the {name} hook failed: {why_failed(reply)}", reply.text)

    async def _hook(self, script: str) -> Reply:
        node = self._node
        if self._hooks.on == "controller":
            here = Node(LocalTransport(), sudo=None, slots=1)
            node = Journal(here, Target(Host("controller", "controller", transport="local")))
        variables = {"FLEETCUDA_HOST": self._node.target.name, "FLEETCUDA_RUN": self._node.run}
        command = shell.call("/bin/sh", "-ec", script)
        return await node.call(
            f"{shell.exports(variables)}PATH=$FC_CALLER_PATH:$PATH\nunset LC_ALL\n{command}", _HOOK_SECONDS
        )


async def drained_by(node: Journal) -> str:
    """Return the run that has drained the host, or nothing. Raises LostError."""
    return (await node.call('cat "$STATE/drained-by" 2>/dev/null')).text.strip()


def _at_work(targets: Sequence[Target]) -> str:
    return " ".join(f'"$RUN/at-work/{target.container or "host"}"' for target in targets)
