"""A target's journal and its lock. Both live on the target, so any controller can go on from them."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from fleetcuda.errors import StepError
from fleetcuda.inventory import Target
from fleetcuda.probe.sections import Section
from fleetcuda.remedy.outcomes import SkipError
from fleetcuda.remedy.record import Record, Share, operator, parse_records
from fleetcuda.remote import Node, Reply, shell
from fleetcuda.remote.target_shell import QUICK_SECONDS, TargetShell
from fleetcuda.resources import source
from fleetcuda.text import last_line, without_secrets

_LOCK_SECONDS = 7 * 86400
_LOCK_TRIES = 60


class Journal(TargetShell):
    """A shell on the target that also has the functions of journal.sh. Every method may raise LostError."""

    def __init__(self, node: Node, target: Target, run: str = "") -> None:
        super().__init__(node, target)
        self.run = run
        #: Further variables for its scripts, which say what this run may do.
        self.permissions: dict[str, str] = {}
        self._token = ""

    def script(self, body: str) -> str:
        variables = shell.assignments({"FC_RUN": self.run, "FC_TOKEN": self._token} | self.permissions)
        return super().script(f"{variables}{source('remedy/sh/journal.sh')}\n{body}")

    async def ask(self, body: str, seconds: float = QUICK_SECONDS) -> Section:
        return Section((await self.call(body, seconds)).text)

    async def must(self, body: str, what: str = "cannot write the journal", seconds: float = QUICK_SECONDS) -> Section:
        """Raises StepError unless the script succeeds."""
        reply = await self.call(body, seconds)
        if reply.exit_status != 0:
            raise StepError(f"{what}: {why_failed(reply)}", reply.text)
        return Section(reply.text)

    async def save(self, share: Share) -> None:
        await self.must(shell.call("save_share", share.model_dump_json(exclude_defaults=True), share.who))

    async def log(self, event: str, step: int | None = None, **detail: Any) -> None:
        entry = shell.call("log", event, "-" if step is None else str(step), json.dumps(detail) if detail else "")
        await self.must(f"require_lock\n{entry}")

    async def read(self) -> Record:
        """Read this run's record, once any job that an earlier controller started has ended. Raises SkipError."""
        for record in parse_records(await self.ask('wait_for_job && print_runs "$RUN"', _LOCK_SECONDS)):
            if isinstance(record, Record):
                return record
        raise SkipError(f"it has no journal of run {self.run}", "again")

    @asynccontextmanager
    async def locked(self, *, break_lock: bool = False) -> AsyncIterator[None]:
        """Hold the target's lock through a script that ends with our connection, so that a dead controller frees it.

        Raises SkipError if another controller has it.
        """
        if self._token:
            yield
            return
        self._token = secrets.token_hex(8)
        holder = f"{operator()}, run {self.run}, since {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        hold = shell.call("hold_lock", "break" if break_lock else "wait", holder)
        holding = asyncio.create_task(self.call(hold, _LOCK_SECONDS, queued=False))
        try:
            await self._await_lock(holding)
            yield
        finally:
            self._token = ""
            holding.cancel()
            await asyncio.gather(holding, return_exceptions=True)

    async def _await_lock(self, holding: asyncio.Task[Reply]) -> None:
        for _ in range(_LOCK_TRIES):
            if (await self.call("await_lock")).exit_status == 0:
                return
            if holding.done():
                reply = holding.result()
                if holders := Section(reply.text).values("locked"):
                    raise SkipError(
                        f"locked by {holders[0] or 'another controller'}. If that one is gone, add --break-lock"
                    )
                raise StepError(f"cannot take the lock: {why_failed(reply)}")
        raise StepError("cannot take the lock: it needs one more SSH session than the host allows (MaxSessions)")


def journal_key(target: Target) -> str:
    """Name a target as its host's journal does, in a form that can name a file."""
    return target.name.partition("/")[2].replace("/", "+") or "host"


def why_failed(reply: Reply) -> str:
    return last_line(without_secrets(reply.text)) or f"exit status {reply.exit_status}"
