"""ClusterShell's tree as a transport: one connection per gateway, which logs in to the hosts behind it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host
from fleetcuda.remote.clustershell.config import Clush
from fleetcuda.remote.clustershell.gateway import Gateway
from fleetcuda.remote.clustershell.passage import Passage, TreeNode
from fleetcuda.remote.clustershell.topology import Chain, Route, Topology, chains
from fleetcuda.remote.dialing import HANDSHAKES_PER_SSHD
from fleetcuda.remote.node import Node
from fleetcuda.remote.settings import Settings
from fleetcuda.remote.sudo import Sudo


class Tree:
    def __init__(self, settings: Settings) -> None:
        """Raises InputError."""
        self.accepted_host_keys: dict[str, str] = {}
        self._settings = settings
        self._clush = Clush.load(settings.connect_seconds)
        self._topology = cache(Topology)
        self._slots: dict[Route, asyncio.Semaphore] = {}
        self._handshakes: dict[Chain, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(HANDSHAKES_PER_SSHD))
        self._choices: dict[tuple[Route, tuple[str, ...]], list[list[Gateway]]] = {}

    def check(self, host: Host) -> None:
        """Raises InputError for what would keep it from the tree, short of a missing route."""
        if self._settings.accept_new_host_keys:
            raise InputError(
                f"--accept-new-host-keys cannot record keys on gateways, and {host.name} is reached through "
                "ClusterShell's tree: add the keys to known_hosts there, with ssh-keyscan"
            )
        if host.jump and host.jump.lower() != "none":
            raise InputError(f"{host.name} has a jump host, where ClusterShell's tree takes only its topology's routes")
        self._topology(host.topology)

    def slot(self, host: Host) -> asyncio.Semaphore:
        """Each gateway adds as many hosts at a time as the controller would take alone. Raises UnreachableError."""
        if (route := self._route(host)) not in self._slots:
            self._slots[route] = asyncio.Semaphore(self._settings.concurrency * (len(route[-1]) if route else 1))
        return self._slots[route]

    @asynccontextmanager
    async def connect(self, host: Host, sudo: Sudo | None, *, read_only: bool) -> AsyncIterator[Node]:
        """Raises UnreachableError, or InputError as `check` does."""
        passage = Passage(host, self._clush, self._gateways(host))
        try:
            await passage.find_gateway()
            node = TreeNode(passage, sudo=sudo, slots=self._settings.per_node, name=host.name)
            await node.settle_sudo()
            if not read_only:
                await node.pin()
            yield node
        finally:
            passage.leave()

    async def close(self) -> None:
        gateways = [each for choices in self._choices.values() for choice in choices for each in choice]
        await asyncio.gather(*(gateway.close() for gateway in gateways))

    def _route(self, host: Host) -> Route:
        self.check(host)
        return self._topology(host.topology).route(host)

    def _gateways(self, host: Host) -> list[list[Gateway]]:
        route, ssh = key = self._route(host), self._clush.to_gateways(host)
        if key not in self._choices:
            self._choices[key] = [
                [Gateway(chain, ssh, self._clush, self._handshakes[chain[:1]]) for chain in choice]
                for choice in chains(route)
            ]
        return self._choices[key]
