"""Arguments that several commands share."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from fleetcuda.cli.terminal import Terminal, Verbose, be_verbose, can_ask
from fleetcuda.errors import InputError
from fleetcuda.remote import Settings

InventoryPath = Annotated[
    Path,
    typer.Argument(
        metavar="INVENTORY", help="TOML, an Ansible inventory or a list of hosts; - is standard input.", readable=False
    ),
]
RestartServices = Annotated[bool, typer.Option("--restart-services", help="Allow services to be restarted.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Needed where there is no terminal.")]
Limit = Annotated[
    list[str] | None,
    typer.Option(
        "--limit", "-l", metavar="SEL", help="Names, ranges, globs, groups or racks, with commas; ! excludes."
    ),
]
ProbePlaybooks = Annotated[
    list[Path] | None, typer.Option("--playbook", metavar="FILE", help="Add the probes in this playbook.")
]
Deep = Annotated[bool, typer.Option("--deep", help="Also compile and link in each workload, in a temporary folder.")]
StateDir = Annotated[
    Path | None,
    typer.Option(
        "--state-dir",
        metavar="DIR",
        envvar="FLEETCUDA_STATE_DIR",
        help="Where state is kept, apart for each inventory [default: your state folder].",
    ),
]


class TextFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


TextOrJson = Annotated[TextFormat, typer.Option("--format")]


class Client(StrEnum):
    SSH = "ssh"
    OPENSSH = "openssh"
    CLUSTERSHELL = "clustershell"


Transport = Annotated[
    Client | None,
    typer.Option(
        "--transport",
        envvar="FLEETCUDA_TRANSPORT",
        help="The built-in client, the system's ssh, or ClusterShell's tree [default: the inventory's].",
    ),
]
Sudo = Annotated[
    bool | None,
    typer.Option("--sudo/--no-sudo", show_default=False, help="Work as root through sudo [default: the inventory's]."),
]


def _seconds(help_text: str) -> Any:
    return typer.Option(min=1, max=86400, metavar="SECONDS", help=help_text)


def spelled_out(transport: Client | None, sudo: bool | None) -> list[str]:
    """Return the options that another command needs to connect alike."""
    return [f"--transport={transport}"] * bool(transport) + ["--sudo" if sudo else "--no-sudo"] * (sudo is not None)


@dataclass(frozen=True)
class ConnectOptions:
    """The options of every command that connects."""

    transport: Transport = None
    sudo: Sudo = None
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Hosts at a time.")] = Settings.concurrency
    per_node: Annotated[int, typer.Option(min=1, max=8, metavar="N", help="Containers at a time on a node.")] = (
        Settings.per_node
    )
    connect_timeout: Annotated[int | None, _seconds("To connect and log in [default: SSH config, or 15].")] = None
    probe_timeout: Annotated[int | None, _seconds("For each probe [default: its own, 10 to 30].")] = None
    timeout: Annotated[
        int | None, _seconds("For each target [default: the sum of its probes; for a plain exec, 600].")
    ] = None
    accept_new_host_keys: Annotated[
        bool,
        typer.Option("--accept-new-host-keys", help="Record unknown host keys. Never accepts a changed one."),
    ] = False
    ask_sudo_password: Annotated[
        bool, typer.Option("--ask-sudo-password", "-K", help="Ask once for the sudo password.")
    ] = False
    verbose: Verbose = 0

    def __post_init__(self) -> None:
        be_verbose(self.verbose)

    def as_planned(self, transport: str | None, sudo: bool | None) -> "ConnectOptions":
        """Fill in what was not given from a plan's own options. A password that was asked for is kept."""
        client = self.transport or (Client(transport) if transport else None)
        filled = replace(self, transport=client, sudo=sudo if self.sudo is None else self.sudo)
        if asked := vars(self).get("settings"):
            vars(filled)["settings"] = replace(asked, transport=client and client.value, sudo=filled.sudo)
        return filled

    @functools.cached_property
    def terminal(self) -> Terminal:
        return Terminal()

    @functools.cached_property
    def settings(self) -> Settings:
        """The settings for connecting. Their first use asks for the sudo password."""
        return Settings(
            concurrency=self.concurrency,
            per_node=self.per_node,
            connect_seconds=self.connect_timeout,
            accept_new_host_keys=self.accept_new_host_keys,
            sudo_password=_read_sudo_password(self.terminal) if self.ask_sudo_password else None,
            ask_passphrase=self.terminal.ask if can_ask() else None,
            transport=self.transport.value if self.transport else None,
            sudo=self.sudo,
        )


Command = Callable[..., None]


def with_parameters(wrapper: Command, command: Command, parameters: Sequence[inspect.Parameter]) -> Command:
    """Make the wrapper look to Typer like the command, but with these parameters."""
    functools.update_wrapper(wrapper, command)
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def with_options(name: str, group: type) -> Callable[[Command], Command]:
    """Shows Typer the fields of a dataclass in place of the command's parameter of that name."""
    shared = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(group).parameters.values()]

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]

        def wrapper(**arguments: Any) -> None:
            options = group(**{each.name: arguments.pop(each.name) for each in shared})
            command(**{name: options}, **arguments)

        return with_parameters(wrapper, command, own + shared)

    return decorate


with_connect_options = with_options("connect", ConnectOptions)


def _read_sudo_password(terminal: Terminal) -> str:
    """Read the password from the terminal, or from a pipe such as a password manager's."""
    password = terminal.ask("sudo password: ") if can_ask() else sys.stdin and sys.stdin.readline().rstrip("\r\n")
    if not password:
        raise InputError("--ask-sudo-password: no password was given")
    return password
