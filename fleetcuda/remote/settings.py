"""How to connect, beyond what an inventory says."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host
from fleetcuda.remote.credentials import Credentials

AskSecret = Callable[[str], str]


def check_number(name: str, value: object, *, at_least: float, whole: bool = True) -> None:
    """Check a number that came through the Python API, and so past no parser. Raises InputError."""
    if not (isinstance(value, int | float) and value >= at_least and (isinstance(value, int) or not whole)):
        raise InputError(f"{name} should be a {'whole ' * whole}number of at least {at_least:g}, not {value!r}")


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
    transport: Literal["ssh", "openssh", "clustershell"] | None = None
    sudo: bool | None = None
    #: Kept here so that a command which connects twice asks for a passphrase once.
    key_files: dict[Path, Credentials] = field(default_factory=dict, repr=False)
    passphrases: dict[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        check_number("concurrency", self.concurrency, at_least=1)
        check_number("per_node", self.per_node, at_least=1)
        if self.connect_seconds is not None:
            check_number("connect_seconds", self.connect_seconds, at_least=0.001, whole=False)
        if self.transport not in (None, "ssh", "openssh", "clustershell"):
            raise InputError(f'transport should be "ssh", "openssh" or "clustershell", not {self.transport!r}')
        if self.sudo not in (None, True, False):
            raise InputError(f"sudo should be True, False or None, not {self.sudo!r}")
        if self.accept_new_host_keys not in (True, False):
            raise InputError(f"accept_new_host_keys should be True or False, not {self.accept_new_host_keys!r}")

    def applied_to(self, host: Host) -> Host:
        """Return the host with the transport and sudo that replace the inventory's."""
        transport = self.transport if self.transport and host.transport != "local" else host.transport
        return replace(host, transport=transport, sudo=host.sudo if self.sudo is None else self.sudo)
