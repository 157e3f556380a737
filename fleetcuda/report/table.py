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
# The second applies where it makes room for the cause.
_WIDEST_TARGETS = (48, 24)
_WIDEST_CELL = 32
_NARROWEST_CELL = 10
_NARROWEST_CAUSE = 26


def print_table(console: Console, headings: Sequence[str], rows: Sequence[Row]) -> None:
    """Print the rows. The cause is a last column that wraps, or a line under its row where that has no room."""
    header = [plain(heading.upper(), "bold") for heading in ("Target", "Status", *headings)]
    lines = [
        [plain(row.targets, "bold"), plain(row.status, STYLES[row.status]), *map(_cell, row.cells)] for row in rows
    ]
    natural = [max(line[column].cell_len for line in [header, *lines]) for column in range(1, len(header))]
    longest_cause = max((cell_len(row.cause) for row in rows if any(row.cells)), default=0)
    layouts = [_fit([_targets_width(rows, widest), *natural], console.width) for widest in _WIDEST_TARGETS]
    with_cause = [each for each in layouts if 0 < min(longest_cause, _NARROWEST_CAUSE) <= _spare(console, each)]
    widths, beside = (with_cause or layouts)[0], bool(with_cause)
    spare = _spare(console, widths)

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


def _targets_width(rows: Sequence[Row], widest: int) -> int:
    """Measure the first column. Names that are too wide for it give way to their count."""
    labels = (
        count(len(row.names), "target") if row.names[1:] and len(row.targets) > widest else row.targets for row in rows
    )
    return min(widest, max(map(cell_len, ["TARGET", *labels])))


def _spare(console: Console, widths: Sequence[int]) -> int:
    return console.width - sum(widths) - _GAP * len(widths)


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
    widths = [*natural[:2], *(min(each, _WIDEST_CELL) for each in natural[2:])]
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
