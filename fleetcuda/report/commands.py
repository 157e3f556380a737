"""Commands that a report offers, ready to be pasted into a shell."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from fleetcuda import hostsets


def fix_command(inventory: Path, names: Iterable[str]) -> str:
    path = f"./{inventory}" if str(inventory).startswith("-") else str(inventory)
    limit = hostsets.fold(names).replace("'", "'\\''")
    return f"fleetcuda fix {shlex.quote(path)} --limit '{limit}'"
