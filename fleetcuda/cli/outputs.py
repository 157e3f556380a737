"""The report files that `survey` and `drift` write beside their standard output."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.files import check_writable, write_atomically
from fleetcuda.report.content import Report
from fleetcuda.report.html import html_page
from fleetcuda.report.metrics import prometheus_text

HtmlFile = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write the HTML report here.")]
PrometheusFile = Annotated[
    Path | None, typer.Option("--prometheus", metavar="FILE", help="Write metrics here, for a textfile collector.")
]


@dataclass(frozen=True)
class ReportFiles:
    """The files to write. Make it before the survey: it raises InputError for a path that cannot be written."""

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
