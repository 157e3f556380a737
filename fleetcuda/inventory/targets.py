"""What an inventory stands for once defaults and ranges are worked out."""

from dataclasses import dataclass, field, replace
from pathlib import Path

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


@dataclass(frozen=True)
class Target:
    """A host, or a container on one."""

    host: Host
    container: int | None = None
    has_unlisted_containers: bool = False
    rack: str | None = None
    groups: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    gpu_arch: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.host.name if self.container is None else f"{self.host.name}/{self.container}"

    def inside(self, container: int) -> "Target":
        """A container of this node, which inherits the node's keys."""
        return replace(self, container=container, has_unlisted_containers=False)


@dataclass(frozen=True)
class Inventory:
    name: str
    path: Path
    targets: tuple[Target, ...]
    baseline: Path | None = None
    accept: tuple[Acceptance, ...] = ()
    drift: DriftSettings = field(default_factory=DriftSettings)
