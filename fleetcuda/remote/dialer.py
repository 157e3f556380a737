"""Opens SSH connections: one per jump host, a few handshakes per sshd at a time, failures in plain words."""

import asyncio
import errno
import os
import random
import socket
from collections import defaultdict

import asyncssh
from asyncssh import SSHClientConnection, SSHKey

from fleetcuda.remote.host_keys import HostKeys
from fleetcuda.remote.keyring import Credentials, Keyring
from fleetcuda.remote.routes import Route
from fleetcuda.remote.transport import UnreachableError

# sshd starts to drop handshakes at ten (MaxStartups), and other people log in too.
HANDSHAKES_PER_SSHD = 8
DEFAULT_CONNECT_SECONDS = 15
_BACKOFF_SECONDS = (0.2, 0.5, 1, 2)
_KEEPALIVE_SECONDS = 15


class _Client(asyncssh.SSHClient):
    """Keeps the reason for refusing a host key, which asyncssh reports alike in every case."""

    def __init__(self, route: Route, host_keys: HostKeys) -> None:
        self._route = route
        self._host_keys = host_keys
        self.refusal: UnreachableError | None = None
        self.began_login = False

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        try:
            self._host_keys.admit(self._route, key)
        except UnreachableError as refusal:
            self.refusal = refusal
        return self.refusal is None

    def begin_auth(self, username: str) -> None:
        self.began_login = True


class _DroppedError(UnreachableError):
    """Dropped before any key was offered. The only failure worth retrying: others earn penalties."""


class Dialer:
    def __init__(self, keyring: Keyring, host_keys: HostKeys, connect_seconds: float | None) -> None:
        self._keyring = keyring
        self._host_keys = host_keys
        self._connect_seconds = connect_seconds
        self._handshakes: dict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(HANDSHAKES_PER_SSHD))
        self._jump_turns: dict[Route, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._jumps: dict[Route, SSHClientConnection | UnreachableError] = {}

    async def dial(self, route: Route) -> SSHClientConnection:
        """Raises UnreachableError."""
        for pause in _BACKOFF_SECONDS:
            try:
                return await self._attempt(route)
            except _DroppedError:
                await asyncio.sleep(pause * random.uniform(0.5, 1.5))
        return await self._attempt(route)

    async def close(self) -> None:
        for jump in reversed(self._jumps.values()):
            if isinstance(jump, SSHClientConnection):
                await hang_up(jump)

    async def _jump(self, route: Route) -> SSHClientConnection:
        async with self._jump_turns[route]:
            jump = self._jumps.get(route)
            if jump is None or (isinstance(jump, SSHClientConnection) and jump.is_closed()):
                try:
                    jump = await self.dial(route)
                except UnreachableError as error:
                    jump = UnreachableError(f"jump host {route.alias}: {error.reason}", error.detail)
                self._jumps[route] = jump
        if isinstance(jump, UnreachableError):
            raise jump
        return jump

    async def _attempt(self, route: Route) -> SSHClientConnection:
        tunnel = await self._jump(route.via) if route.via else None
        credentials = await self._keyring.credentials(route)
        known = self._host_keys.known(route)
        client = _Client(route, self._host_keys)
        seconds = self._connect_seconds or route.setting("ConnectTimeout") or DEFAULT_CONNECT_SECONDS
        async with self._handshakes[route.via, route.hostname, route.port]:
            try:
                async with asyncio.timeout(seconds):
                    return await asyncssh.connect(
                        route.alias,
                        route.port,
                        options=_options_from_config(route),
                        config=None,
                        username=route.user,
                        tunnel=tunnel,
                        client_factory=lambda: client,
                        client_keys=credentials.keys or None,
                        known_hosts=(known.trusted, known.authorities, known.revoked),
                        server_host_key_algs=() if route.setting("HostKeyAlgorithms") else known.algorithms(),
                        keepalive_interval=route.setting("ServerAliveInterval") or _KEEPALIVE_SECONDS,
                    )
            except TimeoutError:
                stage = "login did not finish" if client.began_login else "no answer"
                raise UnreachableError(f"timed out: {stage} within {seconds:g} s") from None
            except (asyncssh.Error, OSError, ValueError) as error:
                raise client.refusal or _in_plain_words(error, route, credentials, client) from None


async def hang_up(connection: SSHClientConnection) -> None:
    connection.close()
    await connection.wait_closed()


def _options_from_config(route: Route) -> asyncssh.SSHClientConnectionOptions:
    """The user's config, less what we load ourselves and what must never apply to an unattended script."""
    options = asyncssh.SSHClientConnectionOptions(
        config=None,
        client_keys=None,
        client_certs=[],
        agent_path=None,
        agent_identities=None,
        agent_forwarding=False,
        x509_trusted_certs=None,
        connect_timeout=None,
        command=None,
        send_env=None,
        **({} if route.setting("GSSAPIAuthentication") else {"gss_host": None}),
    )
    options.config = route.config
    return options


def _in_plain_words(error: Exception, route: Route, keys: Credentials, client: _Client) -> UnreachableError:
    match error:
        case asyncssh.PermissionDenied():
            cause = "no key was accepted" if keys.keys else "there is no key to offer"
            return UnreachableError("; ".join([f"login as {route.user} refused: {cause}", *keys.problems]))
        case asyncssh.HostKeyNotVerifiable():
            return UnreachableError(f"host key refused: {error.reason.rpartition(' for host ')[0].lower()}")
        case asyncssh.ChannelOpenError():
            return UnreachableError(f"the jump host cannot reach it: {error.reason}")
        case asyncssh.DisconnectError() if "too many authentication" in error.reason.lower():
            return UnreachableError("login refused after too many keys: set identity_file")
        case asyncssh.ConnectionLost() | ConnectionResetError() | BrokenPipeError():
            if client.began_login:
                return UnreachableError("the host closed the connection during login")
            return _DroppedError("the host closed the connection before login")
        case socket.gaierror():
            return UnreachableError("the name does not resolve")
        case OSError() if error.errno == errno.ECONNREFUSED or f"Errno {errno.ECONNREFUSED}]" in str(error):
            return UnreachableError("connection refused: nothing listens on the SSH port")
        case OSError() if error.errno:
            return UnreachableError(f"cannot connect: {os.strerror(error.errno).lower()}", error.filename)
    return UnreachableError(f"SSH failed: {error}")
