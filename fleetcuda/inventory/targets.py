"""What an inventory stands for once defaults and ranges are worked out."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.inventory.hooks import Hooks
from fleetcuda.inventory.policy import Acceptance, DriftSettings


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
    """A host, or a container on one."""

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

    @property
    def name(self) -> str:
        return self.host.name if self.container is None else f"{self.host.name}/{self.container}"

    def inside(self, container: int) -> "Target":
        """A container of this node, which inherits the node's keys but not its count of GPUs."""
        return replace(self, container=container, has_unlisted_containers=False, containers_only=False, gpus=None)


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
        """Also a container of a node whose containers are not listed. Raises InputError."""
        if name in self._by_name:
            return self._by_name[name]
        host, _, container = name.partition("/")
        if (node := self._by_name.get(host)) and node.has_unlisted_containers and container.isdecimal():
            return node.inside(int(container))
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
