"""Reads the journals of a fleet, for `runs`, `resume`, `rollback` and `prune`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.options import ConnectOptions
from fleetcuda.cli.surveying import run_connected, run_survey
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.operations.applying import kept_plan_of
from fleetcuda.operations.journals import JournalReader, Journals
from fleetcuda.probe import load_probes

RunId = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="As `fleetcuda runs` lists it. Default: the latest with a change.")
]


def read_journals(inventory: Inventory, limit: Sequence[str], connect: ConnectOptions) -> Journals:
    selection = Selection(limit)
    reader, first_probe = JournalReader(inventory, selection), load_probes((), connect.probe_timeout)[:1]
    results = run_survey(inventory, selection, first_probe, connect, reader.read)
    return run_connected(connect, lambda fleet: reader.conclude(results, fleet))


def as_the_run_connected(
    connect: ConnectOptions, inventory: Inventory, state_dir: Path | None, run: str | None, limit: Sequence[str]
) -> ConnectOptions:
    """Fill in --sudo and --transport from the named or the latest run, if this controller started it."""
    plan = kept_plan_of(inventory, state_dir, run, Selection(limit))
    return connect.as_planned(plan.transport, plan.sudo) if plan else connect
