"""The ways to take a host out of service: the inventory's hooks, and its scheduler."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from fleetcuda.errors import StepError
from fleetcuda.inventory import Host, Target
from fleetcuda.remedy.journal import Journal, why_failed
from fleetcuda.remedy.outcomes import SkipError
from fleetcuda.remote import Reply, UnreachableError, shell
from fleetcuda.remote.target_shell import LostError
from fleetcuda.schedulers import SCHEDULERS, SchedulerError
from fleetcuda.schedulers.base import Standing, this_machine
from fleetcuda.text import last_line

_HOOK_SECONDS = 120


class Drainer(ABC):
    """Every method may raise SkipError, StepError or LostError."""

    #: The file beside the host's journal that names the run which drained it this way.
    claim: ClassVar[str]

    @abstractmethod
    async def is_drained(self) -> bool: ...

    @abstractmethod
    async def drain(self) -> None: ...

    @abstractmethod
    async def why_busy(self) -> str | None: ...

    @abstractmethod
    async def undrain(self) -> str | None:
        """Undo our own drain. Return a remark if the host must stay out all the same."""

    async def note_doubt(self) -> None:  # noqa: B027 - hooks have nowhere to say it
        """Say on our own drain that the host is not sound."""


class HookDrainer(Drainer):
    claim = "drained-by"

    def __init__(self, host: Journal) -> None:
        self._host = host
        self._hooks = host.target.hooks

    async def is_drained(self) -> bool:
        asked = await self._run(self._hooks.drained or "false")
        if asked.exit_status not in (0, 1):
            raise StepError(f"the drained hook could not tell: {last_line(asked.text)}", asked.text)
        return asked.exit_status == 0

    async def drain(self) -> None:
        await self._must(self._hooks.drain, "drain")

    async def why_busy(self) -> str | None:
        if self._hooks.idle and (answer := await self._run(self._hooks.idle)).exit_status != 0:
            return last_line(answer.text) or "the idle hook says so"
        return None

    async def undrain(self) -> None:
        await self._must(self._hooks.undrain, "undrain")

    async def _must(self, script: str | None, name: str) -> None:
        reply = await self._run(script or "")
        if reply.exit_status != 0:
            raise StepError(f"the {name} hook failed: {why_failed(reply)}", reply.text)

    async def _run(self, script: str) -> Reply:
        where = self._host
        if self._hooks.on == "controller":
            where = Journal(this_machine(), Target(Host("controller", "controller", transport="local")))
        variables = {"FLEETCUDA_HOST": self._host.target.name, "FLEETCUDA_RUN": self._host.run}
        command = shell.call("/bin/sh", "-ec", script)
        return await where.call(
            f"{shell.exports(variables)}PATH=$FC_CALLER_PATH:$PATH\nunset LC_ALL\n{command}", _HOOK_SECONDS
        )


class SchedulerDrainer(Drainer):
    """A drain is ours only while the scheduler shows our own reason on it."""

    claim = "drained-in-scheduler-by"

    def __init__(self, host: Journal, name: str) -> None:
        kind = SCHEDULERS[name]
        self._host = host
        self._scheduler = kind(host.node if (host.target.hooks.on or kind.runs_on) == "host" else this_machine())
        self._ours = f"fleetcuda run {host.run}:"
        self._node = ""

    async def is_drained(self) -> bool:
        with _failing_as(SkipError):
            return (await self._standing()).is_out

    async def drain(self) -> None:
        with _failing_as(SkipError):
            await self._scheduler.take_out(self._node, f"{self._ours} being fixed")

    async def why_busy(self) -> str | None:
        with _failing_as(SkipError):
            if not (await self._standing()).is_out:
                raise SchedulerError(f"someone has put it back into service in {self._scheduler.title}")
            return await self._scheduler.clear(self._node)

    async def undrain(self) -> str | None:
        with _failing_as(StepError):
            standing = await self._standing()
            if standing.reason.startswith(self._ours) and not standing.is_down:
                await self._scheduler.put_back(self._node)
            elif standing.is_out:
                return f"it stays out of service in {self._scheduler.title}: {standing.reason or 'no reason is given'}"
        return None

    async def note_doubt(self) -> None:
        with _failing_as(StepError):
            standing = await self._standing()
            if standing.is_out and standing.reason.startswith(self._ours):
                await self._scheduler.take_out(self._node, f"{self._ours} in doubt, until it is resumed or rolled back")

    async def _standing(self) -> Standing:
        """The scheduler knows the host by its name in the inventory, or by its own."""
        names = [self._node or self._host.target.name]
        if not self._node:
            own = (await self._host.call("uname -n")).text.strip()
            names += [own, own.partition(".")[0]]
        for name in dict.fromkeys(each for each in names if each[:1].isalnum()):
            if standing := await self._scheduler.standing(name):
                self._node = name
                return standing
        raise SchedulerError(f"{self._scheduler.title} knows no node {names[0]}")


@contextmanager
def _failing_as(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except SchedulerError as error:
        raise kind(str(error)) from None
    except UnreachableError as error:
        raise LostError(error.reason) from None
