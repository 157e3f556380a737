"""Connections to many hosts, a bounded number at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Self

from fleetcuda.inventory import Host
from fleetcuda.remote.local import LocalTransport
from fleetcuda.remote.node import Node
from fleetcuda.remote.openssh import OpenSshDialer
from fleetcuda.remote.settings import Settings
from fleetcuda.remote.sudo import Sudo
from fleetcuda.remote.transport import Transport

if TYPE_CHECKING:
    from fleetcuda.remote.dialer import Dialer


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._sudo = Sudo(settings.sudo_password)
        self._openssh = OpenSshDialer(settings)
        self._dialers: list[Dialer | OpenSshDialer] = [self._openssh]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for dialer in self._dialers:
            await dialer.close()

    @property
    def accepted_host_keys(self) -> dict[str, str]:
        """The fingerprints recorded under `accept_new_host_keys`, by host."""
        return {host: key for dialer in self._dialers for host, key in dialer.accepted_host_keys.items()}

    async def unlock_keys(self, hosts: Iterable[Host]) -> None:
        """Ask for passphrases now, before any deadline runs. A bad route is reported on connecting."""
        for host in map(self._settings.applied_to, hosts):
            if host.transport == "ssh":
                await self._built_in.unlock_keys(host)

    def slot(self) -> asyncio.Semaphore:
        """Hold this while connected to a host."""
        return self._slots

    @asynccontextmanager
    async def connect(self, host: Host) -> AsyncIterator[Node]:
        """Raises UnreachableError."""
        host = self._settings.applied_to(host)
        async with self._transport(host) as transport:
            sudo = self._sudo if host.sudo else None
            node = Node(transport, sudo=sudo, slots=self._settings.per_node, name=host.name)
            await node.settle_sudo()
            yield node

    def _transport(self, host: Host) -> AbstractAsyncContextManager[Transport]:
        if host.transport == "local":
            return nullcontext(LocalTransport())
        return (self._openssh if host.transport == "openssh" else self._built_in).connect(host)

    @cached_property
    def _built_in(self) -> "Dialer":
        from fleetcuda.remote.dialer import Dialer  # asyncssh is slow to load, and most commands need none

        self._dialers.append(dialer := Dialer(self._settings))
        return dialer
