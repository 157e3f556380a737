"""Runs scripts on one host through the tree, and decides what becomes of a script whose gateway is lost."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.inventory import Host
from fleetcuda.remote.base_dialer import again_if_dropped
from fleetcuda.remote.clustershell.config import Clush, why_ssh_failed
from fleetcuda.remote.clustershell.gateway import Gateway
from fleetcuda.remote.clustershell.relay import SSH_FAILED
from fleetcuda.remote.node import Node, Reply
from fleetcuda.remote.refusals import DroppedError
from fleetcuda.remote.sudo import Sudo
from fleetcuda.remote.transport import Limits, Streams, UnreachableError
from fleetcuda.text import decode, listing

_BACKOFF_SECONDS = (0.5, 1, 2, 4)


class TreeTransport:
    """A transport on which each script is a login of its own, from a gateway."""

    def __init__(self, host: Host, clush: Clush, choices: Sequence[Sequence[Gateway]]) -> None:
        """Each of `choices` holds the chains that end in the same machine, in order of preference."""
        self._host = host
        self._clush = clush
        self._choices = choices
        self._gateway: Gateway | None = None
        self._refusal: UnreachableError | None = None

    @property
    def has_a_gateway(self) -> bool:
        return bool(self._usable())

    async def find_gateway(self) -> Gateway:
        """Return the gateway in use, or else the least busy one that starts. Raises UnreachableError."""
        while not (gateway := self._gateway) or not await gateway.channel():
            if not (usable := self._usable()):
                raise UnreachableError(failures([each for chains in self._choices for each in chains]))
            if self._gateway is gateway:  # another script of this host's may have moved on already
                self._move_to(min(usable, key=lambda each: each.hosts_served))
        return gateway

    def leave(self) -> None:
        self._move_to(None)

    @asynccontextmanager
    async def shell(self, script: bytes, upload: Path | None = None) -> AsyncIterator[Streams]:
        if upload:
            raise UnreachableError("ClusterShell's tree carries no files to a host: use --transport ssh")
        if self._refusal:
            raise self._refusal  # sshd penalises a second try
        gateway = self._gateway or await self.find_gateway()
        if not (channel := await gateway.channel()):
            raise UnreachableError(failures([gateway]))
        with channel.running(self._clush.to_host(self._host), script) as command:
            yield Streams(command.stdout, command.stderr)
        if command.status == SSH_FAILED and not command.has_printed:
            user = self._host.user or self._clush.user
            error = why_ssh_failed(decode(command.last_words), user, self._host.address, f"gateway {gateway.name}")
            if not isinstance(error, DroppedError):
                self._refusal = error
            raise error
        if command.stdout.at_eof() and command.status != 0:
            raise ConnectionResetError

    async def terminal(self, command: str) -> int:
        raise InputError(
            f"ClusterShell's tree carries no terminal. Reach {self._host.name} with --transport ssh, "
            "and with a ProxyJump in your SSH config if only its gateways can"
        )

    def _usable(self) -> list[Gateway]:
        firsts = (next((each for each in chains if not each.failure), None) for chains in self._choices)
        return [each for each in firsts if each]

    def _move_to(self, gateway: Gateway | None) -> None:
        if self._gateway:
            self._gateway.hosts_served -= 1
        if gateway:
            gateway.hosts_served += 1
        self._gateway = gateway


class TreeNode(Node):
    """A host behind a gateway. Until it is pinned, a script that loses its gateway runs again through another."""

    def __init__(self, transport: TreeTransport, *, sudo: Sudo | None, slots: int, name: str) -> None:
        super().__init__(transport, sudo=sudo, slots=slots, name=name)
        self._tree = transport
        self._pinned: Gateway | None = None

    async def pin(self) -> None:
        """Log in, and from then on treat a lost gateway as a lost connection. Raises UnreachableError."""
        if cut_short := (await self._run("true", Limits(), None, as_root=False)).cut_short:
            raise UnreachableError(cut_short)
        self._pinned = await self._tree.find_gateway()

    async def _run(self, script: str, limits: Limits, container: int | None, **how: Any) -> Reply:
        """Try one gateway after another. Where none sees the script end, the reply holds the most that any saw."""
        attempt = partial(self._try_one, script, limits, container, **how)
        lost: list[Gateway] = []
        seen = ""
        while True:
            try:
                # Every script is a login, which a busy sshd may drop before it begins.
                gateway, reply = await again_if_dropped(attempt, _BACKOFF_SECONDS)
            except UnreachableError as error:
                if not seen:
                    raise
                after = f"{failures(lost)}; then " if self._tree.has_a_gateway else ""  # else it names every gateway
                return Reply(seen, None, after + error.reason)
            if not reply.cut_short:
                return reply
            if not gateway.failure:
                kept = Reply(seen, None, f"{failures(lost)}; then {reply.cut_short}")
                return kept if len(seen) > len(reply.text) else reply
            lost.append(gateway)
            seen = max(seen, reply.text, key=len)
            if self._pinned:
                return Reply(seen, None, f"{failures(lost)}, so the outcome is unknown")
            if not self._tree.has_a_gateway:
                return Reply(seen, None, failures(lost))

    async def _try_one(self, script: str, limits: Limits, container: int | None, **how: Any) -> tuple[Gateway, Reply]:
        gateway = self._pinned or await self._tree.find_gateway()
        if gateway.failure:
            raise UnreachableError(failures([gateway]))
        try:
            return gateway, await super()._run(script, limits, container, **how)
        except UnreachableError as error:
            if not gateway.failure:
                raise
            return gateway, Reply("", None, error.reason)  # it may have begun, with its first words still on their way


def failures(gateways: Sequence[Gateway]) -> str:
    names = defaultdict(list)
    for gateway in gateways:
        names[gateway.failure].append(gateway.name)
    return "; ".join(f"gateway {_folded(each)}{failure}" for failure, each in names.items())


def _folded(names: list[str]) -> str:
    return listing(names, 3) if " " in names[0] else hostsets.fold(names)
