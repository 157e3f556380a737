"""Works out how to reach a host from the inventory and the user's SSH config."""

import getpass
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from asyncssh.config import ConfigParseError, SSHClientConfig

from fleetcuda.inventory import Host
from fleetcuda.remote.base_dialer import check_hop, last_jump
from fleetcuda.remote.refusals import WAY_OUT
from fleetcuda.remote.ssh_config import UNHONOURED, read_config
from fleetcuda.remote.transport import UnreachableError

SYSTEM_CONFIG = Path("/etc/ssh/ssh_config")
_USER_KNOWN_HOSTS = ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"]
_SYSTEM_KNOWN_HOSTS = ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"]


@dataclass(frozen=True)
class Route:
    """How to reach a host. Equal routes lead to the same account on the same sshd, and share a jump host."""

    alias: str
    hostname: str
    port: int
    user: str
    identity_files: tuple[Path, ...]
    known_hosts: tuple[Path, ...]
    record_new_keys_in: Path | None
    via: "Route | None"
    is_jump: bool
    config: SSHClientConfig = field(compare=False)

    @property
    def hops(self) -> "list[Route]":
        return [*(self.via.hops if self.via else ()), self]

    @property
    def unhonoured(self) -> list[str]:
        return [keyword for keyword in UNHONOURED if self.setting(f"unhonoured {keyword}")]

    def setting(self, keyword: str, default: Any = None) -> Any:
        return self.config.get(keyword, default)


def find_route(host: Host, depth: int = 0) -> Route:
    """Combine a host's inventory keys with its SSH config. Raises UnreachableError where they cannot work."""
    check_hop(host, depth)
    if host.ssh_options:
        raise UnreachableError(f"ssh_options are for the system's ssh: {WAY_OUT}")
    config = _read_config(host)
    if config.get("unhonoured RevokedHostKeys"):  # to go on could mean to trust a revoked key
        raise UnreachableError(
            f"your SSH config has RevokedHostKeys, which the built-in client cannot honour: {WAY_OUT}"
        )
    hostname = str(config.get("Hostname") or host.address)
    port = cast(int, config.get("Port", 22))
    user = str(config.get("User") or getpass.getuser())
    if not 0 < port < 65536:
        raise UnreachableError(f"{port} is not a port")

    def paths(keyword: str, default: list[str]) -> list[Path]:
        names = cast(list[str], config.get(keyword, default))
        expanded = (expand_tokens(name, host.address, hostname, port, user) for name in names)
        return [Path(os.path.expanduser(name)) for name in expanded]  # noqa: PTH111 - never raises

    jump = last_jump(host, cast(str | None, config.get("ProxyJump")), port)
    own_files = [host.known_hosts] if host.known_hosts else paths("UserKnownHostsFile", _USER_KNOWN_HOSTS)
    return Route(
        alias=host.address,
        hostname=hostname,
        port=port,
        user=user,
        identity_files=tuple(filter(None, [host.identity_file, *paths("IdentityFile", [])])),
        known_hosts=(*own_files, *paths("GlobalKnownHostsFile", _SYSTEM_KNOWN_HOSTS)),
        record_new_keys_in=next((path for path in own_files if path != Path(os.devnull)), None),
        via=find_route(jump, depth + 1) if jump else None,
        is_jump=depth > 0,
        config=config,
    )


def expand_tokens(text: str, alias: str, hostname: str, port: int, user: str) -> str:
    """Replace the % tokens of ssh's config. Unknown ones stay."""
    tokens = {"%h": hostname, "%n": alias, "%p": str(port), "%r": user, "%d": "~", "%%": "%"}
    return re.sub("%.", lambda token: tokens.get(token[0], token[0]), text)


def _read_config(host: Host) -> SSHClientConfig:
    """Read the files that ssh would: the named one alone, or else the user's and then the system's."""
    usual = [Path.home() / ".ssh/config", SYSTEM_CONFIG]
    files = [host.ssh_config] if host.ssh_config else [path for path in usual if os.access(path, os.R_OK)]
    try:
        return read_config(host, files)
    except OSError as error:
        raise UnreachableError(f"cannot read SSH config {error.filename}: {error.strerror}") from None
    except (ConfigParseError, UnicodeDecodeError) as error:
        raise UnreachableError(f"bad SSH config: {error}. If ssh itself takes it, {WAY_OUT}") from None
