import sys
from enum import StrEnum
from typing import Annotated

import typer

from fleetcuda.cli.exits import FailOn, survey_exit
from fleetcuda.cli.options import (
    ConnectOptions,
    Deep,
    InventoryPath,
    Limit,
    ProbePlaybooks,
    StateDir,
    spelled_out,
    with_connect_options,
)
from fleetcuda.cli.outputs import HtmlFile, PrometheusFile, ReportFiles
from fleetcuda.cli.surveying import run_survey
from fleetcuda.errors import InputError
from fleetcuda.history.location import state_folder
from fleetcuda.history.policy import Policy
from fleetcuda.history.store import History
from fleetcuda.history.times import now
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import load_probes
from fleetcuda.report.console import make_console
from fleetcuda.report.content import Report
from fleetcuda.report.formats import survey_json
from fleetcuda.report.html import html_page
from fleetcuda.report.markdown import survey_markdown
from fleetcuda.report.metrics import prometheus_text
from fleetcuda.report.spreadsheet import survey_csv
from fleetcuda.report.terminal import print_survey, print_table_alone


class Format(StrEnum):
    TEXT = "text"
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    HTML = "html"
    PROMETHEUS = "prometheus"


@with_connect_options
def survey(
    connect: ConnectOptions,
    inventory: InventoryPath,
    limit: Limit = None,
    playbook: ProbePlaybooks = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="text is the table and the findings; table is the table alone.")
    ] = Format.TEXT,
    fail_on: Annotated[FailOn, typer.Option(help="The mildest finding that gives exit code 1.")] = FailOn.ERROR,
    deep: Deep = False,
    html: HtmlFile = None,
    prometheus: PrometheusFile = None,
    state_dir: StateDir = None,
    run_kernel: Annotated[
        bool, typer.Option("--run-kernel", help="With --deep, also run the kernel on each GPU and check its result.")
    ] = False,
) -> None:
    """Probe the fleet, and print its table and findings. Changes nothing.

    Exits with 1 on an error finding, and otherwise with 3 if a target was unreachable or incomplete.
    """
    if run_kernel and not deep:
        raise InputError("--run-kernel needs --deep")
    probes = load_probes(playbook or (), connect.probe_timeout)
    fleet, files = load_inventory(inventory), ReportFiles(html, prometheus)
    policy, then = Policy(fleet), None
    if deep:
        from fleetcuda.deep import deep_checks  # slow to load

        then = deep_checks(run_kernel)
    nights = History.recent_nights_in(state_folder(fleet, state_dir)) if html or output_format is Format.HTML else ()
    results = list(
        map(policy.applied_to, run_survey(fleet, Selection(limit or (), with_gpu_guests=True), probes, connect, then))
    )
    options = spelled_out(connect.transport, connect.sudo)
    report = Report(fleet, now(), results, probes, nights=nights, connecting=options)
    if output_format is Format.TABLE:
        print_table_alone(make_console(), results, probes)
    elif output_format is Format.TEXT:
        print_survey(make_console(), results, probes, inventory)
        if options and any(finding.fixable for result in results for finding in result.findings):
            print(f"Give `fleetcuda fix` {' '.join(options)} too.")
    elif output_format is Format.JSON:
        sys.stdout.writelines(survey_json(results))
    else:
        writers = {
            Format.CSV: lambda: survey_csv(results, probes),
            Format.MARKDOWN: lambda: survey_markdown(results, probes, inventory),
            Format.HTML: lambda: html_page(report),
            Format.PROMETHEUS: lambda: prometheus_text(report),
        }
        sys.stdout.write(writers[output_format]())
    files.write(report)
    raise typer.Exit(survey_exit(results, fail_on))
