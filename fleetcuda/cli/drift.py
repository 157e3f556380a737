import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.alerts import load_destinations
from fleetcuda.cli.alerting import AlertsFile, AlertWhen
from fleetcuda.cli.exits import Exit, FailOn, survey_exit
from fleetcuda.cli.options import (
    ConnectOptions,
    InventoryPath,
    Limit,
    ProbePlaybooks,
    StateDir,
    spelled_out,
    with_connect_options,
)
from fleetcuda.cli.outputs import HtmlFile, PrometheusFile, ReportFiles
from fleetcuda.cli.surveying import run_survey
from fleetcuda.history.drift import Drift
from fleetcuda.history.location import state_folder
from fleetcuda.history.outbox import AlertOn
from fleetcuda.history.policy import Policy
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.nightly import DriftRun
from fleetcuda.probe import load_probes
from fleetcuda.report.console import make_console, plain
from fleetcuda.report.content import Report
from fleetcuda.report.documents import drift_json
from fleetcuda.report.drift import print_drift, print_news
from fleetcuda.report.html import html_page
from fleetcuda.report.markdown import drift_markdown
from fleetcuda.report.metrics import prometheus_text
from fleetcuda.report.spreadsheet import drift_csv
from fleetcuda.results import TargetResult


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    HTML = "html"
    PROMETHEUS = "prometheus"


@with_connect_options
def drift(
    connect: ConnectOptions,
    inventory: InventoryPath,
    limit: Limit = None,
    playbook: ProbePlaybooks = None,
    output_format: Annotated[Format, typer.Option("--format")] = Format.TEXT,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only the news, and nothing without.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Compare, but record and send nothing.")] = False,
    html: HtmlFile = None,
    prometheus: PrometheusFile = None,
    alerts_file: AlertsFile = None,
    alert_on: AlertWhen = AlertOn.CHANGE,
    state_dir: StateDir = None,
) -> None:
    """Survey the fleet, record it, and report what moved since the last drift run.

    Exits with 1 on a change, and otherwise with 3 if a target was unreachable or incomplete.
    """
    fleet, selection = load_inventory(inventory), Selection(limit or (), with_gpu_guests=True)
    probes = load_probes(playbook or (), connect.probe_timeout)
    selection.check(fleet.targets)
    policy, files = Policy(fleet), ReportFiles(html, prometheus)
    destinations = [] if dry_run or alert_on is AlertOn.NEVER else load_destinations(alerts_file)
    folder = state_folder(fleet, state_dir)

    def survey() -> list[TargetResult]:
        return list(map(policy.applied_to, run_survey(fleet, selection, probes, connect)))

    connecting = spelled_out(connect.transport, connect.sudo)
    run = DriftRun(fleet, selection, probes, folder, destinations, alert_on, dry_run, connecting)
    with run.carried_out(survey, _say_waiting) as (report, found):
        if not dry_run:
            # Not sooner: the run makes the folder.
            files = replace(files, html=html or folder / "report.html")
        try:
            _show(report, found, output_format, quiet, files.html)
        finally:
            files.write(report)
    raise typer.Exit(Exit.FOUND if found.changes else survey_exit(found.results, FailOn.NEVER))


def _show(report: Report, found: Drift, output_format: Format, quiet: bool, page: Path | None) -> None:
    if output_format is not Format.TEXT:
        writers = {
            Format.JSON: lambda: drift_json(report, found),
            Format.CSV: lambda: drift_csv(found),
            Format.MARKDOWN: lambda: drift_markdown(report),
            Format.HTML: lambda: html_page(report),
            Format.PROMETHEUS: lambda: prometheus_text(report),
        }
        sys.stdout.write(writers[output_format]())
    elif not quiet or found.moved or found.previous is None:
        console = make_console()
        if quiet and report.news:
            print_news(console, report.news)
        else:
            print_drift(console, report)
        if page:
            console.print(plain(f"report: {page}", "dim"), soft_wrap=True)


def _say_waiting() -> None:
    print("waiting for another drift run of this inventory", file=sys.stderr)
