"""The keys with which the built-in client logs in."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # slow to load, and most commands need only the settings that hold these
    from asyncssh import SSHKeyPair


@dataclass
class Credentials:
    """Keys in the order to offer them, and why others could not be used."""

    keys: "list[SSHKeyPair]" = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
