"""Asks one machine about its whole cluster: a Proxmox node, or one that has Slurm's or Kubernetes' commands."""

from dataclasses import asdict, dataclass
from typing import Any

from fleetcuda.inventory import Host
from fleetcuda.inventory.entries import Entry
from fleetcuda.inventory.proxmox import GPU_GROUP, Cluster, parse_cluster
from fleetcuda.remote import Fleet, Limits, Node, UnreachableError
from fleetcuda.resources import source
from fleetcuda.schedulers import SCHEDULERS, SchedulerError
from fleetcuda.text import count, last_line


@dataclass(frozen=True)
class Discovery:
    """The hosts of a cluster. `title` heads their inventory, and `summary` says what was found."""

    entries: list[Entry]
    title: str
    summary: str


async def discover(fleet: Fleet, host: Host, scheduler: str | None, *, by_ip: bool) -> Discovery:
    """List the cluster that a host belongs to. Raises UnreachableError.

    Without a `scheduler`, Proxmox is tried first. Each host that is found gets this one's login.
    """
    async with fleet.connect(host) as node:
        if scheduler := scheduler or await _scheduler_on(node):
            return await _from_scheduler(node, host, scheduler, by_ip=by_ip)
        return await _from_proxmox(node, host, by_ip=by_ip)


async def _scheduler_on(node: Node) -> str | None:
    tests = "".join(f"command -v {kind.program} >/dev/null && echo {name}\n" for name, kind in SCHEDULERS.items())
    reply = await node.run(f"[ ! -d /etc/pve/nodes ] || exit\n{tests}", Limits())
    return next((name for name in reply.text.split() if name in SCHEDULERS), None)


async def _from_scheduler(node: Node, host: Host, name: str, *, by_ip: bool) -> Discovery:
    scheduler = SCHEDULERS[name](node)
    try:
        nodes = await scheduler.nodes()
    except SchedulerError as error:
        raise UnreachableError(str(error)) from None
    if not nodes:
        raise UnreachableError(f"{scheduler.title} lists no node")
    entries = []
    for each in nodes:
        table = {"name": each.name, **_login_of(host), "scheduler": name}
        if by_ip and each.address:
            table["address"] = each.address
        if groups := list(dict.fromkeys([*each.groups, *[GPU_GROUP] * each.has_gpus])):
            table["groups"] = groups
        entries.append(Entry(f"node {each.name}", table))
    with_gpus = sum(each.has_gpus for each in nodes)
    summary = f'{count(len(nodes), "node")}; {with_gpus:,} with GPUs are in the group "{GPU_GROUP}"'
    return Discovery(entries, f"The nodes that {scheduler.title} lists.", summary)


async def _from_proxmox(node: Node, host: Host, *, by_ip: bool) -> Discovery:
    reply = await node.run(source("inventory/proxmox.sh"), Limits(120))
    if reply.exit_status != 0:
        raise UnreachableError(reply.cut_short or last_line(reply.text))
    if not (cluster := parse_cluster(reply.text)).nodes:
        raise UnreachableError("/etc/pve/nodes lists no node")
    entries = cluster_entries(cluster, host, by_ip=by_ip)
    with_gpus = sum(each.has_gpu for each in cluster.containers)
    found = f"{count(len(entries), 'node')} and {count(len(cluster.containers), 'container')}"
    summary = f'{found}; {with_gpus:,} with GPU devices are in the group "{GPU_GROUP}"'
    return Discovery(entries, f"The Proxmox cluster of {cluster.here}.", summary)


def cluster_entries(cluster: Cluster, host: Host, *, by_ip: bool) -> list[Entry]:
    is_local = host.transport == "local"
    entries = cluster.entries(cluster.here if is_local else host.address, _login_of(host), by_ip=by_ip)
    for entry in entries:
        if is_local and entry.table["name"] == cluster.here:
            entry.table["transport"] = "local"
    return entries


def _login_of(host: Host) -> dict[str, Any]:
    """Return the host's keys that differ from the defaults. Only the machine that we run on is local."""
    plain = asdict(Host(host.name, host.address))
    return {
        key: value if isinstance(value, int | tuple) else str(value)
        for key, value in asdict(host).items()
        if value != plain[key] and (key, value) != ("transport", "local")
    }
