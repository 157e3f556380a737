"""The fleet table in a terminal of any width."""

import re
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleetcuda.report.console import STYLES, plain, print_indented
from fleetcuda.report.rows import Row
from fleetcuda.results import Status
from fleetcuda.text import count

_GAP = 2
_WIDEST_TARGETS = 48
_WIDEST_CELL = 32
_NARROWEST_CELL = 10
_NARROWEST_CAUSE = 44


def print_table(console: Console, headings: Sequence[str], rows: Sequence[Row]) -> None:
    """The cause is the last column where there is room, and otherwise a line of its own under the row."""
    header = [plain(heading.upper(), "bold") for heading in ("Target", "Status", *headings)]
    lines = [
        [plain(row.targets, "bold"), plain(row.status, STYLES[row.status]), *map(_cell, row.cells)] for row in rows
    ]
    widths = _fit(
        [max(cell_len(line[i].plain) for line in [header, *lines]) for i in range(len(header))], console.width
    )
    spare = console.width - sum(widths) - _GAP * len(widths)
    beside = spare >= _NARROWEST_CAUSE and any(row.cause and any(row.cells) for row in rows)

    _print_line(console, header + [plain("CAUSE", "bold")] * beside, widths + [spare] * beside)
    for row, line in zip(rows, lines, strict=True):
        too_many = len(row.targets) > widths[0] and len(row.names) > 1
        if too_many:
            line[0] = plain(count(len(row.names), "target"), "bold")
        if not any(row.cells):
            rest = max(console.width - sum(widths[:2]) - 2 * _GAP, _NARROWEST_CELL)
            _print_line(console, [*line[:2], plain(row.cause)], [*widths[:2], rest])
        elif beside:
            _print_line(console, [*line, plain(row.cause)], [*widths, spare])
        else:
            _print_line(console, line, widths)
            if row.cause:
                print_indented(console, plain(row.cause, "dim"), _GAP)
        # Healthy targets are all the others, and naming them would push the outliers off the screen.
        if too_many and row.status is not Status.OK:
            for names in _broken_at_commas(row.targets, console.width - _GAP):
                print_indented(console, plain(names), _GAP)


def _broken_at_commas(targets: str, width: int) -> list[str]:
    lines = [""]
    for piece in re.findall(r"[^,]+,?", targets):
        if lines[-1] and len(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] += piece
    return lines


def _cell(text: str) -> Text:
    cell = plain(text)
    cell.truncate(2 * _WIDEST_CELL, overflow="ellipsis")
    return cell


def _fit(natural: list[int], room: int) -> list[int]:
    """Narrow the widest column until all fit. The status keeps its width."""
    widths = [
        min(natural[0], _WIDEST_TARGETS),
        natural[1],
        *(min(each, _WIDEST_CELL) for each in natural[2:]),
    ]
    while sum(widths) + _GAP * (len(widths) - 1) > room:
        widest = max((index for index in range(len(widths)) if index != 1), key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_CELL:
            break
        widths[widest] -= 1
    return widths


def _print_line(console: Console, cells: list[Text], widths: list[int]) -> None:
    grid = Table.grid(padding=(0, _GAP, 0, 0))
    for width in widths:
        grid.add_column(width=width, overflow="fold")
    grid.add_row(*cells)
    print_indented(console, grid, 0)
