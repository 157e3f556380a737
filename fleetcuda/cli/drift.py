import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.alerts import deliver, load_destinations
from fleetcuda.cli.alerting import AlertsFile, AlertWhen
from fleetcuda.cli.exits import Exit, FailOn, survey_exit
from fleetcuda.cli.options import InventoryPath, Limit, ProbePlaybooks, Reach, StateDir, with_reach
from fleetcuda.cli.outputs import HtmlFile, PrometheusFile, ReportFiles, now, recent_nights
from fleetcuda.cli.surveying import run_survey
from fleetcuda.history.drift import Drift
from fleetcuda.history.location import locked, state_folder
from fleetcuda.history.moments import shown
from fleetcuda.history.outbox import AlertOn, Outbox
from fleetcuda.history.policy import Policy
from fleetcuda.history.recording import compare, record
from fleetcuda.history.store import History
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import load_probes
from fleetcuda.report.alert import alert_for
from fleetcuda.report.console import make_console, plain
from fleetcuda.report.content import Report
from fleetcuda.report.documents import drift_csv, drift_json
from fleetcuda.report.drift import print_drift, print_news
from fleetcuda.report.html import html_page
from fleetcuda.report.markdown import drift_markdown
from fleetcuda.report.metrics import prometheus_text
from fleetcuda.text import printable


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    HTML = "html"
    PROMETHEUS = "prometheus"


@with_reach
def drift(
    reach: Reach,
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
    fleet, selection = load_inventory(inventory), Selection(limit or ())
    probes = load_probes(playbook or (), reach.probe_timeout)
    selection.check(fleet.targets)
    policy, files = Policy(fleet), ReportFiles(html, prometheus)
    destinations = [] if dry_run or alert_on is AlertOn.NEVER else load_destinations(alerts_file)
    folder = state_folder(fleet, state_dir)

    # The lock covers the survey too: else an older view of a target could be recorded after a newer one.
    with locked(folder, _say_waiting), History.open(folder, create=True) as history:
        results = list(map(policy.applied_to, run_survey(fleet, selection, probes, reach)))
        comparison = compare(history, fleet, selection, results, now())
        found, outbox = comparison.drift, Outbox(history)
        if comparison.clock_was_wrong:
            print(f"warning: the history's last run is dated {shown(found.time)}; a clock was wrong", file=sys.stderr)
        report = Report(fleet, found.time, found.results, probes, found)
        if not dry_run:
            with history.transaction():
                record(history, comparison, fleet.drift.keep_days)
                if outbox.is_due(found, alert_on, has_destinations=bool(destinations)):
                    outbox.add(alert_for(report), found.time)
            files = replace(files, html=html or folder / "report.html")
        for failure in deliver(outbox, destinations, found.time):
            print(f"warning: {printable(failure)}", file=sys.stderr)
        report = replace(report, nights=recent_nights(history), undelivered=len(outbox.waiting()))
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
        (print_news if quiet else print_drift)(console, report)
        if page:
            console.print(plain(f"report: {page}", "dim"), soft_wrap=True)


def _say_waiting() -> None:
    print("waiting for another drift run of this inventory", file=sys.stderr)
