"""Files that ship with the program."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def playbooks_folder() -> Path:
    """Beside the package in a checkout, inside it in a wheel."""
    in_checkout = (PACKAGE.parent / "pyproject.toml").is_file() and not (PACKAGE / "playbooks").is_dir()
    return (PACKAGE.parent if in_checkout else PACKAGE) / "playbooks"
