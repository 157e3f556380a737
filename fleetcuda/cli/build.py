import tempfile
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.building.sources import Source, read_source
from fleetcuda.building.store import WheelStore
from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import ConnectOptions, InventoryPath, Limit, spelled_out, with_connect_options
from fleetcuda.cli.rollout import RolloutOptions, confirm, with_rollout_options
from fleetcuda.cli.run_ending import RunEnding
from fleetcuda.cli.starting import start_run
from fleetcuda.cli.surveying import run_connected, run_survey
from fleetcuda.errors import InputError
from fleetcuda.history.location import state_root
from fleetcuda.inventory import Inventory, Selection, load_inventory
from fleetcuda.operations.applying import Applied
from fleetcuda.operations.building import FleetBuild
from fleetcuda.operations.fleet_plan import FleetPlanner
from fleetcuda.probe import load_probes
from fleetcuda.remedy.request import Request
from fleetcuda.report import builds as report
from fleetcuda.report.commands import Commands
from fleetcuda.report.console import make_console
from fleetcuda.report.plan import folded, print_plans
from fleetcuda.report.rollout import RolloutView
from fleetcuda.report.terminal import print_list
from fleetcuda.source_build import environment_at


@with_connect_options
@with_rollout_options
def build(
    connect: ConnectOptions,
    options: RolloutOptions,
    inventory: InventoryPath,
    source: Annotated[str, typer.Argument(help="A requirement, or a folder or an sdist on this machine.")],
    python: Annotated[
        str | None, typer.Option(metavar="ENV", help="The environment to install into, where a target has several.")
    ] = None,
    limit: Limit = None,
) -> None:
    """Build a package from source once for each kind of target, and install it on all as a run that rollback undoes.

    Exits with 1 if a build or an install failed, and otherwise with 3 if a target was skipped or left out.
    """
    prefix = None if python is None else environment_at(python)
    fleet = load_inventory(inventory).naming_environment(prefix)
    with tempfile.TemporaryDirectory() as scratch:
        wheels = _get_wheels(
            fleet, Selection(limit or ()), read_source(source, Path(scratch)), prefix, options, connect
        )

    left_out, applied = dict(wheels.left_out), Applied(None, ())
    if requests := wheels.requests(restart_services=options.restart_services):
        planner, probes = FleetPlanner(fleet, Request(), requests), load_probes((), connect.probe_timeout)
        results = run_survey(fleet, Selection.exactly(*requests), probes, connect, planner.draft)
        planned = planner.conclude(results, connect.settings)
        print_plans(options.console(), planned.plan.targets)
        print_list(options.console(), "skipped", folded(planned.left_out.items()))
        left_out |= planned.left_out
        _, applied = start_run(fleet, planned.plan, replace(options, yes=True), connect)

    ending = RunEnding(fleet, options, connect).conclude(
        applied,
        some_left_out=bool(left_out),
        builds=report.groups_as_json(wheels),
        left_out=[{"target": name, "reason": reason} for name, reason in left_out.items()],
    )
    raise typer.Exit(Exit.FOUND) if any(group.failure for group in wheels.groups) else ending


def _get_wheels(
    fleet: Inventory,
    selection: Selection,
    source: Source,
    prefix: str | None,
    options: RolloutOptions,
    connect: ConnectOptions,
) -> FleetBuild:
    """Survey the targets, ask, and build the wheels that they need. Raises InputError before anything is built."""
    wheels = FleetBuild(source, WheelStore(state_root(options.state_dir) / "wheels", source), prefix)
    wheels.form_groups(run_survey(fleet, selection, load_probes((), connect.probe_timeout), connect, wheels.examine))
    if not (wheels.groups or wheels.left_out):
        raise InputError(f"no selected target has {prefix or 'an environment with torch: name one with --python'}")
    console, progress = options.console(), make_console(stderr=True)
    report.print_groups(console, wheels)
    if not all(group.failure for group in wheels.groups):
        confirm(f"Build {source.label} where needed, and install it?", yes=options.yes)
        view = RolloutView(progress, console, 0, fleet.path)
        try:
            with connect.terminal.showing(view.live) if progress.is_terminal else nullcontext():
                run_connected(connect, partial(wheels.build, tell=view.doing))
        except KeyboardInterrupt:
            view.announce("nothing was installed. The builds go on, and the same command joins them.")
            raise
    report.print_results(console, wheels, Commands(fleet.path, spelled_out(connect.transport, connect.sudo)))
    return wheels
