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


class AnyRoute(Protocol):
    """How either client reaches a host. Equal routes lead to the same account on the same sshd."""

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


class Connection(Protocol):
    def is_closed(self) -> bool: ...
    def close(self) -> None: ...
    async def wait_closed(self) -> None: ...


T = TypeVar("T")
R = TypeVar("R", bound=AnyRoute)
C = TypeVar("C", bound=Connection)


class BaseDialer(ABC, Generic[R, C]):
    """Opens connections through jump hosts. A subclass does the login itself."""

    def __init__(self) -> None:
        self._handshakes: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
        self._jump_turns: dict[R, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._jumps: dict[R, C | UnreachableError] = {}

    async def dial(self, route: R) -> C:
        """Connect and log in, trying again where a busy sshd drops the handshake. Raises UnreachableError."""
        return await again_if_dropped(lambda: self._attempt(route), _BACKOFF_SECONDS)

    async def close(self) -> None:
        for jump in reversed(self._jumps.values()):
            if not isinstance(jump, UnreachableError):
                await hang_up(jump)

    @abstractmethod
    async def _log_in(self, route: R, tunnel: C | None) -> C:
        """Log in once, through `tunnel` if there is a jump host. Raises UnreachableError."""

    async def _attempt(self, route: R) -> C:
        tunnel = await self._jump(route.via) if route.via else None
        sshd = (route.via, route.hostname, route.port)
        turns = self._handshakes.setdefault(sshd, asyncio.Semaphore(HANDSHAKES_PER_SSHD))
        async with turns:
            through = f" through {route.via.alias}" if route.via else ""
            log.info("logging in to %s@%s port %s%s", route.user, route.hostname, route.port, through)
            return await self._log_in(route, tunnel)

    async def _jump(self, route: R) -> C:
        async with self._jump_turns[route]:
            jump = self._jumps.get(route)
            if jump is None or (not isinstance(jump, UnreachableError) and jump.is_closed()):
                try:
                    jump = await self.dial(route)
                except UnreachableError as error:
                    jump = UnreachableError(f"jump host {route.alias}: {error.reason}", error.detail)
                self._jumps[route] = jump
        if isinstance(jump, UnreachableError):
            raise jump
        return jump


async def again_if_dropped(attempt: Callable[[], Awaitable[T]], pauses: Iterable[float]) -> T:
    """Try again after each pause. The pauses vary, so that those a busy sshd dropped do not come back together."""
    for pause in pauses:
        try:
            return await attempt()
        except DroppedError:
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))
    return await attempt()


async def hang_up(connection: Connection) -> None:
    connection.close()
    await connection.wait_closed()


def check_hop(host: Host, depth: int) -> None:
    """Raise UnreachableError for a loop of jump hosts, or a key file that cannot be read."""
    if depth > _MAX_HOPS:
        raise UnreachableError("the jump hosts in the SSH config form a loop")
    if host.identity_file and not os.access(host.identity_file, os.R_OK):
        raise UnreachableError(f"identity_file {host.identity_file} does not exist, or cannot be read")


def last_jump(host: Host, configured: str | None, port: int) -> Host | None:
    """Return the jump host just before a host, with that host's key and files. Raises UnreachableError."""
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
