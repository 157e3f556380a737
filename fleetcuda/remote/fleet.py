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
    from fleetcuda.remote.clustershell import Tree
    from fleetcuda.remote.dialer import Dialer


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._sudo = Sudo(settings.sudo_password)
        self._openssh = OpenSshDialer(settings)
        self._dialers: list[Dialer | OpenSshDialer | Tree] = [self._openssh]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for dialer in self._dialers:
            await dialer.close()

    @property
    def accepted_host_keys(self) -> dict[str, str]:
        """The fingerprints recorded under `accept_new_host_keys`, by host."""
        return {host: key for dialer in self._dialers for host, key in dialer.accepted_host_keys.items()}

    async def prepare(self, hosts: Iterable[Host]) -> None:
        """Before any deadline runs: asks for passphrases, and checks that ClusterShell's tree can be used.

        A bad route is reported on connecting. Raises InputError.
        """
        for host in map(self._settings.applied_to, hosts):
            if host.transport == "ssh":
                await self._built_in.unlock_keys(host)
            elif host.transport == "clustershell":
                self._tree.check(host)

    def slot(self, host: Host) -> AbstractAsyncContextManager[None]:
        """Hold this while connected to the host. Gateways add their own slots. Raises UnreachableError."""
        if self._settings.applied_to(host).transport == "clustershell":
            return self._tree.slot(host)
        return self._slots

    def bastions_among(self, hosts: Iterable[Host]) -> set[str]:
        from fleetcuda.remote.bastions import bastions_among

        return bastions_among(map(self._settings.applied_to, hosts))

    @asynccontextmanager
    async def connect(self, host: Host, *, read_only: bool = False) -> AsyncIterator[Node]:
        """Only a `read_only` script may be run again, where its gateway is lost. Raises UnreachableError."""
        host = self._settings.applied_to(host)
        sudo = self._sudo if host.sudo else None
        if host.transport == "clustershell":
            async with self._tree.connect(host, sudo, read_only=read_only) as node:
                yield node
            return
        async with self._transport(host) as transport:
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

    @cached_property
    def _tree(self) -> "Tree":
        from fleetcuda.remote.clustershell import Tree

        self._dialers.append(tree := Tree(self._settings))
        return tree
