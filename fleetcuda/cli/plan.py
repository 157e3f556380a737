import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import (
    ConnectOptions,
    InventoryPath,
    Limit,
    RestartServices,
    StateDir,
    TextFormat,
    TextOrJson,
    with_connect_options,
)
from fleetcuda.cli.plan_options import PlanOptions, draft_fleet, leftovers_json, with_plan_options
from fleetcuda.errors import InputError
from fleetcuda.files import check_writable, write_atomically
from fleetcuda.inventory import load_inventory
from fleetcuda.inventory.load import is_stored
from fleetcuda.report.console import make_console
from fleetcuda.report.formats import json_document
from fleetcuda.report.plan import plan_summary, print_leftovers, print_plans


@with_connect_options
@with_plan_options
def plan(
    connect: ConnectOptions,
    what: PlanOptions,
    inventory: InventoryPath,
    limit: Limit = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save it, for apply.")] = None,
    restart_services: RestartServices = False,
    output_format: TextOrJson = TextFormat.TEXT,
    state_dir: StateDir = None,
) -> None:
    """Show what `fix` would do: each step's before and after, its verification and its undo. Changes nothing.

    Exits with 1 if there are steps to do, and otherwise with 3 if a target was left out.
    """
    fleet, request = load_inventory(inventory), what.request(restart_services=restart_services)
    if output:
        check_writable(output)
        if output.exists() and any(
            output.samefile(each) for each in (inventory, what.playbook or "") if is_stored(Path(each))
        ):
            raise InputError(f"-o {output} would overwrite an input")
    planned = draft_fleet(fleet, what.selection(limit), request, connect)
    made = planned.plan
    if output:
        write_atomically(output, made.as_toml())
    if output_format is TextFormat.JSON:
        sys.stdout.write(json_document(targets=planned.targets_as_json(), **leftovers_json(planned)))
    else:
        console = make_console()
        print_plans(console, made.targets)
        print_leftovers(console, planned.drafts)
        console.print(plan_summary(made.targets) + (f", saved in {output}." if output else "."), soft_wrap=True)
    raise typer.Exit(Exit.FOUND if made.targets else Exit.NOT_ALL_SEEN if planned.left_out else Exit.OK)
