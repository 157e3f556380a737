"""ClusterShell's tree as a transport: one connection per gateway, which logs in to the hosts behind it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host
from fleetcuda.remote.base_dialer import HANDSHAKES_PER_SSHD
from fleetcuda.remote.clustershell.config import Clush, Ssh
from fleetcuda.remote.clustershell.gateway import Gateway
from fleetcuda.remote.clustershell.topology import Chain, Route, Topology, chains
from fleetcuda.remote.clustershell.transport import TreeNode, TreeTransport
from fleetcuda.remote.node import Node
from fleetcuda.remote.settings import Settings
from fleetcuda.remote.sudo import Sudo

# With more, answers would wait for the controller until their deadlines pass.
_MOST_AT_A_TIME = 1024


class Tree:
    """Connects to hosts through gateways."""

    def __init__(self, settings: Settings) -> None:
        """Read clush.conf. Raises InputError."""
        self.accepted_host_keys: dict[str, str] = {}
        self._settings = settings
        self._clush = Clush.load(settings.connect_seconds)
        self._topology = cache(Topology)
        self._slots: dict[Route, asyncio.Semaphore] = {}
        self._all_slots = asyncio.Semaphore(max(settings.concurrency, _MOST_AT_A_TIME))
        self._handshakes: dict[Chain, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(HANDSHAKES_PER_SSHD))
        self._gateways: dict[tuple[Chain, Ssh], Gateway] = {}
        self._choices = cache(self._list_choices)

    def check(self, host: Host) -> None:
        """Raise InputError where a host's settings rule out the tree. A missing route is reported on connecting."""
        if self._settings.accept_new_host_keys:
            raise InputError(
                f"--accept-new-host-keys cannot record keys on gateways, and {host.name} is reached through "
                "ClusterShell's tree: add the keys to known_hosts there, with ssh-keyscan"
            )
        if host.jump and host.jump.lower() != "none":
            raise InputError(f"{host.name} has a jump host, where ClusterShell's tree takes only its topology's routes")
        self._topology(host.topology)

    @asynccontextmanager
    async def slot(self, host: Host) -> AsyncIterator[None]:
        """Wait for a host's turn. Each gateway takes as many as the controller would. Raises UnreachableError."""
        if (route := self._route(host)) not in self._slots:
            self._slots[route] = asyncio.Semaphore(self._settings.concurrency * (len(route[-1]) if route else 1))
        async with self._slots[route], self._all_slots:
            yield

    @asynccontextmanager
    async def connect(self, host: Host, sudo: Sudo | None, *, read_only: bool) -> AsyncIterator[Node]:
        """Hold a way to a host through a gateway. Raises UnreachableError, or InputError as `check` does."""
        transport = TreeTransport(host, self._clush, self._choices(self._route(host), self._clush.to_gateways(host)))
        try:
            await transport.find_gateway()
            node = TreeNode(transport, sudo=sudo, slots=self._settings.per_node, name=host.name)
            await node.settle_sudo()
            if not read_only:
                await node.pin()
            yield node
        finally:
            transport.leave()

    async def close(self) -> None:
        await asyncio.gather(*(gateway.close() for gateway in self._gateways.values()))

    def _route(self, host: Host) -> Route:
        self.check(host)
        return self._topology(host.topology).route(host)

    def _list_choices(self, route: Route, ssh: Ssh) -> list[list[Gateway]]:
        return [[self._gateway(chain, ssh) for chain in choice] for choice in chains(route)]

    def _gateway(self, chain: Chain, ssh: Ssh) -> Gateway:
        if (chain, ssh) not in self._gateways:
            self._gateways[chain, ssh] = Gateway(chain, ssh, self._clush, self._handshakes[chain[:1]])
        return self._gateways[chain, ssh]
