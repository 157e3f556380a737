from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.errors import InputError
from fleetcuda.resources import PACKAGE


def init(path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("inventory.toml")) -> None:
    """Write a commented starter inventory. Never overwrites."""
    try:
        with path.open("xb") as file:
            file.write((PACKAGE / "inventory/starter.toml").read_bytes())
    except FileExistsError:
        raise InputError(f"{path} already exists; name another file") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    print(f"Wrote {path}. Add your hosts, then run: fleetcuda survey {path}")
