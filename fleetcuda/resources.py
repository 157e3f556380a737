"""Files that ship with the program."""

from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent


@cache
def source(*names: str) -> str:
    """The text of shell files in the package, joined."""
    return "\n".join((PACKAGE / name).read_text(encoding="utf-8") for name in names)


def playbooks_folder() -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    shipped = PACKAGE / "playbooks"
    return shipped if shipped.is_dir() else PACKAGE.parent / "playbooks"
