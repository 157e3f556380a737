import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import ConnectOptions, Limit, StateDir, TextFormat, TextOrJson, with_connect_options
from fleetcuda.cli.surveying import run_survey
from fleetcuda.errors import InputError
from fleetcuda.inventory import load_inventory
from fleetcuda.operations.comparing import NO_INVENTORY, Comparer
from fleetcuda.probe import load_probes
from fleetcuda.report.console import make_console
from fleetcuda.report.documents import DiffDocument
from fleetcuda.report.drift import print_differences, print_notes
from fleetcuda.report.notes import fold_notes


@with_connect_options
def diff(
    connect: ConnectOptions,
    arguments: Annotated[list[str], typer.Argument(metavar="[INVENTORY] OLD NEW", help="What to compare.")],
    limit: Limit = None,
    output_format: TextOrJson = TextFormat.TEXT,
    state_dir: StateDir = None,
) -> None:
    """Compare two dates, two saved surveys or two targets. Records nothing.

    OLD and NEW are both fleets (a date, now, or FILE.json) or both targets (gpu03, or gpu03@DATE).
    Two saved surveys need no inventory. Exits with 1 on a difference, and otherwise with 3 if something was unseen.
    """
    if len(arguments) not in (2, 3) or (len(arguments) == 2 and arguments[0].endswith(".toml")):
        raise InputError("give INVENTORY OLD NEW, or two saved surveys")
    fleet = load_inventory(Path(arguments[0])) if len(arguments) == 3 else NO_INVENTORY
    probes = load_probes((), connect.probe_timeout)
    comparer = Comparer(fleet, state_dir, lambda selection: run_survey(fleet, selection, probes, connect))
    found = comparer.compare(arguments[-2], arguments[-1], limit or ())

    old, new, unseen = found.old.label, found.new.label, found.unseen
    if output_format is TextFormat.JSON:
        sys.stdout.write(DiffDocument(version=1, old=old, new=new, changes=found.changes, unseen=list(unseen)).text())
    else:
        console = make_console()
        print_differences(console, (old, new), found.changes, names=found.of_fleets)
        print_notes(console, {"not compared in full": fold_notes(unseen.items())} if unseen else {})
    raise typer.Exit(Exit.FOUND if found.changes else Exit.NOT_ALL_SEEN if unseen else Exit.OK)
