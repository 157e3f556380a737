"""What the schedulers share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from fleetcuda.remote import Node, Reply, shell
from fleetcuda.remote.local import LocalTransport
from fleetcuda.remote.transport import Limits
from fleetcuda.text import last_line, without_secrets

_SECONDS = 120


class SchedulerError(Exception):
    """The scheduler's command failed, or did not answer."""


@dataclass(frozen=True)
class ListedNode:
    name: str
    address: str = ""
    groups: tuple[str, ...] = ()
    has_gpus: bool = False


@dataclass(frozen=True)
class Standing:
    """Whether a node takes new work, and the reason that is recorded on it."""

    is_out: bool
    reason: str = ""
    #: Whether it is also out for a cause that the end of a drain must not touch.
    is_down: bool = False


def this_machine() -> Node:
    return Node(LocalTransport(), sudo=None, slots=1)


class Scheduler(ABC):
    """Runs its commands on `machine`. Every method may raise SchedulerError or UnreachableError."""

    title: ClassVar[str]
    #: The program that lists its nodes.
    program: ClassVar[str]
    #: Where its commands run unless the inventory says otherwise: "host" or "controller".
    runs_on: ClassVar[str]

    def __init__(self, machine: Node) -> None:
        self._machine = machine

    @abstractmethod
    async def nodes(self, selector: str = "") -> list[ListedNode]:
        """List the nodes of a partition or with a label, or all."""

    @abstractmethod
    async def standing(self, node: str) -> Standing | None:
        """Return None if it knows no such node."""

    @abstractmethod
    async def take_out(self, node: str, reason: str) -> None:
        """Send it no new work. On a node that is out already, this replaces the reason."""

    @abstractmethod
    async def clear(self, node: str) -> str | None:
        """Do what it can to have the node's work end, and say what is still there."""

    @abstractmethod
    async def put_back(self, node: str) -> None: ...

    async def _try(self, *command: str) -> Reply:
        script = f'PATH="$PATH:/usr/local/bin:/snap/bin"\nexec 2>&1\n{shell.call(*command)}'
        reply = await self._machine.run(script, Limits(_SECONDS, _SECONDS), what=shell.join(command))
        if reply.cut_short:
            raise SchedulerError(f"{command[0]}: {reply.cut_short}")
        return reply

    async def _run(self, *command: str) -> str:
        return self._checked(await self._try(*command))

    def _checked(self, reply: Reply) -> str:
        if reply.exit_status != 0:
            raise SchedulerError(f"{self.title} says: {without_secrets(last_line(reply.text)) or 'nothing'}")
        return reply.text
