"""Groups, hosts and variables, and the order in which Ansible lets one variable override another."""

import graphlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from fleetcuda import hostsets
from fleetcuda.inventory.ansible.patterns import hosts_and_port

_IMPLIED = ("all", "ungrouped")


class Value(NamedTuple):
    value: Any
    where: str


Variables = dict[str, Value]


class Beside(Protocol):
    def read(self, folder: str, name: str) -> Variables: ...


def located(variables: Mapping[Any, Any], where: object) -> Variables:
    return {str(name): Value(value, str(where)) for name, value in variables.items()}


class Model:
    def __init__(self) -> None:
        self.hosts: dict[str, Variables] = {}
        self.groups: dict[str, Variables] = {name: {} for name in _IMPLIED}
        #: Has Ansible itself merged each host's variables?
        self.is_merged = False
        self._parents: dict[str, dict[str, None]] = defaultdict(dict)
        self._memberships: dict[str, dict[str, None]] = defaultdict(dict)

    def add_group(self, name: str, parent: str | None = None) -> Variables:
        if parent is not None:
            self._parents[name][parent] = None
        return self.groups.setdefault(name, {})

    def add_hosts(self, pattern: str, group: str, variables: Variables, where: str) -> None:
        """Raises ValueError."""
        names, port = hosts_and_port(pattern)
        for name in names:
            self.hosts.setdefault(name, {"ansible_port": Value(port, where)} if port else {}).update(variables)
            self._memberships[name][group] = None
        if len(self.hosts) > hostsets.MAX_TARGETS:
            raise ValueError(f"more hosts than the limit of {hostsets.MAX_TARGETS:,}")

    def groups_of(self, host: str) -> list[str]:
        """With their ancestors, the weakest first, and without the implied ones. Raises ValueError."""
        found: set[str] = set()
        waiting = list(self._memberships[host])
        while waiting:
            if (group := waiting.pop()) not in found:
                found.add(group)
                waiting += self._parents[group]
        return sorted(found.difference(_IMPLIED), key=self._ranks.__getitem__)

    def variables(self, host: str, places: Sequence[Beside]) -> Variables:
        """A later place beats an earlier one, but its "all" beats no other group. Raises ValueError."""
        groups = self.groups_of(host) or ["ungrouped"]
        layers = [
            *(self.groups[group] for group in ("all", *groups)),
            *(place.read("group_vars", "all") for place in places),
            *(place.read("group_vars", group) for place in places for group in groups),
            self.hosts[host],
            *(place.read("host_vars", host) for place in places),
        ]
        return {name: value for layer in layers for name, value in layer.items()}

    @cached_property
    def _ranks(self) -> dict[str, tuple[int, int, str]]:
        """A child beats its parent; then ansible_group_priority decides, and then the name."""
        depths: dict[str, int] = {}
        try:
            for group in graphlib.TopologicalSorter({name: self._parents[name] for name in self.groups}).static_order():
                parents = (depths[parent] for parent in self._parents[group])
                depths[group] = 0 if group == "all" else 1 + max(parents, default=0)
        except graphlib.CycleError as error:
            raise ValueError(f"groups hold each other: {' > '.join(error.args[1])}") from None
        return {group: (depths[group], _priority(variables), group) for group, variables in self.groups.items()}


def _priority(variables: Variables) -> int:
    priority = str(variables.get("ansible_group_priority", Value(1, "")).value)
    if not priority.removeprefix("-").isdecimal():
        raise ValueError(f'ansible_group_priority is "{priority}", not a number')
    return int(priority)
