"""Connections to many hosts, a bounded number at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fleetcuda.inventory import Host
from fleetcuda.remote.dialer import Dialer, hang_up
from fleetcuda.remote.host_keys import HostKeys
from fleetcuda.remote.keyring import AskSecret, Credentials, Keyring
from fleetcuda.remote.local import LocalTransport
from fleetcuda.remote.node import Node
from fleetcuda.remote.routes import Route, find_route
from fleetcuda.remote.ssh import SshTransport
from fleetcuda.remote.sudo import Sudo
from fleetcuda.remote.transport import Transport, UnreachableError


@dataclass(frozen=True)
class Settings:
    concurrency: int = 64
    per_node: int = 4
    connect_seconds: float | None = None
    accept_new_host_keys: bool = False
    sudo_password: str | None = field(default=None, repr=False)
    ask_passphrase: AskSecret | None = None
    #: Kept here so that a command which connects twice asks for a passphrase once.
    key_files: dict[Path, Credentials] = field(default_factory=dict, repr=False)


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._keyring = Keyring(settings.ask_passphrase, settings.key_files)
        self._host_keys = HostKeys(accept_new=settings.accept_new_host_keys)
        self._dialer = Dialer(self._keyring, self._host_keys, settings.connect_seconds)
        self._sudo = Sudo(settings.sudo_password)
        self._routes: dict[Host, Route] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._dialer.close()
        await self._keyring.close()

    @property
    def accepted_host_keys(self) -> dict[str, str]:
        """The fingerprints recorded under `accept_new_host_keys`, by host."""
        return self._host_keys.accepted

    async def unlock_keys(self, hosts: Iterable[Host]) -> None:
        """Ask for passphrases now, before any deadline runs. A bad route is reported on connecting."""
        for host in hosts:
            with suppress(UnreachableError):
                route = self._route(host) if host.transport == "ssh" else None
                while route:
                    await self._keyring.credentials(route)
                    route = route.via

    def slot(self) -> asyncio.Semaphore:
        """Hold this while connected to a host."""
        return self._slots

    @asynccontextmanager
    async def connect(self, host: Host) -> AsyncIterator[Node]:
        """Raises UnreachableError."""
        async with self._transport(host) as transport:
            node = Node(transport, sudo=self._sudo if host.sudo else None, slots=self._settings.per_node)
            await node.settle_sudo()
            yield node

    @asynccontextmanager
    async def _transport(self, host: Host) -> AsyncIterator[Transport]:
        if host.transport == "local":
            yield LocalTransport()
            return
        connection = await self._dialer.dial(self._route(host))
        try:
            yield SshTransport(connection)
        finally:
            await hang_up(connection)

    def _route(self, host: Host) -> Route:
        if host not in self._routes:
            self._routes[host] = find_route(host)
        return self._routes[host]
