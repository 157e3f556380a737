"""The report files that `survey` and `drift` write beside their standard output."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.errors import InputError
from fleetcuda.files import check_writable, write_atomically, write_new
from fleetcuda.history.events import Night
from fleetcuda.history.location import state_folder
from fleetcuda.history.store import History
from fleetcuda.inventory import Inventory
from fleetcuda.report.content import TREND_NIGHTS, Report
from fleetcuda.report.html import html_page
from fleetcuda.report.metrics import prometheus_text

HtmlFile = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write the HTML report here.")]
PrometheusFile = Annotated[
    Path | None, typer.Option("--prometheus", metavar="FILE", help="Write metrics here, for a textfile collector.")
]


@dataclass(frozen=True)
class ReportFiles:
    """Make it before the survey: it refuses a path that cannot be written. Raises InputError."""

    html: Path | None
    prometheus: Path | None

    def __post_init__(self) -> None:
        for path in filter(None, [self.html, self.prometheus]):
            check_writable(path)

    def write(self, report: Report) -> None:
        if self.prometheus:
            write_atomically(self.prometheus, prometheus_text(report))
        if self.html:
            write_atomically(self.html, html_page(report))


def check_new(path: Path | None) -> None:
    """Refuses a hopeless path before the work that would fill it. Raises InputError."""
    if path and str(path) != "-":
        check_writable(path)
        if os.path.lexists(path):
            raise InputError(f"{path} already exists; name another file")


def write_inventory(text: str, path: Path | None) -> None:
    if path and str(path) != "-":
        write_new(path, text)
        print(f"Wrote {path}. Next: fleetcuda survey {shlex.quote(str(path))}", file=sys.stderr)
    else:
        sys.stdout.write(text)


def now() -> datetime:
    return datetime.now().astimezone()


def recent_nights(history: History) -> list[Night]:
    return history.nights(now() - timedelta(days=TREND_NIGHTS + 1))


def recorded_nights(inventory: Inventory, state_dir: Path | None) -> Sequence[Night]:
    """For a survey, which starts no history."""
    if not History.exists(folder := state_folder(inventory, state_dir)):
        return ()
    with History.open(folder) as history:
        return recent_nights(history)
