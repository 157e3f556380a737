"""A survey or a drift run as CSV. Text from hosts stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from fleetcuda.history.drift import Drift
from fleetcuda.probe import Probe
from fleetcuda.report.changes import by_run
from fleetcuda.report.rows import NONE, cells, headings
from fleetcuda.results import TargetResult
from fleetcuda.text import printable


def drift_csv(drift: Drift) -> str:
    rows = [[each.target, each.key, each.before or "", each.after or "", by_run(each.run)] for each in drift.changes]
    return _csv_text([["target", "key", "before", "after", "run"], *rows])


def survey_csv(results: Sequence[TargetResult], probes: Sequence[Probe]) -> str:
    """Write one row for each target, for sorting and filtering."""
    rows = [["target", "status", "rack", *(each.lower() for each in headings(probes)), "findings", "reason"]]
    for result in results:
        values = ["" if cell == NONE else cell for cell in cells(result, probes)]
        named = [*(each.code for each in result.findings), *(f"accepted:{each.code}" for each in result.accepted)]
        codes = " ".join(dict.fromkeys(named))
        rows.append([result.target.name, result.status, result.target.rack or "", *values, codes, result.reason or ""])
    return _csv_text(rows)


def _csv_text(rows: Iterable[Sequence[str]]) -> str:
    """Write CSV. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [re.sub(r"(^|;)(?=\s*[=+\-@])", r"\1'", printable(cell)) for cell in row] for row in rows
    )
    return buffer.getvalue()
