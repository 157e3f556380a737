import sys
from enum import StrEnum
from typing import Annotated

import typer

from fleetcuda.cli.exits import FailOn, survey_exit
from fleetcuda.cli.options import InventoryPath, Limit, ProbePlaybooks, Reach, with_reach
from fleetcuda.cli.surveying import run_survey
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import load_probes
from fleetcuda.report import formats
from fleetcuda.report.console import make_console
from fleetcuda.report.terminal import print_survey


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


_WRITERS = {
    Format.JSON: formats.survey_json,
    Format.CSV: formats.survey_csv,
    Format.MARKDOWN: formats.survey_markdown,
}


@with_reach
def survey(
    reach: Reach,
    inventory: InventoryPath,
    limit: Limit = None,
    playbook: ProbePlaybooks = None,
    output_format: Annotated[Format, typer.Option("--format")] = Format.TABLE,
    fail_on: Annotated[FailOn, typer.Option(help="The mildest finding that gives exit code 1.")] = FailOn.ERROR,
) -> None:
    """Probe the fleet, and print its table and findings. Changes nothing.

    Exits with 1 on an error finding, and otherwise with 3 if a target was unreachable or incomplete.
    """
    probes = load_probes(playbook or (), reach.probe_timeout)
    results = run_survey(load_inventory(inventory), Selection(limit or ()), probes, reach)
    if output_format is Format.TABLE:
        print_survey(make_console(), results, probes)
    else:
        sys.stdout.write(_WRITERS[output_format](results, probes))
    raise typer.Exit(survey_exit(results, fail_on))
