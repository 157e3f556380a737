"""Asks ssh itself what the user's config makes of a host."""

import asyncio
import os
from dataclasses import dataclass, field
from pathlib import Path

from fleetcuda.inventory import Host
from fleetcuda.remote.base_dialer import DEFAULT_CONNECT_SECONDS, check_hop, last_jump
from fleetcuda.remote.children import Child
from fleetcuda.remote.transport import UnreachableError
from fleetcuda.text import decode

_Config = dict[str, list[str]]


@dataclass(frozen=True)
class SshRoute:
    """How the system's ssh reaches a host: its arguments, and the settings that `ssh -G` prints for them."""

    alias: str
    arguments: tuple[str, ...]
    via: "SshRoute | None"
    known_hosts: Path | None
    config: _Config = field(compare=False)

    @property
    def user(self) -> str:
        return self.setting("user")

    @property
    def hostname(self) -> str:
        return self.setting("hostname")

    @property
    def port(self) -> int:
        return int(self.setting("port"))

    @property
    def users_socket(self) -> str:
        return self.setting("controlpath")

    @property
    def persists(self) -> bool:
        """Tell whether `ssh HOST` would leave a master behind. Then so do we, unless it would die with our tunnel."""
        if self.via and not self.via.persists:
            return False
        is_master = self.setting("controlmaster") in ("auto", "true")
        return bool(self.users_socket) and is_master and self.setting("controlpersist") != "no"

    @property
    def record_new_keys_in(self) -> Path | None:
        first = self.known_hosts or self.setting("userknownhostsfile").partition(" ")[0]
        return Path(first) if first and str(first) != os.devnull else None

    def setting(self, keyword: str) -> str:
        """Return a keyword's value, or an empty string where it is not set."""
        value = self.config.get(keyword, [""])[0]
        return "" if value == "none" else value


class SshRoutes:
    def __init__(self) -> None:
        self._configs: dict[tuple[str, ...], _Config] = {}

    async def find(self, host: Host, depth: int = 0) -> SshRoute:
        """Work out the route to a host, through its jump hosts. Raises UnreachableError."""
        check_hop(host, depth)
        arguments = _arguments(host)
        if (key := (*arguments, "--", host.address)) not in self._configs:
            self._configs[key] = await _read_config(key)
        config = self._configs[key]
        if host.identity_file:
            # Naming a key turns the default ones off, and a jump host may take only those.
            usual = config.get("identityfile", []) if depth else []
            arguments += [f"-oIdentityFile={quoted(host.identity_file)}", *(f'-oIdentityFile="{u}"' for u in usual)]
        jump = last_jump(host, config.get("proxyjump", [""])[0], int(config["port"][0]))
        via = await self.find(jump, depth + 1) if jump else None
        return SshRoute(host.address, tuple(arguments), via, host.known_hosts, config)


def quoted(path: object) -> str:
    """Quote a path as the value of an ssh option."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _arguments(host: Host) -> list[str]:
    options = [
        host.user and f"-l{host.user}",
        host.port and f"-p{host.port}",
        host.ssh_config and f"-F{host.ssh_config}",
        host.known_hosts and f"-oUserKnownHostsFile={quoted(host.known_hosts)}",
        host.jump and "-oProxyJump=none",
        *(f"-o{option}" for option in host.ssh_options),
    ]
    return [option for option in options if isinstance(option, str) and option]


async def _read_config(arguments: tuple[str, ...]) -> _Config:
    child = await Child.start("ssh", "-G", "-T", *arguments)
    try:
        child.stdin.close()
        async with asyncio.timeout(DEFAULT_CONNECT_SECONDS):
            output, errors, _ = await asyncio.gather(child.stdout.read(), child.stderr.read(), child.ended.wait())
    except TimeoutError:
        raise UnreachableError("ssh hung while it read its config") from None
    finally:
        await child.end()
    config: _Config = {}
    for line in decode(output).splitlines():
        keyword, _space, value = line.partition(" ")
        config.setdefault(keyword, []).append(value)
    if child.status != 0 or not config.get("port", [""])[0].isdecimal():
        words = decode(errors).strip().partition("\n")[0].strip()
        unreadable = words.removeprefix("Can't open user config file ")
        raise UnreachableError(
            f"bad SSH config: {words}" if unreadable == words else f"cannot read SSH config {unreadable}"
        )
    return config
