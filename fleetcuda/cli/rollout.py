"""Confirms a rollout and runs it, for `fix`, `apply`, `resume` and `rollback`."""

import asyncio
import re
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from rich.console import Console

from fleetcuda.cli.options import ConnectOptions, RestartServices, StateDir, TextFormat, TextOrJson, Yes, with_options
from fleetcuda.cli.terminal import can_ask, tell_recorded_keys
from fleetcuda.errors import InputError
from fleetcuda.operations.applying import Applied, RolloutTask, carry_out, permit, run_options
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.prober import Prober
from fleetcuda.remedy.plan import TargetPlan
from fleetcuda.remedy.rollout import Pace, Rollout
from fleetcuda.remote import Fleet
from fleetcuda.report.console import make_console
from fleetcuda.report.rollout import RolloutView

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _flag(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text)


@dataclass(frozen=True)
class RolloutOptions:
    """How to roll out."""

    yes: Yes = False
    canary: Annotated[int, typer.Option(min=0, metavar="N", help="Hosts to do first; any failure there stops.")] = 0
    batch: Annotated[str, typer.Option(metavar="N|N%", help="Hosts at a time, within one rack.")] = "1"
    max_failures: Annotated[int, typer.Option(min=0, metavar="N", help="Failures to go on after, in all.")] = 0
    pause: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Between batches.")] = 0
    restart_services: RestartServices = False
    allow_irreversible: Annotated[bool, _flag("--allow-irreversible", "Allow steps that have no undo.")] = False
    reboot: Annotated[bool, _flag("--reboot", "Allow a reboot where the driver cannot be reloaded.")] = False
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

    def permit(self, plans: Iterable[TargetPlan]) -> None:
        """Raises InputError for steps that need a flag of their own."""
        permit(plans, allow_irreversible=self.allow_irreversible, restart_services=self.restart_services)

    def permissions(self) -> list[str]:
        """Return the options that another command needs to run the same steps."""
        given = {"--restart-services": self.restart_services, "--allow-irreversible": self.allow_irreversible}
        return [name for name, is_given in (given | {"--reboot": self.reboot}).items() if is_given]

    def roll_out(self, task: RolloutTask, connect: ConnectOptions) -> Applied:
        progress = make_console(stderr=True)
        view = RolloutView(progress, self.console(), len(task.targets), task.inventory.path)
        prober = Prober(ProbeScript(load_probes((), connect.probe_timeout)), connect.timeout)
        options = run_options(
            task,
            prober,
            view,
            force=self.force,
            restart_services=self.restart_services,
            break_lock=self.break_lock,
            reboot=self.reboot,
        )
        settings = connect.settings

        @contextmanager
        def attend(fleet: Fleet, rollout: Rollout) -> Iterator[None]:
            _stop_on_signals(rollout, view)
            try:
                with connect.terminal.showing(view.live) if progress.is_terminal else nullcontext():
                    yield
            finally:
                tell_recorded_keys(fleet.accepted_host_keys)

        view.announce(f"run {task.run}")
        return asyncio.run(carry_out(task, options, self.pace, settings, attend))


with_rollout_options = with_options("options", RolloutOptions)


def confirm(question: str, *, yes: bool) -> None:
    """Raises InputError unless the user agrees."""
    if not (yes or can_ask()):
        raise InputError("nothing was changed: there is no terminal to ask on, so add --yes")
    if not agrees(question, yes=yes):
        raise InputError("nothing was changed")


def agrees(question: str, *, yes: bool) -> bool:
    if not yes:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return yes or sys.stdin.readline().strip().lower() in ("y", "yes")


def _stop_on_signals(rollout: Rollout, view: RolloutView) -> None:
    """The first stops at a safe point. A second Ctrl-C ends the controller at once, which `resume` survives."""
    loop = asyncio.get_running_loop()

    def stop() -> None:
        rollout.stop("interrupted")
        loop.remove_signal_handler(signal.SIGINT)
        view.announce("stopping once the targets in progress are finished. Ctrl-C again quits now; then run resume.")

    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
