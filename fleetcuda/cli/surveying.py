"""Connects for a command, and runs a survey for it: with prompts before it and a progress bar during it."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import typer

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import ConnectOptions
from fleetcuda.cli.terminal import tell_recorded_keys
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.operations.surveying import survey_fleet
from fleetcuda.probe import Probe, ProbeScript
from fleetcuda.prober import FollowUp, Prober
from fleetcuda.remote import Fleet, UnreachableError
from fleetcuda.report.console import make_console
from fleetcuda.report.progress import SurveyProgress
from fleetcuda.results import TargetResult
from fleetcuda.text import printable

T = TypeVar("T")


def run_connected(connect: ConnectOptions, work: Callable[[Fleet], Awaitable[T]], name: str = "") -> T:
    """Run work on a fleet's connections. Where it is about the one target `name`, not reaching that ends it."""
    settings = connect.settings

    async def run() -> T:
        async with Fleet(settings) as fleet:
            try:
                return await work(fleet)
            finally:
                tell_recorded_keys(fleet.accepted_host_keys)

    async def run_tidily() -> T:
        with _unwinding_on_signals():
            return await run()

    try:
        return asyncio.run(run_tidily())
    except UnreachableError as error:
        detail = f" ({error.detail})" if error.detail else ""
        print(printable(f"error: {name}: {error.reason}{detail}"), file=sys.stderr)
        raise typer.Exit(Exit.NOT_ALL_SEEN) from None


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let the task clean up before SIGTERM or SIGHUP ends the program. A second signal does not wait."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    fatal = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int) -> None:
        received.append(number)
        loop.remove_signal_handler(number)
        if task:
            task.cancel()

    for number in fatal:
        loop.add_signal_handler(number, unwind, number)
    try:
        yield
    finally:
        for number in fatal:
            loop.remove_signal_handler(number)
        if received:
            signal.raise_signal(received[0])


def run_survey(
    inventory: Inventory,
    selection: Selection,
    probes: Sequence[Probe],
    connect: ConnectOptions,
    then: FollowUp | None = None,
) -> list[TargetResult]:
    return visit(inventory, selection, Prober(ProbeScript(probes), connect.timeout, then), connect)


def visit(inventory: Inventory, selection: Selection, prober: Prober, connect: ConnectOptions) -> list[TargetResult]:
    """Run a prober on the selected targets, under a progress bar."""
    selection.check(inventory.targets)
    progress = SurveyProgress(make_console(stderr=True))

    async def watched(fleet: Fleet) -> list[TargetResult]:
        with connect.terminal.showing(progress.bar):
            return await survey_fleet(inventory, selection, fleet, prober, progress)

    return run_connected(connect, watched)
