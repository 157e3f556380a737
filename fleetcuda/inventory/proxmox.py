"""A Proxmox cluster's inventory, from what `proxmox.sh` printed on one of its nodes."""

import ipaddress
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fleetcuda.inventory.entries import Entry

GPU_GROUP = "gpu"

# A device by its path; by its major number, 195; or by NVIDIA's hook for LXC.
_GPU = re.compile(r"/dev/nvidia(\d|ctl)|^c +195:|/hooks/nvidia\b")


@dataclass
class Container:
    id: int
    has_gpu: bool = False
    is_template: bool = False
    tags: list[str] = field(default_factory=list)

    def as_item(self) -> int | dict[str, Any]:
        groups = list(dict.fromkeys([*([GPU_GROUP] if self.has_gpu else []), *self.tags]))
        return {"id": self.id, "groups": groups} if groups else self.id


@dataclass
class Cluster:
    #: The node that was asked.
    here: str = ""
    nodes: dict[str, list[Container]] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)

    @property
    def containers(self) -> list[Container]:
        return [each for containers in self.nodes.values() for each in containers]

    def entries(self, address: str, login: dict[str, Any], *, by_ip: bool) -> list[Entry]:
        """`address` and `login` are how the one node was reached. The others are taken to be reached alike."""
        entries = []
        for name, containers in self.nodes.items():
            own = address if name == self.here else self._address_like(address, name, by_ip)
            # With "all" a new container is seen; being listed too, one that has moved is reported.
            listed = ["all", *(each.as_item() for each in containers)]
            entries.append(Entry(f"node {name}", {"name": name, "address": own, **login, "containers": listed}))
        return entries

    def _address_like(self, address: str, name: str, by_ip: bool) -> str:
        first, dot, domain = address.partition(".")
        return name + dot + domain if first == self.here and not by_ip else self.addresses.get(name, name)


def parse_cluster(text: str) -> Cluster:
    cluster, members = Cluster(), {}
    containers: list[Container] = []
    container = Container(0)
    for key, _, value in (line.partition("\t") for line in text.splitlines()):
        if key == "here":
            cluster.here = value.partition(".")[0]
        elif key == "members":
            members = _members(value)
        elif key == "node":
            containers = cluster.nodes.setdefault(value, [])
        elif key == "container":
            number = re.fullmatch(r"([1-9]\d{2,8})\.conf", value)
            container = Container(int(number[1]) if number else 0)
            containers += [container] if number else []
        elif key == "template":
            container.is_template = value.strip() == "1"
        elif key == "tags":
            container.tags = re.findall(r"[\w+.-]+", value)
        else:
            container.has_gpu |= bool(_GPU.search(value))
    # A node that has left the cluster keeps its folder.
    cluster.nodes = {
        name: sorted((each for each in found if not each.is_template), key=lambda each: each.id)
        for name, found in cluster.nodes.items()
        if name in members or not members
    }
    cluster.addresses = {name: address for name, address in members.items() if address}
    return cluster


def _members(text: str) -> dict[str, str | None]:
    """Each node's IP address. A node that is in no cluster has no list, and one that is down may have no address."""
    members: dict[str, str | None] = {}
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        for name, member in json.loads(text)["nodelist"].items():
            members[name] = None
            with suppress(ValueError, KeyError):
                members[name] = str(ipaddress.ip_address(member["ip"]))
    return members
