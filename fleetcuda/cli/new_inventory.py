"""Where `import` and `discover` put the inventory that they make."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.errors import InputError
from fleetcuda.files import check_writable, write_new

NewInventory = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write it here; never overwrites [default: print]."),
]


def check_new(path: Path | None) -> None:
    """Refuses a hopeless path before the work that would fill it. Raises InputError."""
    if path and str(path) != "-":
        check_writable(path)
        if os.path.lexists(path):
            raise InputError(f"{path} already exists; name another file")


def write_inventory(text: str, path: Path | None) -> None:
    if path and str(path) != "-":
        write_new(path, text)
        print(f"Wrote {path}. Next: fleetcuda survey {shlex.quote(str(path))}", file=sys.stderr)
    else:
        sys.stdout.write(text)
