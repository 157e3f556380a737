import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.options import ConnectOptions, InventoryPath, with_connect_options
from fleetcuda.cli.surveying import run_survey
from fleetcuda.errors import InputError
from fleetcuda.files import check_writable, write_atomically
from fleetcuda.history.baseline import baseline_path
from fleetcuda.history.baseline_draft import HEADER, draft_table, group_of, with_table
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import load_probes


@with_connect_options
def baseline(
    connect: ConnectOptions,
    inventory: InventoryPath,
    source: Annotated[str, typer.Option("--from", metavar="TARGET", help="A target that is as it should be.")],
    limit: Annotated[
        list[str] | None,
        typer.Option("--for", metavar="SEL", help="The targets that should be like it [default: its group]."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Add to this file; - prints [default: the inventory's]."),
    ] = None,
) -> None:
    """Write a target's versions into the baseline, as the wanted state of its group. Never overwrites."""
    fleet = load_inventory(inventory)
    Selection(limit or ()).check(fleet.targets)
    if not output and fleet.baseline == Path(os.devnull):
        raise InputError(f"{inventory} is no file, so it can have no baseline; `fleetcuda import` makes one of it")
    path = output or baseline_path(fleet)
    if str(path) != "-":
        check_writable(path)
    model = run_survey(fleet, Selection.exactly(source), load_probes((), connect.probe_timeout), connect)[0]
    whom = ",".join(limit) if limit else group_of(fleet, model.target)
    table = draft_table(model, whom)
    if codes := dict.fromkeys(finding.code for finding in model.findings if finding.severity == "error"):
        print(f"warning: {source} itself has errors: {', '.join(codes)}", file=sys.stderr)
    if str(path) == "-":
        sys.stdout.write(HEADER + table)
        return
    write_atomically(path, with_table(path, table, whom))
    print(f"Wrote the wanted state of {whom or 'every target'} to {path}, from {source}.")
    if path.resolve() == baseline_path(fleet).resolve():
        print("Edit its ranges. Surveys and drift runs now report departures from it.")
    else:
        print(f'To use it, put baseline = "{path.resolve()}" at the top of {inventory}.')
