import sys
from typing import Annotated

import typer

from fleetcuda.cli.options import InventoryPath, StateDir, TextFormat, TextOrJson
from fleetcuda.errors import InputError
from fleetcuda.history.location import state_folder
from fleetcuda.history.search import find_events
from fleetcuda.history.store import History
from fleetcuda.history.times import DATE_FORMS, format_time, parse_time
from fleetcuda.inventory import load_inventory
from fleetcuda.report.console import make_console
from fleetcuda.report.documents import HistoryDocument
from fleetcuda.report.drift import print_events


def history(
    inventory: InventoryPath,
    target: Annotated[str | None, typer.Argument(help="A target, or any selection that --limit takes.")] = None,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="Only changes to keys with this in them.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help=f"As in {DATE_FORMS}.")] = None,
    output_format: TextOrJson = TextFormat.TEXT,
    state_dir: StateDir = None,
) -> None:
    """Show when things changed, from what the drift runs recorded. Connects to nothing."""
    fleet = load_inventory(inventory)
    start = parse_time(since, start_of_day=True) if since else None
    if since and not start:
        raise InputError(f'--since: "{since}" is not a date; write it like {DATE_FORMS}')
    with History.open(state_folder(fleet, state_dir)) as stored:
        events = find_events(stored, fleet, target, key, start)
        first, last = stored.first_and_last_run()
    if output_format is TextFormat.JSON:
        sys.stdout.write(HistoryDocument(version=1, events=events).text())
    elif events:
        print_events(make_console(), events)
    elif first and last:
        print(f"Nothing of the kind in the runs from {format_time(first)} to {format_time(last)}.")
    else:
        print("No run is recorded yet.")
