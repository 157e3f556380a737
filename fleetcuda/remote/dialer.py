"""The built-in SSH client: opens connections with asyncssh, and puts its failures in plain words."""

import asyncio
import copy
import errno
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache

import asyncssh
from asyncssh import SSHClientConnection, SSHKey

from fleetcuda.inventory import Host
from fleetcuda.remote import refusals
from fleetcuda.remote.base_dialer import DEFAULT_CONNECT_SECONDS, KEEPALIVE_SECONDS, BaseDialer, hang_up
from fleetcuda.remote.credentials import Credentials
from fleetcuda.remote.host_keys import HostKeyTrust
from fleetcuda.remote.keyring import Keyring
from fleetcuda.remote.routes import Route, find_route
from fleetcuda.remote.settings import Settings
from fleetcuda.remote.ssh import SshTransport
from fleetcuda.remote.transport import Transport, UnreachableError
from fleetcuda.text import listing

# Ahead of the usual ones: asyncssh's first choice, ChaCha20, is no stronger and costs it far more for each packet.
_CIPHERS = "^aes256-gcm@openssh.com"


class _Client(asyncssh.SSHClient):
    """Judges host keys itself, and keeps its reason.

    asyncssh reports all refusals alike and, once it is given a known key, will not even look at one of another kind.
    """

    def __init__(self, route: Route, host_keys: HostKeyTrust) -> None:
        self._route = route
        self._host_keys = host_keys
        self.refusal: UnreachableError | None = None
        self.began_login = False
        self.wants_an_answer = False

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        try:
            self._host_keys.admit(self._route, key)
        except UnreachableError as refusal:
            self.refusal = refusal
        return self.refusal is None

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        return self._host_keys.is_authority(self._route, key)

    def begin_auth(self, username: str) -> None:
        self.began_login = True

    def kbdint_auth_requested(self) -> None:
        self.wants_an_answer = True

    def password_auth_requested(self) -> None:
        self.wants_an_answer = True


class Dialer(BaseDialer[Route, SSHClientConnection]):
    """Connects to hosts with asyncssh."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._keyring = Keyring(settings.ask_passphrase, settings.key_files)
        self._host_keys = HostKeyTrust(accept_new=settings.accept_new_host_keys)
        self._routes: dict[Host, Route] = {}
        self.accepted_host_keys = self._host_keys.accepted

    async def unlock_keys(self, host: Host) -> None:
        """Load the keys for a host and its jump hosts, asking for passphrases before any deadline runs."""
        with suppress(UnreachableError):
            for hop in self._route(host).hops:
                await self._keyring.credentials(hop)

    @asynccontextmanager
    async def connect(self, host: Host) -> AsyncIterator[Transport]:
        """Hold a connection to a host. Raises UnreachableError."""
        route = self._route(host)
        del self._routes[host]  # or a large fleet's routes would stay in memory beside its results
        try:
            connection = await self.dial(route)
        except UnreachableError as error:
            raise _with_way_out(error, route) from None
        try:
            yield SshTransport(connection, lambda command: self._terminal(route, command))
        finally:
            await hang_up(connection)

    async def close(self) -> None:
        await super().close()
        await self._keyring.close()

    def _route(self, host: Host) -> Route:
        if host not in self._routes:
            self._routes[host] = find_route(host)
        return self._routes[host]

    async def _terminal(self, route: Route, command: str) -> int:
        from fleetcuda.remote.fabric import terminal  # Fabric is slow to load, and only `shell` needs it

        return await terminal(route, self._host_keys, self._keyring.passphrases, command)

    async def _log_in(self, route: Route, tunnel: SSHClientConnection | None) -> SSHClientConnection:
        credentials = await self._keyring.credentials(route)
        known = self._host_keys.known_so_far(route)
        client = _Client(route, self._host_keys)
        seconds = self._settings.connect_seconds or route.setting("ConnectTimeout") or DEFAULT_CONNECT_SECONDS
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
                    known_hosts=([], [], known.revoked),
                    server_host_key_algs=() if route.setting("HostKeyAlgorithms") else known.algorithms(),
                    encryption_algs=() if route.setting("Ciphers") else _CIPHERS,
                    keepalive_interval=route.setting("ServerAliveInterval") or KEEPALIVE_SECONDS,
                )
        except TimeoutError:
            raise refusals.timed_out(seconds, began_login=client.began_login) from None
        except (asyncssh.Error, OSError, ValueError) as error:
            if self._host_keys.known_so_far(route).algorithms() != known.algorithms() and not client.began_login:
                # The search of the hashed lines has shown that the host is known by another kind of key.
                return await self._log_in(route, tunnel)
            raise client.refusal or _in_plain_words(error, route, credentials, client) from None


def _with_way_out(error: UnreachableError, route: Route) -> UnreachableError:
    """Suggest the system's ssh where the config has a keyword that asyncssh passes over."""
    keywords = [keyword for hop in route.hops for keyword in hop.unhonoured]
    if not keywords or "CHANGED" in error.reason:
        return error
    reason = error.reason.removesuffix(f": {refusals.WAY_OUT}")
    hint = f"your SSH config has {listing(keywords)}, which the built-in client cannot honour: {refusals.WAY_OUT}"
    return UnreachableError(f"{reason}; {hint}", error.detail)


def _options_from_config(route: Route) -> asyncssh.SSHClientConnectionOptions:
    options = copy.copy(_options_for_scripts(with_gssapi=bool(route.setting("GSSAPIAuthentication"))))
    options.config = route.config
    return options


@cache
def _options_for_scripts(*, with_gssapi: bool) -> asyncssh.SSHClientConnectionOptions:
    """Turn off what we load ourselves, and what must never apply to an unattended script."""
    return asyncssh.SSHClientConnectionOptions(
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
        **({} if with_gssapi else {"gss_host": None}),
    )


def _in_plain_words(error: Exception, route: Route, keys: Credentials, client: _Client) -> UnreachableError:
    match error:
        case asyncssh.PermissionDenied():
            cause = "no key was accepted" if keys.keys else "there is no key to offer"
            more = [f"for a password or a second factor: {refusals.WAY_OUT}"] if client.wants_an_answer else []
            return UnreachableError("; ".join([f"login as {route.user} refused: {cause}", *keys.problems, *more]))
        case asyncssh.HostKeyNotVerifiable():
            return UnreachableError(f"host key refused: {error.reason.rpartition(' for host ')[0].lower()}")
        case asyncssh.ChannelOpenError():
            return UnreachableError(f"the jump host cannot reach it: {error.reason}")
        case asyncssh.DisconnectError() if "too many authentication" in error.reason.lower():
            return UnreachableError(refusals.TOO_MANY_KEYS)
        case asyncssh.ConnectionLost() | ConnectionResetError() | BrokenPipeError():
            if client.began_login:
                return UnreachableError(refusals.CLOSED_DURING_LOGIN)
            return refusals.DroppedError()
        case socket.gaierror():
            return UnreachableError(refusals.NO_SUCH_NAME)
        case OSError() if error.errno == errno.ECONNREFUSED or f"Errno {errno.ECONNREFUSED}]" in str(error):
            return UnreachableError(refusals.CLOSED_PORT)
        case OSError(errno=errno.EMFILE):
            return UnreachableError(refusals.NO_OPEN_FILES)
        case ValueError() if "Unknown local username" in str(error):  # the route had it, so /etc/passwd did not open
            return UnreachableError(refusals.NO_OPEN_FILES)
        case OSError() if error.errno:
            return UnreachableError(f"cannot connect: {os.strerror(error.errno).lower()}", error.filename)
    return UnreachableError(f"SSH failed: {error}")
