"""Reads ClusterShell's topology.conf, and tells which gateways lead to a host."""

import configparser
import itertools
import math
import re
import socket
import warnings
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from ClusterShell.Defaults import config_paths
from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
from ClusterShell.Topology import TopologyError, TopologyGraph, TopologyParser

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.files import read_text
from fleetcuda.inventory import Host
from fleetcuda.remote.transport import UnreachableError
from fleetcuda.text import printable

#: The gateways on the way to a host, the controller's neighbour first. Empty for that neighbour itself.
Chain = tuple[str, ...]
#: For each level of the tree, the gateways that can stand in for each other.
Route = tuple[tuple[str, ...], ...]

# ClusterShell would take them for parts of a name.
_COMMENTS_AND_QUOTES = re.compile(r"""[ \t][#;].*|["']""")


class _Parser(TopologyParser):  # type: ignore[misc]
    def read(self, path: Path) -> None:
        """Read the file with clear errors. ClusterShell would skip a missing one, and hide a syntax error's cause."""
        text = _COMMENTS_AND_QUOTES.sub("", read_text(path))
        try:
            self.read_string(text, path.name)
        except configparser.Error as error:
            raise TopologyError(" ".join(error.message.split())) from None
        if not (self.has_section("routes") or self.has_section("Main")):
            raise TopologyError("there is no [routes] section")


class Topology:
    def __init__(self, path: Path | None) -> None:
        """Read a topology: without a path, the one that clush would take. Raises InputError."""
        self.path = path or _default_path()
        self._routes: dict[str, Route] = {}
        self._add_children(_read_tree(self.path).root, ())

    def route(self, host: Host) -> Route:
        """Return the gateways that lead to a host. Raises UnreachableError."""
        for name in (host.name, host.address):
            if name in self._routes:
                return self._routes[name]
        raise UnreachableError(f"no route in {self.path} leads to it")

    def _add_children(self, group: Any, route: Route) -> None:
        for child in group.children():
            names = tuple(child.nodeset)
            for name in names:  # where sources overlap, a host appears below each
                self._routes[name] = max(self._routes.get(name, route), route, key=_breadth)
            self._add_children(child, (*route, names))


def obstacles(hosts: Iterable[Host]) -> list[str]:
    """Say which hosts no route leads to from this machine, and why."""
    topology = cache(Topology)
    names: dict[str, list[str]] = defaultdict(list)
    for host in hosts:
        try:
            topology(host.topology).route(host)
        except (InputError, UnreachableError) as error:
            names[str(error)].append(host.name)
    return [f"{hostsets.fold(each)}: {reason}" for reason, each in names.items()]


def chains(route: Route) -> list[list[Chain]]:
    """List the chains to each gateway of the last level. Each prefers another, which spreads the load further up."""
    if not route:
        return [[()]]
    leads = list(itertools.product(*route[:-1]))
    return [
        [(*leads[(index + turn) % len(leads)], last) for turn in range(len(leads))]
        for index, last in enumerate(route[-1])
    ]


def as_tree(names: Chain) -> Any:
    """Make a topology of a single chain, so that no gateway sends a command elsewhere on its own."""
    graph = TopologyGraph()
    for parent, child in itertools.pairwise(names):
        graph.add_route(NodeSet(parent), NodeSet(child))
    return graph.to_tree(names[0])


def _breadth(route: Route) -> int:
    return math.prod(map(len, route))


def _default_path() -> Path:
    places = [Path(each) for each in reversed(config_paths("topology.conf"))]
    if found := next((each for each in places if each.exists()), None):
        return found
    raise InputError(
        f'transport = "clustershell" needs a topology: write {places[-1]} or {places[0]}, '
        "or name a file with the inventory's key topology"
    )


def _read_tree(path: Path) -> Any:
    controller = socket.gethostname().partition(".")[0]
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            parser = _Parser(path)
        if parser.graph.dest(NodeSet(controller)) is None:
            raise TopologyError(f'no route starts at this machine: add a line like "{controller}: gw[1-2]"')
        return parser.tree(controller)
    except (TopologyError, NodeSetException, GroupResolverError, GroupSourceError) as error:
        hint = '; gateways that share hosts share a line, as in "gw[1-2]: gpu[01-64]"' * ("Convergent" in str(error))
        raise InputError(printable(f"{path}: not a usable topology: {error}{hint}")) from None
