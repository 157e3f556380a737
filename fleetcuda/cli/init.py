from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.files import write_new
from fleetcuda.resources import source


def init(path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("inventory.toml")) -> None:
    """Write a commented starter inventory. Never overwrites."""
    write_new(path, source("inventory/starter.toml"))
    print(f"Wrote {path}. Add your hosts, then run: fleetcuda survey {path}")
