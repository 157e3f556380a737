"""Files that ship with the program."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def playbooks_folder() -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    shipped = PACKAGE / "playbooks"
    return shipped if shipped.is_dir() else PACKAGE.parent / "playbooks"
