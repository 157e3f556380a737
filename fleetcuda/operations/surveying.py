"""Surveying a selection, and finding out what a selection holds."""

import asyncio
from contextlib import AbstractContextManager, nullcontext

from fleetcuda.errors import InputError
from fleetcuda.inventory import Inventory, Selection, Target
from fleetcuda.operations.scheduler_terms import ask_schedulers
from fleetcuda.prober import Prober
from fleetcuda.remedy.outcomes import Outcome
from fleetcuda.remote import Fleet, Limits, UnreachableError
from fleetcuda.results import TargetResult
from fleetcuda.survey import Watcher, hosts_to_visit, survey


class Unwatched:
    """Takes the progress of a survey or a rollout, and shows nothing."""

    def expect(self, targets: int) -> None: ...

    def advance(self, targets: int) -> None: ...

    def waiting_for(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def doing(self, name: str, what: str) -> None: ...

    def ended(self, outcome: Outcome) -> None: ...

    def announce(self, text: str) -> None: ...


async def survey_fleet(
    inventory: Inventory, selection: Selection, fleet: Fleet, prober: Prober, watcher: Watcher
) -> list[TargetResult]:
    """Prepare the connections, and survey the selected targets. Raises InputError."""
    await ask_schedulers(inventory, selection, fleet)
    await fleet.prepare(hosts_to_visit(inventory, selection))
    return await survey(inventory, selection, fleet, prober, watcher)


async def find_targets(inventory: Inventory, selection: Selection, fleet: Fleet) -> list[Target]:
    """List the selected targets, asking nodes for containers and leaving out stopped ones. Raises InputError."""

    async def on_host(targets: list[Target]) -> list[Target]:
        if not selection.looks_inside(host := targets[0]):
            return targets
        try:
            async with fleet.slot(host.host), fleet.connect(host.host) as node:
                running = await node.containers(Limits())
        except UnreachableError as error:
            raise InputError(f"the containers of {host.name} could not be listed: {error.reason}") from None
        listed = {target.container: target for target in targets}
        return [host, *(listed.get(each) or host.inside(each) for each, is_up in running.items() if is_up)]

    await ask_schedulers(inventory, selection, fleet)
    visits = map(on_host, hosts_to_visit(inventory, selection).values())
    found: list[Target] = []
    for targets in await asyncio.gather(*visits, return_exceptions=True):
        if isinstance(targets, BaseException):
            raise targets
        found += filter(selection.selects, targets)
    if not found:
        raise InputError("the selection holds no target that is running")
    return found
