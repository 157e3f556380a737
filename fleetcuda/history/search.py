"""Finds the events that answer "when did this change?"."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase

from fleetcuda.history.events import Event
from fleetcuda.history.store import History
from fleetcuda.inventory import Host, Inventory, Selection, Target
from fleetcuda.inventory.targets import split_name


def find_events(
    history: History, inventory: Inventory, limit: str | None, key: str | None, since: datetime | None
) -> list[Event]:
    """Find the events of the selected targets. `key` is text that a key must hold, in any case. Raises InputError."""
    names = select_names(inventory, history.names(), Selection([limit] if limit else ()))
    return [
        event
        for event in history.events(since)
        if event.target in names and (not key or (event.key and fnmatchcase(event.key.lower(), f"*{key.lower()}*")))
    ]


def select_names(inventory: Inventory, names: Iterable[str], selection: Selection) -> set[str]:
    """Apply a selection to recorded names, which may be of unlisted containers or of targets that are gone."""
    listed = {target.name: target for target in inventory.targets}
    targets = {}
    for name in dict.fromkeys([*listed, *names]):
        host, container, guest = split_name(name)
        target = listed.get(host) or Target(Host(host, host))
        target = listed.get(f"{host}/{container}") or target.inside(container) if container else target
        target = target.holding(guest) if guest else target
        targets[name] = replace(target, has_unlisted_containers=False)
    selection.check(list(targets.values()), listed=targets)
    return {name for name, target in targets.items() if selection.selects(target)}
