"""The list of fix playbooks."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from fleetcuda.remedy.playbook import Playbook
from fleetcuda.report.console import plain, print_indented


def print_playbooks(console: Console, playbooks: Iterable[Playbook]) -> None:
    for playbook in playbooks:
        params = " ".join(name if param.default is None else f"[{name}]" for name, param in playbook.params.items())
        print_indented(console, Text("  ").join([plain(playbook.name, "bold"), plain(params, "dim")]), 0)
        print_indented(console, plain(playbook.content.description), 2)
