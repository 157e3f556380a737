"""What both SSH clients keep to: one connection per jump host, and a few handshakes per sshd at a time."""

import asyncio
import logging
import os
import random
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Generic, Protocol, Self, TypeVar
from weakref import WeakValueDictionary

from fleetcuda.inventory import Host
from fleetcuda.remote.refusals import DroppedError
from fleetcuda.remote.transport import UnreachableError

# sshd starts to drop handshakes at ten (MaxStartups), and other people log in too.
HANDSHAKES_PER_SSHD = 8
DEFAULT_CONNECT_SECONDS = 15
KEEPALIVE_SECONDS = 15
_BACKOFF_SECONDS = (0.2, 0.5, 1, 2)
_MAX_HOPS = 8
_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?(?P<host>\[.+\]|[^:]+)(?::(?P<port>\d+))?")

log = logging.getLogger(__name__)


class Way(Protocol):
    """Equal ways lead to the same account on the same sshd."""

    @property
    def alias(self) -> str: ...
    @property
    def user(self) -> str: ...
    @property
    def hostname(self) -> str: ...
    @property
    def port(self) -> int: ...
    @property
    def via(self) -> Self | None: ...


class Link(Protocol):
    def is_closed(self) -> bool: ...
    def close(self) -> None: ...
    async def wait_closed(self) -> None: ...


T = TypeVar("T")
W = TypeVar("W", bound=Way)
L = TypeVar("L", bound=Link)


class Dialing(ABC, Generic[W, L]):
    def __init__(self) -> None:
        self._handshakes: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
        self._jump_turns: dict[W, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._jumps: dict[W, L | UnreachableError] = {}

    async def dial(self, way: W) -> L:
        """Raises UnreachableError."""
        return await again_if_dropped(lambda: self._attempt(way), _BACKOFF_SECONDS)

    async def close(self) -> None:
        for jump in reversed(self._jumps.values()):
            if not isinstance(jump, UnreachableError):
                await hang_up(jump)

    @abstractmethod
    async def _log_in(self, way: W, tunnel: L | None) -> L:
        """Raises UnreachableError."""

    async def _attempt(self, way: W) -> L:
        tunnel = await self._jump(way.via) if way.via else None
        sshd = (way.via, way.hostname, way.port)
        turns = self._handshakes.setdefault(sshd, asyncio.Semaphore(HANDSHAKES_PER_SSHD))
        async with turns:
            through = f" through {way.via.alias}" if way.via else ""
            log.info("logging in to %s@%s port %s%s", way.user, way.hostname, way.port, through)
            return await self._log_in(way, tunnel)

    async def _jump(self, way: W) -> L:
        async with self._jump_turns[way]:
            jump = self._jumps.get(way)
            if jump is None or (not isinstance(jump, UnreachableError) and jump.is_closed()):
                try:
                    jump = await self.dial(way)
                except UnreachableError as error:
                    jump = UnreachableError(f"jump host {way.alias}: {error.reason}", error.detail)
                self._jumps[way] = jump
        if isinstance(jump, UnreachableError):
            raise jump
        return jump


async def again_if_dropped(attempt: Callable[[], Awaitable[T]], pauses: Iterable[float]) -> T:
    """A busy sshd drops handshakes at random. The pauses vary, so that those it dropped do not come back together."""
    for pause in pauses:
        try:
            return await attempt()
        except DroppedError:
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))
    return await attempt()


async def hang_up(link: Link) -> None:
    link.close()
    await link.wait_closed()


def check_hop(host: Host, depth: int) -> None:
    """Raises UnreachableError where no client could get there."""
    if depth > _MAX_HOPS:
        raise UnreachableError("the jump hosts in the SSH config form a loop")
    if host.identity_file and not os.access(host.identity_file, os.R_OK):
        raise UnreachableError(f"identity_file {host.identity_file} does not exist, or cannot be read")


def last_jump(host: Host, configured: str | None, port: int) -> Host | None:
    """The hop just before the host, with the host's key and files. Raises UnreachableError."""
    jump = host.jump or configured
    if not jump or jump.lower() == "none":
        return None
    earlier, _, last = jump.rpartition(",")
    if not (hop := _HOP.fullmatch(last.strip())):
        raise UnreachableError(f'"{jump}" is not a jump host like user@bastion:22')
    address, hop_port = hop["host"].strip("[]"), int(hop["port"]) if hop["port"] else None
    if not earlier and address == host.address and (hop_port or 22) == port:
        return None  # a setting for all hosts also matches the bastion itself
    return replace(host, address=address, user=hop["user"], port=hop_port, jump=earlier, ssh_options=())
