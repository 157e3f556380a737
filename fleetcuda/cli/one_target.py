"""For the commands that are about one target."""

from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.options import ConnectOptions
from fleetcuda.cli.surveying import run_survey
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import load_probes
from fleetcuda.results import TargetResult

TargetName = Annotated[str, typer.Argument(help="A host such as gpu01, or a container such as pve1/200.")]


def survey_one(inventory: Path, name: str, connect: ConnectOptions, python: str | None = None) -> TargetResult:
    """Survey one target. `python` takes the place of the environments that the inventory names. Raises InputError."""
    fleet = load_inventory(inventory).naming_environment(python)
    return run_survey(fleet, Selection.exactly(name), load_probes((), connect.probe_timeout), connect)[0]
