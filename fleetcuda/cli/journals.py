"""Reads the journals of a fleet, for `runs`, `resume`, `rollback` and `prune`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from fleetcuda.cli.options import Reach
from fleetcuda.cli.surveying import run_survey
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.operations.journals import JournalReader, Journals
from fleetcuda.probe import load_probes

RunId = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="As `fleetcuda runs` lists it. Default: the latest with a change.")
]


def read_journals(inventory: Inventory, limit: Sequence[str], reach: Reach) -> Journals:
    reader, first_probe = JournalReader(inventory), load_probes((), reach.probe_timeout)[:1]
    return reader.conclude(run_survey(inventory, Selection(limit), first_probe, reach, reader.read))
