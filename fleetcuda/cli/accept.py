from datetime import date
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from fleetcuda.cli.completion import finding_codes
from fleetcuda.cli.options import Limit
from fleetcuda.errors import InputError
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.inventory.accepting import record_acceptance
from fleetcuda.inventory.policy import Acceptance
from fleetcuda.text import listing, printable
from fleetcuda.tomlfile import explain_error

_ARGUMENT_OF_KEY = {"code": "CODE", "workload": "--workload", "reason": "--reason", "expires": "--until"}


def accept(
    file: Annotated[Path, typer.Argument(metavar="INVENTORY", help="A TOML inventory.", readable=False)],
    code: Annotated[str, typer.Argument(metavar="CODE", help="The finding's code.", autocompletion=finding_codes)],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the finding can stay.")],
    limit: Limit = None,
    workload: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Accept it only in these: a user, a service, an environment or a glob."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last day on which it holds, as in 2027-03-31.")
    ] = None,
) -> None:
    """Record in the inventory that a finding can stay. Connects to nothing.

    An accepted finding counts for no status, exit code or alert, and `fix` leaves it alone.
    Only an accepted error that changes is news, once.
    To renew an acceptance, give the same code, limit and workload again.
    """
    selection = Selection(limit or ())
    given = {"code": code, "limit": limit, "workload": workload, "reason": reason, "expires": until}
    try:
        acceptance = Acceptance.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        place, cause = explain_error(error.errors()[0])
        raise InputError(printable(f"{_ARGUMENT_OF_KEY.get(str(place[0]), '--limit')}: {cause}")) from None
    if not acceptance.holds_on(date.today()):
        raise InputError(f"--until: {acceptance.expires} is in the past; give the last day on which it holds")
    if not file.is_file() and (file.exists() or str(file) == "-"):
        raise InputError("only a TOML inventory file can hold an acceptance; `fleetcuda import` makes one")
    selection.check(load_inventory(file).targets)
    if terms := selection.open_terms:
        raise InputError(f'--limit: "{terms[0].text}" needs the scheduler, which accept never asks: name the hosts')

    was_renewed = record_acceptance(file, acceptance)
    workloads = f" in {listing(acceptance.workload)}" if acceptance.workload else ""
    targets = ",".join(acceptance.limit) or "every target"
    end = f"until {acceptance.expires}" if acceptance.expires else "with no end date"
    print(printable(f"{acceptance.code} is accepted{workloads} on {targets}, {end}."))
    verb = "Renewed its" if was_renewed else "Added an"
    print(printable(f"{verb} [[accept]] table in {file}. Delete the table to take it back."))
