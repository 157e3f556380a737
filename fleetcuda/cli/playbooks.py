import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.completion import playbook_names
from fleetcuda.errors import InputError
from fleetcuda.files import read_text
from fleetcuda.probe.playbook import is_probe_playbook, load_probes
from fleetcuda.remedy.playbook import built_in_playbooks, find_playbook
from fleetcuda.report.console import make_console
from fleetcuda.report.playbooks import print_playbooks
from fleetcuda.text import listing, printable


def playbooks(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME_OR_FILE]", help="Check this one, and print it.", autocompletion=playbook_names),
    ] = None,
) -> None:
    """List the built-in fix playbooks with their parameters, or check and show a fix or probe playbook."""
    if name is None:
        print_playbooks(make_console(), built_in_playbooks().values())
    elif name not in built_in_playbooks() and is_probe_playbook(Path(name)):
        _show_probe_playbook(Path(name))
    else:
        sys.stdout.write(find_playbook(name).file.text)


def _show_probe_playbook(path: Path) -> None:
    """Print the verdict as a comment, so that the output is still the playbook."""
    try:
        names = [probe.name for probe in load_probes([path]) if not probe.built_in]
    except InputError as error:
        raise InputError(f"{path}: this is a probe playbook, and it is not valid\n{error}") from None
    print(printable(f"# {path}: this is a probe playbook, and it is valid. It adds {listing(names) or 'no probe'}."))
    print("# Give it to `fleetcuda survey`, `show` or `drift` with --playbook.")
    sys.stdout.write(read_text(path))
