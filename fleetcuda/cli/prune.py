import asyncio
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.journals import print_missed, read_journals
from fleetcuda.cli.options import InventoryPath, Limit, Reach, StateDir, Yes, with_reach
from fleetcuda.cli.rolling import confirm
from fleetcuda.inventory import load_inventory
from fleetcuda.remedy.journal import UNFINISHED
from fleetcuda.remedy.runs import Run, pick_run, prune_runs
from fleetcuda.remote import Fleet
from fleetcuda.report.console import make_console
from fleetcuda.report.plan import folded
from fleetcuda.report.runs import print_run
from fleetcuda.report.terminal import print_list


@with_reach
def prune(
    reach: Reach,
    inventory: InventoryPath,
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Only this run, even if it is unfinished.")] = None,
    older_than: Annotated[int, typer.Option(min=0, max=36500, metavar="DAYS", help="Finished runs this old.")] = 30,
    limit: Limit = None,
    yes: Yes = False,
    state_dir: StateDir = None,
) -> None:
    """Delete old runs' backups from the targets. Those runs stay listed, but can no longer be rolled back."""
    console = make_console()
    journals = read_journals(load_inventory(inventory), limit or (), reach)
    named = pick_run(journals.runs, run) if run else None
    old = (
        [named] if named else [each for each in journals.runs if each.time <= datetime.now(UTC) - timedelta(older_than)]
    )
    doomed = []
    for each in old:
        records = {t: r for t, r in each.records.items() if not r.pruned and (named or r.state not in UNFINISHED)}
        if records:
            doomed.append(Run(each.first, records))
            print_run(console, doomed[-1])
    print_missed(console, journals.unread)

    async def delete() -> tuple[int, dict[str, Exception]]:
        async with Fleet(reach.settings) as fleet:
            return await prune_runs(fleet, doomed)

    if doomed:
        confirm("Delete the backups of these runs?", yes=yes)
    kilobytes, errors = asyncio.run(delete())
    print_list(console, "not pruned", folded((name, str(error)) for name, error in errors.items()))
    console.print(f"Freed {kilobytes / 1024:,.1f} MiB of backups." if doomed else "Nothing to prune.")
    raise typer.Exit(Exit.NOT_ALL_SEEN if errors or journals.unread else Exit.OK)
