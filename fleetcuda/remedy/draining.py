"""Takes a host out of service with the inventory's hooks, and asks whether its GPUs are at work."""

import asyncio
import time
from collections.abc import Callable, Sequence

from fleetcuda.inventory import Host, Target
from fleetcuda.remedy.plan import Step
from fleetcuda.remedy.site import Site, SkipError, StepError, why_failed
from fleetcuda.remote import Node, Reply, shell
from fleetcuda.remote.local import LocalTransport
from fleetcuda.resources import source
from fleetcuda.text import last_line, listing

# An idle GPU shows a few MiB in use, and one that drives a display a few hundred.
_IDLE_MIB = 512
_HOOK_SECONDS = 120
_POLL_SECONDS = 2


class Drain:
    """A node and its containers are one failure domain, so `site` is always the node."""

    def __init__(self, site: Site, tell: Callable[[str], None], stopping: asyncio.Event, *, force: bool) -> None:
        self._site = site
        self._hooks = site.target.hooks
        self._tell = tell
        self._stopping = stopping
        self._force = force
        self._drained = False

    async def clear(self, target: Target, steps: Sequence[Step]) -> None:
        """Makes the host ready for the steps. Raises SkipError, StepError or LostError."""
        if not steps:
            return
        hooks, disturbs = self._hooks, any(step.is_disturbing for step in steps)
        if hooks.drain:
            await self._site.must(f'mkdir -p "$RUN/at-work" && : >{_at_work(target)}', "cannot write the journal")
        if hooks.drain and not self._drained:
            await self._drain(hooks.drain)
        if self._force or not (hooks.drain or disturbs):
            return
        deadline = time.monotonic() + (hooks.wait if hooks.drain else 0)
        while why := await self._why_busy(gpus=disturbs):
            if time.monotonic() >= deadline or self._stopping.is_set():
                waited = f" after waiting {hooks.wait} s" if hooks.drain else ""
                raise SkipError(f"busy{waited}: {why}. --force goes on regardless")
            self._tell(f"waiting for work to end: {why}")
            await asyncio.sleep(_POLL_SECONDS)

    async def settle(self, target: Target) -> None:
        """The target is sound again. The node remembers those that are not, for whoever comes to undrain it."""
        if self._hooks.drain:
            await self._site.must(f"rm -f {_at_work(target)}", "cannot write the journal")

    async def release(self) -> str | None:
        """Undoes our own drain and no other. Returns a remark for the operator. Raises StepError or LostError."""
        if not self._hooks.undrain or not await self._is_ours():
            return "it was drained by someone else, and stays so" if self._drained else None
        if (await self._site.call('ls "$RUN/at-work" 2>/dev/null')).text.strip():
            return "its host stays drained until resume or rollback succeeds for all on it"
        self._tell("undraining")
        await self._must(self._hooks.undrain, "undrain")
        await self._site.must('rm -f "$STATE/drained-by"', "cannot write the journal")
        return None

    async def _drain(self, script: str) -> None:
        self._tell("draining")
        asked = await self._hook(self._hooks.drained or "false")
        if asked.exit_status not in (0, 1):
            raise StepError(f"the drained hook could not tell: {last_line(asked.text)}", asked.text)
        if asked.exit_status == 1:
            # Recorded first: after a crash between the two, undraining a host that is not drained is harmless.
            claim = 'echo "$FC_RUN" >"$STATE/drained-by" && sync "$STATE/drained-by"'
            await self._site.must(claim, "cannot write the journal")
            await self._must(script, "drain")
        self._drained = True

    async def _is_ours(self) -> bool:
        return await drained_by(self._site) == self._site.run

    async def _why_busy(self, *, gpus: bool) -> str | None:
        if self._hooks.idle and (answer := await self._hook(self._hooks.idle)).exit_status != 0:
            return last_line(answer.text) or "the idle hook says so"
        if not gpus:
            return None
        seen = await self._site.ask(source("remedy/sh/busy.sh"))
        if processes := seen.values("process"):
            return f"{listing(processes, 2)} on the GPUs"
        if used := [int(mib) for mib in seen.values("memory") if mib.isdecimal() and int(mib[:9]) > _IDLE_MIB]:
            return f"{max(used):,} MiB of a GPU's memory is in use"
        return seen.first("unknown")

    async def _must(self, script: str, name: str) -> None:
        reply = await self._hook(script)
        if reply.exit_status != 0:
            raise StepError(f"the {name} hook failed: {why_failed(reply)}", reply.text)

    async def _hook(self, script: str) -> Reply:
        site = self._site
        if self._hooks.on == "controller":
            here = Node(LocalTransport(), sudo=None, slots=1)
            site = Site(here, Target(Host("controller", "controller", transport="local")))
        variables = {"FLEETCUDA_HOST": self._site.target.name, "FLEETCUDA_RUN": self._site.run}
        command = shell.call("/bin/sh", "-ec", script)
        return await site.call(
            f"{shell.exports(variables)}PATH=$FC_CALLER_PATH:$PATH\nunset LC_ALL\n{command}", _HOOK_SECONDS
        )


async def drained_by(node: Site) -> str:
    """The run that has drained the host, or nothing. Raises LostError."""
    return (await node.call('cat "$STATE/drained-by" 2>/dev/null')).text.strip()


def _at_work(target: Target) -> str:
    return f'"$RUN/at-work/{target.container or "host"}"'
