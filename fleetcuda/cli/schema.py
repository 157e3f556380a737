import sys
from typing import Annotated

import typer

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.report.documents import schemas


def schema(
    name: Annotated[
        str | None,
        typer.Argument(
            help="A kind of file, or a command. Without one, all are listed.", autocompletion=lambda: list(schemas())
        ),
    ] = None,
) -> None:
    """Print a JSON Schema: of inventories or playbooks, for your editor, or of a command's JSON."""
    known = schemas()
    if name is not None and name not in known:
        raise InputError(f'there is no schema "{name}".{did_you_mean(name, known)} There are: {", ".join(known)}.')
    sys.stdout.write(known[name] if name else "\n".join(known) + "\n")
