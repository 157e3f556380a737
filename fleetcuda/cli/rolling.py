"""Confirms a rollout and runs it, for `fix`, `apply`, `resume` and `rollback`."""

import asyncio
import re
import signal
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Annotated, Any

import typer
from rich.console import Console

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import Reach, StateDir, TextFormat, TextOrJson, with_options
from fleetcuda.errors import InputError
from fleetcuda.inventory import Inventory, Target
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.remedy.actions.commands import RestartService
from fleetcuda.remedy.executor import Orders
from fleetcuda.remedy.journal import Assignment
from fleetcuda.remedy.outcomes import Ending, Outcome
from fleetcuda.remedy.plan import Step
from fleetcuda.remedy.rollout import Pace, Rollout, Work, outcome_of
from fleetcuda.remedy.runs import on_each
from fleetcuda.remedy.site import Site
from fleetcuda.remote import Fleet, UnreachableError
from fleetcuda.report.console import make_console
from fleetcuda.report.formats import json_document
from fleetcuda.report.rollout import RolloutView, outcome_json, print_ending
from fleetcuda.survey import Prober
from fleetcuda.text import listing

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _flag(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text)


@dataclass(frozen=True)
class Rolling:
    """How to roll out."""

    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Needed where there is no terminal.")] = False
    canary: Annotated[int, typer.Option(min=0, metavar="N", help="Hosts to do first; any failure there stops.")] = 0
    batch: Annotated[str, typer.Option(metavar="N|N%", help="Hosts at a time, within one rack.")] = "1"
    max_failures: Annotated[int, typer.Option(min=0, metavar="N", help="Failures to go on after, in all.")] = 0
    pause: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Between batches.")] = 0
    restart_services: Annotated[bool, _flag("--restart-services", "Allow services to be restarted.")] = False
    allow_irreversible: Annotated[bool, _flag("--allow-irreversible", "Allow steps that have no undo.")] = False
    force: Annotated[bool, _flag("--force", "Do not skip busy targets, or wait for their jobs.")] = False
    break_lock: Annotated[bool, _flag("--break-lock", "Take the lock from a controller that is cut off.")] = False
    output_format: TextOrJson = TextFormat.TEXT
    state_dir: StateDir = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[1-9]\d{0,5}|(100|[1-9]\d?)%", self.batch):
            raise InputError(f'--batch "{self.batch}" should be a count like 4, or a share like 25%')

    @property
    def pace(self) -> Pace:
        return Pace(self.canary, int(self.batch.rstrip("%")), self.batch.endswith("%"), self.max_failures, self.pause)

    def console(self) -> Console:
        """With JSON on standard output, all that people read goes to standard error."""
        return make_console(stderr=self.output_format is TextFormat.JSON)

    def permit(self, steps: Iterable[Step]) -> None:
        """Raises InputError for steps that need a flag of their own."""
        steps = list(steps)
        irreversible = [f'"{step.name}"' for step in steps if step.do.is_irreversible]
        if irreversible and not self.allow_irreversible:
            raise InputError(f"{listing(irreversible, 3)} cannot be undone, which needs --allow-irreversible")
        if any(isinstance(step.do, RestartService) for step in steps) and not self.restart_services:
            raise InputError("this restarts services, which needs --restart-services")

    def conclude(
        self, run: str | None, outcomes: Sequence[Outcome], *, some_left_out: bool, **extra: Any
    ) -> typer.Exit:
        if self.output_format is TextFormat.JSON:
            sys.stdout.write(json_document(run=run, targets=[outcome_json(each) for each in outcomes], **extra))
        elif run and outcomes:
            print_ending(self.console(), run, outcomes)
        if any(outcome.is_failure for outcome in outcomes):
            return typer.Exit(Exit.FOUND)
        left_out = some_left_out or any(outcome.ending in (Ending.SKIPPED, Ending.NOT_STARTED) for outcome in outcomes)
        return typer.Exit(Exit.NOT_ALL_SEEN if left_out else Exit.OK)


with_rolling = with_options("rolling", Rolling)


def confirm(question: str, *, yes: bool) -> None:
    """Raises InputError unless the user agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError("nothing was changed: there is no terminal to ask on, so add --yes")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was changed")


@dataclass(frozen=True)
class Job:
    """One rollout. `assignments` go to their targets' journals first, so that any controller can finish it."""

    inventory: Inventory
    run: str
    targets: Sequence[Target]
    work: Work
    assignments: Mapping[str, Assignment] = field(default_factory=dict)
    overwrite: bool = False


def roll_out(job: Job, rolling: Rolling, reach: Reach) -> list[Outcome]:
    progress = make_console(stderr=True)
    view = RolloutView(progress, rolling.console(), len(job.targets))
    orders = Orders(
        run=job.run,
        inventory=job.inventory,
        prober=Prober(ProbeScript(load_probes((), reach.probe_timeout)), reach.timeout),
        observer=view,
        force=rolling.force,
        break_lock=rolling.break_lock,
        overwrite=job.overwrite,
        restart_services=rolling.restart_services,
    )
    settings = reach.settings

    async def assign(site: Site) -> None:
        await site.assign(job.assignments[site.target.name])

    async def run() -> list[Outcome]:
        async with Fleet(settings) as fleet:
            await fleet.unlock_keys(target.host for target in job.targets)
            rollout = Rollout(fleet, orders, rolling.pace, job.work)
            _stop_on_signals(rollout, view)
            with view.live if progress.is_terminal else nullcontext():
                unassigned = [target for target in job.targets if target.name in job.assignments]
                for name, error in (await on_each(fleet, unassigned, job.run, assign)).items():
                    never_reached = isinstance(error, UnreachableError)
                    rollout.record(
                        Outcome(name, Ending.SKIPPED, str(error)) if never_reached else outcome_of(name, error)
                    )
                return await rollout.run(job.targets)

    view.announce(f"run {job.run}")
    return asyncio.run(run())


def _stop_on_signals(rollout: Rollout, view: RolloutView) -> None:
    """The first stops at a safe point. A second Ctrl-C ends the controller at once, which `resume` survives."""
    loop = asyncio.get_running_loop()

    def stop() -> None:
        rollout.stop("interrupted")
        loop.remove_signal_handler(signal.SIGINT)
        view.announce("stopping once the targets in progress are finished. Ctrl-C again quits now; then run resume.")

    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
