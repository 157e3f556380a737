"""Tells which of a fleet's hosts the controller passes through on its way to others."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host
from fleetcuda.remote.clustershell.topology import Topology
from fleetcuda.remote.routes import Route, find_route
from fleetcuda.remote.transport import UnreachableError


def bastions_among(hosts: Iterable[Host]) -> set[str]:
    """Name those that are a jump host in the inventory or the SSH config, or a gateway of ClusterShell's."""
    routes = {host: _route_to(host) for host in hosts}
    topology = cache(Topology)
    names: set[str] = set()
    for host, route in routes.items():
        names |= set(_names_on_the_way(host, route)) - {host.name, host.address}
        if host.transport == "clustershell":
            with suppress(InputError, UnreachableError):
                names.update(*topology(host.topology).route(host))
    sshds = {(hop.hostname, hop.port) for route in routes.values() if route and route.via for hop in route.via.hops}
    return {
        host.name
        for host, route in routes.items()
        if names & {host.name, host.address} or (route and (route.hostname, route.port) in sshds)
    }


def _route_to(host: Host) -> Route | None:
    with suppress(UnreachableError):
        return find_route(replace(host, ssh_options=()))
    return None


def _names_on_the_way(host: Host, route: Route | None) -> Iterator[str]:
    """Take each word of a ProxyCommand or an option for a name, since one too many only spares a host its reboot."""
    proxies = (hop.setting("ProxyCommand") or () for hop in (route.hops if route else ()))
    texts = [
        host.jump or "",
        *host.ssh_options,
        *(each if isinstance(each, str) else " ".join(each) for each in proxies),
    ]
    yield from re.findall(r"[\w.-]+", " ".join(texts))
    yield from (hop.alias for hop in (route.via.hops if route and route.via else ()))
