"""Connects for a command, and runs a survey for it: with prompts before it and a progress bar during it."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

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


@asynccontextmanager
async def connected(reach: Reach, name: str = "") -> AsyncIterator[Fleet]:
    """Where a command is about the one target `name`, not reaching it ends the command."""
    async with Fleet(reach.settings) as fleet:
        try:
            yield fleet
        except UnreachableError as error:
            detail = f" ({error.detail})" if error.detail else ""
            print(printable(f"error: {name}: {error.reason}{detail}"), file=sys.stderr)
            raise typer.Exit(Exit.NOT_ALL_SEEN) from None
        finally:
            for host, fingerprint in fleet.accepted_host_keys.items():
                print(printable(f"recorded the host key of {host}: {fingerprint}"), file=sys.stderr)


def run_survey(
    inventory: Inventory, selection: Selection, probes: Sequence[Probe], reach: Reach, then: FollowUp | None = None
) -> list[TargetResult]:
    return visit(inventory, selection, Prober(ProbeScript(probes), reach.timeout, then), reach)


def visit(inventory: Inventory, selection: Selection, prober: Prober, reach: Reach) -> list[TargetResult]:
    selection.check(inventory.targets)
    reach.settings  # noqa: B018 - asks for the sudo password, which Ctrl-C could not interrupt inside the loop
    progress = SurveyProgress(make_console(stderr=True))

    async def run() -> list[TargetResult]:
        async with connected(reach) as fleet:
            with reach.terminal.showing(progress.bar):
                return await survey_fleet(inventory, selection, fleet, prober, progress)

    return asyncio.run(run())
