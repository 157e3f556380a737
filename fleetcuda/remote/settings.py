"""How to connect, beyond what an inventory says."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fleetcuda.inventory import Host

if TYPE_CHECKING:
    from fleetcuda.remote.keyring import Credentials

AskSecret = Callable[[str], str]


@dataclass(frozen=True)
class Settings:
    concurrency: int = 64
    per_node: int = 4
    connect_seconds: float | None = None
    accept_new_host_keys: bool = False
    sudo_password: str | None = field(default=None, repr=False)
    #: Asks a person for a passphrase, or for whatever else the system's ssh wants to know.
    ask_passphrase: AskSecret | None = None
    #: These two, where set, replace the inventory's.
    transport: Literal["ssh", "openssh"] | None = None
    sudo: bool | None = None
    #: Kept here so that a command which connects twice asks for a passphrase once.
    key_files: "dict[Path, Credentials]" = field(default_factory=dict, repr=False)
    passphrases: dict[str, str] = field(default_factory=dict, repr=False)

    def applied_to(self, host: Host) -> Host:
        transport = self.transport if self.transport and host.transport != "local" else host.transport
        return replace(host, transport=transport, sudo=host.sudo if self.sudo is None else self.sudo)
