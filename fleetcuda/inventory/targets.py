"""What an inventory stands for once defaults and ranges are worked out."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.inventory.hooks import Hooks
from fleetcuda.inventory.policy import Acceptance, DriftSettings

RUNTIMES = ("docker", "podman")
#: How a guest's name ends. Of two rootless containers with one name, the second is NAME@USER.
GUEST_NAME = r"[A-Za-z0-9][\w.-]*(?:@\w[\w.-]*)?"
_TARGET_NAME = re.compile(rf"([^/]+)(?:/(\d{{1,9}}))?(?:/({'|'.join(RUNTIMES)}):({GUEST_NAME}))?", re.ASCII)


@dataclass(frozen=True)
class Guest:
    """A container of Docker or Podman."""

    runtime: str
    name: str
    #: The user of a rootless engine, empty for the system's, and None until it is known.
    user: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.runtime}:{self.name}"


@dataclass(frozen=True)
class Host:
    """How to reach one machine. What is None comes from the user's SSH config and agent."""

    name: str
    address: str
    transport: str = "ssh"
    user: str | None = None
    port: int | None = None
    identity_file: Path | None = None
    known_hosts: Path | None = None
    ssh_config: Path | None = None
    jump: str | None = None
    sudo: bool = False
    ssh_options: tuple[str, ...] = ()
    topology: Path | None = None


@dataclass(frozen=True)
class Target:
    """A host, a Proxmox `container` on one, or a `guest` in either."""

    host: Host
    container: int | None = None
    has_unlisted_containers: bool = False
    containers_only: bool = False
    rack: str | None = None
    groups: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    gpu_arch: tuple[str, ...] = ()
    health: tuple[tuple[str, str], ...] = ()
    hooks: Hooks = field(default_factory=Hooks)
    gpus: int | None = None
    build_folders: tuple[str, ...] = ()
    #: As in Ansible, unless the inventory gives the name "all" a meaning of its own.
    implied_groups: tuple[str, ...] = ("all",)
    guest: Guest | None = None
    #: The guests that the inventory asks for: names, or "all". None leaves it to the command.
    docker: tuple[str, ...] | None = None
    podman: tuple[str, ...] | None = None
    scheduler: str | None = None

    @property
    def name(self) -> str:
        return "/".join(str(part) for part in (self.host.name, self.container, self.guest) if part is not None)

    @property
    def is_host(self) -> bool:
        return self.container is None and self.guest is None

    @property
    def is_drained_for_fixes(self) -> bool:
        return bool(self.hooks.drain or self.scheduler)

    @property
    def outside(self) -> "Target":
        """For a guest, the host or the Proxmox container in which its engine runs."""
        return replace(self, guest=None)

    def asked_for(self, runtime: str) -> tuple[str, ...] | None:
        return self.docker if runtime == "docker" else self.podman

    def inside(self, container: int) -> "Target":
        """A container of this node. It inherits the node's keys, but for its count of GPUs and its named guests."""
        docker, podman = (names if names in ((), ("all",)) else None for names in (self.docker, self.podman))
        own = replace(self, container=container, docker=docker, podman=podman)
        return replace(own, has_unlisted_containers=False, containers_only=False, gpus=None)

    def holding(self, guest: Guest) -> "Target":
        """A guest of this target. It inherits no key that describes the machine's own users, services and GPUs."""
        own = replace(self, guest=guest, services=(), users=(), health=(), build_folders=(), gpus=None)
        return replace(own, has_unlisted_containers=False, containers_only=False)


def split_name(name: str) -> tuple[str, int | None, Guest | None]:
    """Split a target's name into its host, its Proxmox container and its guest. Any other text is a host's name."""
    if not (parts := _TARGET_NAME.fullmatch(name)):
        return name, None, None
    return parts[1], int(parts[2]) if parts[2] else None, Guest(parts[3], parts[4]) if parts[3] else None


@dataclass(frozen=True)
class Inventory:
    name: str
    path: Path
    targets: tuple[Target, ...]
    baseline: Path | None = None
    accept: tuple[Acceptance, ...] = ()
    drift: DriftSettings = field(default_factory=DriftSettings)

    @property
    def locator(self) -> str:
        """What to give as INVENTORY to get this one again, from any folder."""
        return str(anchored(self.path) if self.path.is_absolute() or os.path.lexists(self.path) else self.path)

    def naming_environment(self, prefix: str | None) -> "Inventory":
        """Return it with this Python environment in place of those that it names, if one is given."""
        return (
            replace(self, targets=tuple(replace(each, python=(prefix,)) for each in self.targets)) if prefix else self
        )

    def find(self, name: str) -> Target:
        """Also a guest, and a container of a node whose containers are not listed. Raises InputError."""
        if name in self._by_name:
            return self._by_name[name]
        host, container, guest = split_name(name)
        if guest:
            return self.find(name.rpartition("/")[0]).holding(guest)
        if (node := self._by_name.get(host)) and node.has_unlisted_containers and container is not None:
            return node.inside(container)
        raise InputError(f'{self.path} has no target "{name}".{did_you_mean(name, self._by_name)}')

    @cached_property
    def _by_name(self) -> dict[str, Target]:
        return {target.name: target for target in self.targets}


def by_host(targets: Iterable[Target]) -> dict[Host, list[Target]]:
    groups: dict[Host, list[Target]] = {}
    for target in targets:
        groups.setdefault(target.host, []).append(target)
    return groups


def anchored(path: Path) -> Path:
    """Absolute, but a link stays one: the group_vars and the baseline that count are those beside it."""
    return path.parent.resolve() / path.name
