"""Asks one Proxmox node about its whole cluster."""

from dataclasses import asdict
from typing import Any

from fleetcuda.inventory import Host
from fleetcuda.inventory.entries import Entry
from fleetcuda.inventory.proxmox import Cluster, parse_cluster
from fleetcuda.remote import Fleet, Limits, UnreachableError
from fleetcuda.resources import source
from fleetcuda.text import last_line


async def discover_cluster(fleet: Fleet, host: Host) -> Cluster:
    """Raises UnreachableError."""
    async with fleet.connect(host) as node:
        reply = await node.run(source("inventory/proxmox.sh"), Limits(120))
    if reply.exit_status != 0:
        raise UnreachableError(reply.cut_short or last_line(reply.text))
    if not (cluster := parse_cluster(reply.text)).nodes:
        raise UnreachableError("/etc/pve/nodes lists no node")
    return cluster


def cluster_entries(cluster: Cluster, host: Host, *, by_ip: bool) -> list[Entry]:
    """Each node logs in as `host` did."""
    plain = asdict(Host(host.name, host.address))
    login: dict[str, Any] = {
        key: value if isinstance(value, int | tuple) else str(value)
        for key, value in asdict(host).items()
        if value != plain[key]
    }
    # Only the node that we run on is local.
    is_local = login.get("transport") == "local" and login.pop("transport")
    entries = cluster.entries(cluster.here if is_local else host.address, login, by_ip=by_ip)
    for entry in entries:
        if is_local and entry.table["name"] == cluster.here:
            entry.table["transport"] = "local"
    return entries
