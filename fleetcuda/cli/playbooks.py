import sys
from typing import Annotated

import typer

from fleetcuda.cli.completion import playbook_names
from fleetcuda.remedy.playbook import built_in_playbooks, find_playbook
from fleetcuda.report.console import make_console
from fleetcuda.report.playbooks import print_playbooks


def playbooks(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME_OR_FILE]", help="Check this one, and print it.", autocompletion=playbook_names),
    ] = None,
) -> None:
    """List the built-in fix playbooks with their parameters, or show one."""
    if name is None:
        print_playbooks(make_console(), built_in_playbooks().values())
    else:
        sys.stdout.write(find_playbook(name).file.text)
