"""Fabric connections that take our routes, and verify the host key of every hop.

Fabric has no public hook for wrapping a command, and Paramiko none for choosing an agent. So this module overrides
private parts of both, and pyproject.toml admits only the versions that it works with.
"""

import asyncio
import logging
import os
import re
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import asyncssh
import fabric
import paramiko
from asyncssh.public_key import CERT_TYPE_HOST, decode_ssh_certificate, decode_ssh_public_key

from fleetcuda.inventory import Target
from fleetcuda.remote import shell
from fleetcuda.remote.base_dialer import DEFAULT_CONNECT_SECONDS, KEEPALIVE_SECONDS
from fleetcuda.remote.host_keys import HostKeyTrust
from fleetcuda.remote.keyboard import relay
from fleetcuda.remote.keyring import agent_socket, key_files
from fleetcuda.remote.refusals import UNKNOWN_KEY, WAY_OUT
from fleetcuda.remote.routes import Route, expand_tokens, find_route
from fleetcuda.remote.transport import UnreachableError

# Without a handler, Python would print Paramiko's log of a failure beside the exception.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

_UNKNOWN_KEY = "unknown host key: add it to known_hosts"
_AGENT_SECONDS = 60  # an agent may ask its owner before it signs


class _Agent(paramiko.Agent):
    """An SSH agent at any path: Paramiko's own knows only SSH_AUTH_SOCK. One that does not answer has no keys."""

    def __init__(self, path: str) -> None:
        paramiko.agent.AgentSSH.__init__(self)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_AGENT_SECONDS)
        with suppress(OSError, paramiko.SSHException):
            if path:
                self._socket.connect(path)
                self._connect(self._socket)  # type: ignore[attr-defined]

    def close(self) -> None:
        super().close()
        self._socket.close()


class _Verify(paramiko.MissingHostKeyPolicy):
    """Verifies host keys as the built-in client does. Paramiko is given no known keys, so it asks about every one."""

    def __init__(self, route: Route, host_keys: HostKeyTrust) -> None:
        self._route = route
        self._host_keys = host_keys

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        try:
            plain = decode_ssh_public_key(key.asbytes())
            if not (key.public_blob and self._vouched_for(key.public_blob.key_blob)):
                self._host_keys.admit(self._route, plain)
        except UnreachableError as refusal:
            reason = _UNKNOWN_KEY if refusal.reason == UNKNOWN_KEY else refusal.reason
            raise paramiko.SSHException(f"{reason} ({refusal.detail or hostname})") from None

    def transport(self, connection: socket.socket, **options: Any) -> paramiko.Transport:
        """Asks first for the kinds of key that are known."""
        transport = paramiko.Transport(connection, **options)
        wanted = self._host_keys.known(self._route).algorithms()
        transport.get_security_options().key_types = [each for each in wanted if each in transport.preferred_keys]
        return transport

    def _vouched_for(self, blob: bytes) -> bool:
        known = self._host_keys.known(self._route)
        try:
            certificate: Any = decode_ssh_certificate(blob)
            certificate.validate(CERT_TYPE_HOST, self._route.setting("HostKeyAlias") or self._route.hostname)
        except (ValueError, asyncssh.Error):
            return False
        revoked = certificate.signing_key in known.revoked or certificate.key in known.revoked
        return certificate.signing_key in known.authorities and not revoked


class _Remote(fabric.runners.Remote):  # type: ignore[misc]
    def send_start_message(self, command: str) -> None:
        super().send_start_message(self.context.wrapped(command))


class TargetConnection(fabric.Connection):  # type: ignore[misc]
    """A Connection to a host or, through `pct exec`, to a container. A jump host's has no `target`."""

    target: Target | None = None
    _agent_socket = ""

    def __init__(
        self,
        route: Route,
        host_keys: HostKeyTrust,
        target: Target | None = None,
        passphrases: Mapping[Path, str] | None = None,
        proxy_command: str = "",
    ) -> None:
        verify, files = _Verify(route, host_keys), key_files(route)
        # Paramiko takes a certificate's name for the pair.
        names = [name for path in files for name in (f"{path}-cert.pub", str(path)) if os.access(name, os.R_OK)]
        passphrase = next((secret for path, secret in (passphrases or {}).items() if path in files), None)
        via = TargetConnection(route.via, host_keys, None, passphrases) if route.via else None
        proxy = proxy_command or route.setting("ProxyCommand") or ""
        super().__init__(
            route.hostname,
            user=route.user,
            port=route.port,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), overrides={"runners": {"remote": _Remote}}),
            gateway=via or (proxy if isinstance(proxy, str) else shell.join(proxy)) or False,
            connect_timeout=route.setting("ConnectTimeout") or DEFAULT_CONNECT_SECONDS,
            connect_kwargs={
                "key_filename": names,
                "passphrase": passphrase,
                "look_for_keys": False,
                "transport_factory": verify.transport,
            },
        )
        self.client.set_missing_host_key_policy(verify)
        self.target = target
        self._agent_socket = agent_socket(route)

    @classmethod
    def to(cls, target: Target, host_keys: HostKeyTrust) -> "TargetConnection":
        """Make a connection to a target, without opening it. Raises UnreachableError."""
        host, proxy = target.host, ""
        for option in reversed(host.ssh_options):  # the first wins
            keyword, value = re.split(r"[ =]+", option, maxsplit=1)
            if keyword.lower() == "proxycommand":
                proxy = value
            elif not keyword.lower().startswith("control"):
                raise UnreachableError(f"it has the SSH option {keyword}, which only the system's ssh knows: {WAY_OUT}")
        route = find_route(replace(host, ssh_options=(), jump=host.jump or ("none" if proxy else None)))
        return cls(
            route, host_keys, target, proxy_command=_as_ssh_runs(proxy, route) if proxy not in ("", "none") else ""
        )

    def open(self) -> Any:
        if not self.is_connected:
            self.client.close()
            self.client._agent = _Agent(self._agent_socket)
        try:
            return super().open()
        except BaseException:
            self.client.close()  # Fabric would leave the socket and its thread
            raise

    def close(self) -> None:
        super().close()
        if isinstance(self.gateway, TargetConnection):
            self.gateway.close()

    def wrapped(self, command: str) -> str:
        if self.target is None or self.target.is_host:
            return command
        return shell.as_command(
            command, self.target.container, self.target.guest, sudo=self.target.host.sudo, terminal=False
        )

    def sftp(self) -> Any:
        return self._on_a_host("put and get", super().sftp)

    def shell(self, **options: Any) -> Any:
        open_shell = super().shell
        return self._on_a_host("shell", lambda: open_shell(**options))

    def __repr__(self) -> str:
        return f"<Connection {self.target.name}>" if self.target else str(super().__repr__())

    def _identity(self) -> tuple[Any, ...]:
        """Add the target's name, so that a node and its containers are different keys in a GroupResult."""
        return (*super()._identity(), self.target.name if self.target else "")

    def _on_a_host(self, what: str, do: Callable[[], Any]) -> Any:
        if self.target and not self.target.is_host:
            raise NotImplementedError(f"{self.target.name} is a container, and {what} would act on its node")
        return do()


def _as_ssh_runs(proxy_command: str, route: Route) -> str:
    command = expand_tokens(proxy_command, route.alias, route.hostname, route.port, route.user)
    return shell.join(["/bin/sh", "-c", f"exec {command}"])


async def terminal(route: Route, host_keys: HostKeyTrust, passphrases: Mapping[Path, str], command: str) -> int:
    """Runs a command on the user's terminal. Raises UnreachableError."""
    with TargetConnection(route, host_keys, passphrases=passphrases) as connection:
        try:
            channel = await asyncio.to_thread(connection.create_session)
        except (paramiko.SSHException, OSError, ValueError, EOFError) as error:
            raise UnreachableError(f"Fabric cannot log in: {error}; {WAY_OUT}") from None
        connection.transport.set_keepalive(KEEPALIVE_SECONDS)
        return await relay(channel, command)
