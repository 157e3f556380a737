"""Arguments that several commands share."""

import functools
import getpass
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from fleetcuda.errors import InputError
from fleetcuda.remote import Settings

InventoryPath = Annotated[Path, typer.Argument(metavar="INVENTORY", help="The inventory file.", readable=False)]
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


def _seconds(help_text: str) -> Any:
    return typer.Option(min=1, max=86400, metavar="SECONDS", help=help_text)


@dataclass(frozen=True)
class Reach:
    """The options of every command that connects."""

    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Hosts at a time.")] = Settings.concurrency
    per_node: Annotated[int, typer.Option(min=1, max=8, metavar="N", help="Containers at a time on a node.")] = (
        Settings.per_node
    )
    connect_timeout: Annotated[int | None, _seconds("To connect and log in [default: SSH config, or 15].")] = None
    probe_timeout: Annotated[int | None, _seconds("For each probe [default: its own, 10 or 20].")] = None
    timeout: Annotated[int | None, _seconds("For all probes of a target [default: their sum].")] = None
    accept_new_host_keys: Annotated[
        bool,
        typer.Option("--accept-new-host-keys", help="Record unknown host keys. Never accepts a changed one."),
    ] = False
    ask_sudo_password: Annotated[
        bool, typer.Option("--ask-sudo-password", "-K", help="Ask once for the sudo password.")
    ] = False

    @functools.cached_property
    def settings(self) -> Settings:
        """Asks for the sudo password, once."""
        return Settings(
            concurrency=self.concurrency,
            per_node=self.per_node,
            connect_seconds=self.connect_timeout,
            accept_new_host_keys=self.accept_new_host_keys,
            sudo_password=_read_sudo_password() if self.ask_sudo_password else None,
            ask_passphrase=_ask if sys.stdin and sys.stdin.isatty() else None,
        )


Command = Callable[..., None]


def with_options(name: str, group: type) -> Callable[[Command], Command]:
    """Shows Typer the fields of a dataclass in place of the command's parameter of that name."""
    shared = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(group).parameters.values()]

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            options = group(**{each.name: arguments.pop(each.name) for each in shared})
            command(**{name: options}, **arguments)

        wrapper.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in own + shared}
        return wrapper

    return decorate


with_reach = with_options("reach", Reach)


def _ask(prompt: str) -> str:
    try:
        return getpass.getpass(prompt)
    except EOFError:
        return ""


def _read_sudo_password() -> str:
    """From the terminal, or from a pipe such as a password manager's."""
    password = _ask("sudo password: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    if not password:
        raise InputError("--ask-sudo-password: no password was given")
    return password
