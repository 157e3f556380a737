"""Probes many targets at once. A failure is a value in its target's result, and costs no other."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager, AsyncExitStack
from dataclasses import replace
from typing import Protocol

from fleetcuda.facts import Facts, Gap
from fleetcuda.facts.guests import GUESTS_SECTION
from fleetcuda.inventory import Guest, Host, Inventory, Selection, Target
from fleetcuda.inventory.targets import RUNTIMES, by_host
from fleetcuda.prober import Prober, unreachable, why_no_guests
from fleetcuda.remote import ContainerStoppedError, Fleet, Node, UnreachableError
from fleetcuda.results import TargetResult
from fleetcuda.text import describe_bug


class Watcher(Protocol):
    def expect(self, targets: int) -> None:
        """This many more targets will be reported."""

    def advance(self, targets: int) -> None:
        """This many more are done."""

    def waiting_for(self, name: str) -> AbstractContextManager[None]: ...


def _our_fault(error: Exception) -> UnreachableError:
    """Even a bug that one target sets off must not cost the others their rows."""
    return UnreachableError("fleetcuda failed on this target, which is a bug", describe_bug(error))


def hosts_to_visit(inventory: Inventory, selection: Selection) -> dict[Host, list[Target]]:
    """Each host that must be connected to, with all its targets, itself first. Raises InputError."""
    selection.check(inventory.targets)
    return {
        host: targets for host, targets in by_host(inventory.targets).items() if any(map(selection.leads_to, targets))
    }


async def survey(
    inventory: Inventory, selection: Selection, fleet: Fleet, prober: Prober, watcher: Watcher
) -> list[TargetResult]:
    """One result for each selected target, in the inventory's order. Raises InputError."""
    visits = {
        host: _Visit(targets, selection, prober, watcher)
        for host, targets in hosts_to_visit(inventory, selection).items()
    }
    await asyncio.gather(*(visit.run(fleet) for visit in visits.values()))
    # Only now can a term be held against the containers that nodes have listed.
    known = [target for target in inventory.targets if target.host not in visits]
    known += [target for visit in visits.values() for target in (*visit.targets, *visit.guests)]
    selection.check(known, {name for visit in visits.values() for name in visit.with_guests_listed})
    return [result for visit in visits.values() for result in visit.results]


class _Visit:
    """One connection: a host, and the containers on it."""

    def __init__(self, targets: Sequence[Target], selection: Selection, prober: Prober, watcher: Watcher) -> None:
        self.targets = list(targets)
        self.guests: list[Target] = []
        self.with_guests_listed: list[str] = []
        self.results: list[TargetResult] = []
        self._host = targets[0]
        self._selection = selection
        self._prober = prober
        self._watcher = watcher
        self._selected = list(filter(selection.selects, targets))
        self._node_facts: Facts | None = None
        watcher.expect(len(self._selected))

    async def run(self, fleet: Fleet) -> None:
        try:
            async with fleet.slot(self._host.host), AsyncExitStack() as connection:
                with self._watcher.waiting_for(self._host.name):
                    connecting = fleet.connect(self._host.host, read_only=self._prober.is_read_only)
                    node = await connection.enter_async_context(connecting)
                await self._probe_all(node)
        except Exception as failure:
            error = failure if isinstance(failure, UnreachableError) else _our_fault(failure)
            self.results = [
                unreachable(target, error, "" if target.container is None else "its node: ")
                for target in self._selected
            ]
            self._report_unlisted(error)
            hiding = (each for each in self.targets if self._selection.looks_for_guests(each))
            reported = {result.target.name for result in self.results}
            self.results += [_guests_unlisted(each, error.reason) for each in hiding if each.name not in reported]
            self._watcher.advance(len(self._selected))

    async def _probe_all(self, node: Node) -> None:
        running: dict[int, bool] = {}
        failure = None
        if self._selection.looks_inside(self._host):
            try:
                with self._watcher.waiting_for(self._host.name):
                    running = await node.containers(self._prober.script.limits(self._prober.seconds))
                self._add_containers(running)
            except UnreachableError as error:
                failure = error
        if any(target.container and running.get(target.container, True) for target in self._selected):
            with self._watcher.waiting_for(self._host.name):
                self._node_facts = await self._prober.driver_of(node)
        wanted = filter(self._is_wanted, self.targets)
        results = await asyncio.gather(*(self._probe_with_guests(node, target, running) for target in wanted))
        self.results = [result for own in results for result in own]
        if failure:
            self._report_unlisted(failure)

    def _add_containers(self, running: dict[int, bool]) -> None:
        listed = {target.container for target in self.targets}
        found = [self._host.inside(container) for container in running if container not in listed]
        self.targets[:1] = [replace(self._host, has_unlisted_containers=False), *found]
        self.targets.sort(key=lambda target: target.container or 0)
        selected = list(filter(self._selection.selects, found))
        self._watcher.expect(len(selected))
        self._selected = sorted(self._selected + selected, key=lambda target: target.container or 0)

    def _is_wanted(self, target: Target) -> bool:
        return self._selection.selects(target) or self._selection.looks_for_guests(target)

    async def _probe_with_guests(self, node: Node, target: Target, running: dict[int, bool]) -> list[TargetResult]:
        is_selected = self._selection.selects(target)
        if running.get(target.container or 0) is False:
            self._watcher.advance(is_selected)
            return [TargetResult(target)] * is_selected
        own = [await self._probe(node, target, self._node_facts)] if is_selected else []
        if not self._selection.looks_for_guests(target) or any(each.facts is None for each in own):
            return own
        try:
            around = await self._around_guests(node, target, own[0].facts if own else None)
        except ContainerStoppedError:
            return own
        guests = self._guests_in(target, around)
        if not (why := why_no_guests(around)):
            self.with_guests_listed.append(target.name)
        elif not own:
            own = [_guests_unlisted(target, why)]
        elif (facts := own[0].facts) and not why_no_guests(facts):
            own = [_with_gap(target, facts, Gap(section=GUESTS_SECTION, reason=why))]
        self._watcher.expect(len(guests))
        return [*own, *await asyncio.gather(*(self._probe(node, guest, around) for guest in guests))]

    async def _around_guests(self, node: Node, target: Target, facts: Facts | None) -> Facts:
        """Use the target's own facts if they have the list. Its probe makes none where there is no sign of a GPU."""
        is_listed = facts and facts.guests and (facts.guests.engines or not self._selection.names_guests)
        if facts and (is_listed or why_no_guests(facts)):
            return facts
        with self._watcher.waiting_for(target.name):
            return await self._prober.guests_of(node, target)

    def _guests_in(self, target: Target, around: Facts) -> list[Target]:
        """Return the selected ones. One that the inventory names gets a row even if it is gone."""
        listed = {
            target.holding(Guest(each.runtime, each.name, each.user)): each
            for each in (around.guests.containers if around.guests else ())
        }
        named = (
            target.holding(Guest(runtime, name))
            for runtime in RUNTIMES
            for name in target.asked_for(runtime) or ()
            if name != "all"
        )
        gone = [each for each in named if each not in listed]
        self.guests += [*listed, *gone]
        takes = self._selection.takes_guest
        taken = [
            guest
            for guest, each in listed.items()
            if takes(guest, is_running=each.is_running, is_for_gpus=each.is_for_gpus)
        ]
        return [*taken, *filter(self._selection.selects, gone)]

    async def _probe(self, node: Node, target: Target, around: Facts | None) -> TargetResult:
        with self._watcher.waiting_for(target.name):
            try:
                result = await self._prober.probe(node, target, around)
            except Exception as error:
                result = unreachable(target, _our_fault(error))
        self._watcher.advance(1)
        return result

    def _report_unlisted(self, error: UnreachableError) -> None:
        """Containers that could not be listed have no rows, so their node's row must say so."""
        if not self._selection.looks_inside(self._host):
            return
        reason = f"its containers could not be listed: {error.reason}"
        if self._host not in self._selected:
            self.results.insert(0, TargetResult(self._host, reason=reason, detail=error.detail))
        elif facts := self.results[0].facts:
            self.results[0] = _with_gap(self._host, facts, Gap(section="containers", reason=error.reason))


def _with_gap(target: Target, facts: Facts, gap: Gap) -> TargetResult:
    return TargetResult.judged(target, facts.model_copy(update={"gaps": (*facts.gaps, gap)}))


def _guests_unlisted(target: Target, reason: str) -> TargetResult:
    return TargetResult(target, reason=f"its containers could not be listed: {reason}")
