"""The ssh commands of each hop, from clush.conf and the inventory, and what it means when one fails."""

import configparser
import math
import os
import re
import shlex
from dataclasses import dataclass
from typing import Self

from ClusterShell.CLI.Config import ClushConfig, ClushConfigError

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host
from fleetcuda.remote import refusals, shell
from fleetcuda.remote.base_dialer import DEFAULT_CONNECT_SECONDS, KEEPALIVE_SECONDS
from fleetcuda.remote.clustershell.topology import Chain
from fleetcuda.remote.openssh.config import quoted
from fleetcuda.remote.openssh.transcript import Transcript
from fleetcuda.remote.transport import UnreachableError

#: ssh and its options, as words.
Ssh = tuple[str, ...]

# ssh takes the first value that it is given, so these win over every file.
_ALWAYS = (
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "UpdateHostKeys=no",
    "BatchMode=yes",
    "ControlMaster=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "LogLevel=ERROR",
    f"ServerAliveInterval={KEEPALIVE_SECONDS}",
)
_PYTHON = "CLUSTERSHELL_GW_PYTHON_EXECUTABLE"
_PASSED_ON = ("PYTHONPATH", _PYTHON, "CLUSTERSHELL_GW_LOG_DIR", "CLUSTERSHELL_GW_LOG_LEVEL")
# Left alone, a gateway would write a log in /tmp. Where it cannot, it tells us its errors instead.
_DEFAULTS = {_PYTHON: "python3", "CLUSTERSHELL_GW_LOG_DIR": os.devnull}


class _NoFlags:
    """clush's command line, with nothing on it."""

    def __getattr__(self, _: str) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class Clush:
    """The SSH settings that clush would use on this machine."""

    program: str
    options: tuple[str, ...]
    user: str | None
    connect_seconds: int
    variables: tuple[tuple[str, str], ...]

    @classmethod
    def load(cls, connect_seconds: float | None) -> Self:
        """Read clush.conf and ClusterShell's variables. Raises InputError."""
        try:
            config = ClushConfig(_NoFlags())
            program, *options = shlex.split(config.ssh_path or "ssh") + shlex.split(config.ssh_options or "")
            seconds = math.ceil(connect_seconds or config.connect_timeout or DEFAULT_CONNECT_SECONDS)
            user = config.ssh_user
        except (ClushConfigError, configparser.Error, ValueError) as error:
            raise InputError(f"clush.conf cannot be used: {' '.join(str(error).split())}") from None
        variables = _DEFAULTS | {name: value for name in _PASSED_ON if (value := os.environ.get(name))}
        return cls(program, tuple(options), user, seconds, tuple(variables.items()))

    @property
    def python(self) -> str:
        return dict(self.variables)[_PYTHON]

    def start_gateway(self, python: str) -> str:
        """Return the shell text that starts a gateway. The more files it may open, the longer it lasts."""
        start = shell.call("exec", python, "-m", "ClusterShell.Gateway", "-Bu")
        raise_limit = '{ ulimit -Sn 65536 || ulimit -Sn "$(ulimit -Hn)"; } 2>/dev/null\n'
        return raise_limit + shell.exports(dict(self.variables)) + start

    def to_gateways(self, host: Host) -> Ssh:
        """Return the ssh command for gateways. Like jump hosts, they get the host's files and nothing else of it."""
        return self._ssh(_files(host))

    def to_host(self, host: Host) -> Ssh:
        own = [
            *([f"-l{host.user}"] if host.user else []),
            *([f"-p{host.port}"] if host.port else []),
            *(["-oProxyJump=none"] if host.jump else []),
            *(f"-o{option}" for option in host.ssh_options),
        ]
        return (*self._ssh(own + _files(host)), "--", host.address, "sh -s")

    def _ssh(self, from_inventory: list[str]) -> Ssh:
        always = [f"-o{option}" for option in (*_ALWAYS, f"ConnectTimeout={self.connect_seconds}")]
        # Of several -F, unlike any other option, ssh takes the last.
        config = [each for each in from_inventory if each.startswith("-F")]
        first = [each for each in from_inventory if each not in config]
        return (self.program, *always, *first, *self.options, *config, *([f"-l{self.user}"] if self.user else []))


def why_ssh_failed(words: str, user: str | None, name: str, client: str) -> UnreachableError:
    """Turn what ssh said into an error. `client` is the machine on which it ran."""
    transcript = Transcript()
    for line in words.splitlines():
        if not line.startswith("Warning: Identity file"):
            transcript.add(line)
    error = transcript.failure(user or "the default user", name, accept_new=False, can_ask=False)
    if error.reason == refusals.UNKNOWN_KEY:
        return UnreachableError(f"unknown host key: add it to known_hosts on {client}")
    if isinstance(error, refusals.DroppedError) and "kex_exchange_identification" not in words:
        return UnreachableError(refusals.CLOSED_DURING_LOGIN)
    if error.detail:
        error.detail = f"on {client}: {error.detail}"
    return error


def why_no_gateway(words: str, python: str, user: str | None, chain: Chain) -> UnreachableError:
    if re.search(r"No module named '?ClusterShell", words):
        return UnreachableError(f"ClusterShell is not installed for {python}: install it, or set {_PYTHON}")
    if re.search(rf"{re.escape(python)}: (command )?not found|not found: {re.escape(python)}", words, re.IGNORECASE):
        return UnreachableError(f"{python} is not installed: install it with ClusterShell, or set {_PYTHON}")
    client = "the machine before it" if chain[1:] else "the controller"
    error = why_ssh_failed(words, user, " > ".join(chain), client)
    return UnreachableError(error.reason.replace("ssh failed: ", "did not start: "))


def _files(host: Host) -> list[str]:
    """Return the options that name a host's files. -i leaves a gateway its own keys where it lacks this one."""
    return [
        *([f"-F{host.ssh_config}"] if host.ssh_config else []),
        *([f"-i{host.identity_file}"] if host.identity_file else []),
        *([f"-oUserKnownHostsFile={quoted(host.known_hosts)}"] if host.known_hosts else []),
    ]
