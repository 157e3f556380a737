"""Asks the schedulers which hosts a partition or a label stands for."""

from contextlib import nullcontext

from fleetcuda.errors import InputError
from fleetcuda.inventory import Inventory, Selection, Target
from fleetcuda.remote import Fleet, UnreachableError
from fleetcuda.schedulers import SCHEDULERS, SchedulerError
from fleetcuda.schedulers.base import this_machine
from fleetcuda.text import printable

_HOSTS_TO_TRY = 3


async def ask_schedulers(inventory: Inventory, selection: Selection, fleet: Fleet) -> None:
    """Look up the selection's terms that only a scheduler can answer. Raises InputError."""
    if selection.open_terms:
        selection.check(inventory.targets)
    for term in selection.open_terms:
        hosts = [each for each in inventory.targets if each.is_host and each.scheduler == term.awaits]
        try:
            nodes = await _nodes_among(hosts, term.text.partition(":")[2], fleet)
        except (SchedulerError, UnreachableError) as error:
            raise InputError(printable(f'"{term.text}" could not be looked up: {error}')) from None
        # One of the two may use a name with its domain.
        known = {*nodes, *(name.partition(".")[0] for name in nodes)}
        term.stands_for(each.name for each in hosts if each.name in known or each.name.partition(".")[0] in nodes)


async def _nodes_among(hosts: list[Target], selector: str, fleet: Fleet) -> set[str]:
    """Ask on the first host that answers, or on the controller. Raises SchedulerError or UnreachableError."""
    first, *others = hosts[:_HOSTS_TO_TRY]
    kind = SCHEDULERS[first.scheduler or ""]
    is_on_host = (first.hooks.on or kind.runs_on) == "host"
    try:
        await fleet.prepare([first.host] * is_on_host)
        async with fleet.connect(first.host, read_only=True) if is_on_host else nullcontext(this_machine()) as machine:
            return {each.name for each in await kind(machine).nodes(selector)}
    except UnreachableError:
        if not others:
            raise
        return await _nodes_among(others, selector, fleet)
