"""Connects for a command, and runs a survey for it: with prompts before it and a progress bar during it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import typer

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import Reach
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.operations.surveying import survey_fleet
from fleetcuda.probe import Probe, ProbeScript
from fleetcuda.remote import Fleet, UnreachableError
from fleetcuda.report.console import make_console
from fleetcuda.report.progress import SurveyProgress
from fleetcuda.results import TargetResult
from fleetcuda.survey import FollowUp, Prober
from fleetcuda.text import printable

T = TypeVar("T")


def run_connected(reach: Reach, work: Callable[[Fleet], Awaitable[T]], name: str = "") -> T:
    """Where a command is about the one target `name`, not reaching it ends the command."""
    settings = reach.settings

    async def run() -> T:
        async with Fleet(settings) as fleet:
            try:
                return await work(fleet)
            finally:
                for host, fingerprint in fleet.accepted_host_keys.items():
                    print(printable(f"recorded the host key of {host}: {fingerprint}"), file=sys.stderr)

    try:
        return asyncio.run(run())
    except UnreachableError as error:
        detail = f" ({error.detail})" if error.detail else ""
        print(printable(f"error: {name}: {error.reason}{detail}"), file=sys.stderr)
        raise typer.Exit(Exit.NOT_ALL_SEEN) from None


def run_survey(
    inventory: Inventory, selection: Selection, probes: Sequence[Probe], reach: Reach, then: FollowUp | None = None
) -> list[TargetResult]:
    return visit(inventory, selection, Prober(ProbeScript(probes), reach.timeout, then), reach)


def visit(inventory: Inventory, selection: Selection, prober: Prober, reach: Reach) -> list[TargetResult]:
    selection.check(inventory.targets)
    progress = SurveyProgress(make_console(stderr=True))

    async def watched(fleet: Fleet) -> list[TargetResult]:
        with reach.terminal.showing(progress.bar):
            return await survey_fleet(inventory, selection, fleet, prober, progress)

    return run_connected(reach, watched)
