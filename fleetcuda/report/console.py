"""The terminal, and the one way in which text from hosts gets onto it."""

import os
import sys
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.text import Text

from fleetcuda.text import printable

STYLES = {
    "error": "bold red",
    "unreachable": "bold magenta",
    "incomplete": "bold yellow",
    "warning": "yellow",
    "ok": "green",
    "stopped": "dim",
    "info": "cyan",
}
_PIPE_WIDTH = 200


def make_console(*, stderr: bool = False) -> Console:
    """Make a console that reads no markup in names. In a pipe it is wide, so that a row stays on one line."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not (sys.stderr if stderr else sys.stdout).isatty() and "COLUMNS" not in os.environ:
        console.width = _PIPE_WIDTH
    return console


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def print_indented(console: Console, renderable: RenderableType, indent: int) -> None:
    """Print with wrapping and an indent, and without the trailing blanks that padding would leave."""
    options = console.options.update_width(max(console.width - indent, 20))
    for segments in console.render_lines(renderable, options, pad=False):
        line = Text.assemble(" " * indent, *((each.text, each.style or "") for each in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def print_steps(console: Console, label: str, lines: Iterable[str], indent: int) -> None:
    """Print lines under one label. A command (`$ ...`) is never wrapped, so that it can be copied."""
    lead = Text(" " * indent + label, "bold")
    for line in lines:
        is_command = line.startswith("$ ")
        text = plain(line[2:], "cyan") if is_command else plain(line)
        for piece in [text] if is_command else text.wrap(console, max(console.width - len(lead), 20)):
            piece.rstrip()
            console.print(Text.assemble(lead, piece), soft_wrap=True)
            lead = Text(" " * len(lead))
