"""A survey as JSON, CSV and Markdown. Text from hosts stays text in each."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fleetcuda.probe import Probe
from fleetcuda.report.causes import Cause, group_by_cause, shortened
from fleetcuda.report.notes import accepted_notes, unchecked_notes
from fleetcuda.report.rows import NONE, cells, fold_rows, headings, summary
from fleetcuda.results import TargetResult
from fleetcuda.text import count, listing, printable

SCHEMA = 1


def json_document(**content: Any) -> str:
    return json.dumps({"schema": SCHEMA, **content}, indent=2) + "\n"


def survey_json(results: Sequence[TargetResult]) -> Iterator[str]:
    """A target at a time: whole, the text of 10,000 would take more memory than all else."""
    head, _, tail = json_document(targets=[]).partition("[]")
    yield f"{head}["
    for number, result in enumerate(results):
        text = f"\n{json.dumps(target_json(result), indent=2)}"
        yield "," * bool(number) + text.replace("\n", "\n    ")
    yield "\n  " * bool(results) + f"]{tail}"


def target_json(result: TargetResult) -> dict[str, Any]:
    return {
        "name": result.target.name,
        "status": result.status,
        "rack": result.target.rack,
        "groups": result.target.groups,
        "reason": result.reason,
        "detail": result.detail,
        "facts": result.facts.model_dump(mode="json") if result.facts else {},
        "findings": [finding.model_dump(mode="json") for finding in result.findings],
        "accepted": [finding.model_dump(mode="json") for finding in result.accepted],
        "unchecked": result.unchecked,
    }


def survey_csv(results: Sequence[TargetResult], probes: Sequence[Probe]) -> str:
    """One row a target, unfolded, for sorting and filtering."""
    rows = [["target", "status", "rack", *(each.lower() for each in headings(probes)), "findings", "reason"]]
    for result in results:
        values = ["" if cell == NONE else cell for cell in cells(result, probes)]
        named = [*(each.code for each in result.findings), *(f"accepted:{each.code}" for each in result.accepted)]
        codes = " ".join(dict.fromkeys(named))
        rows.append([result.target.name, result.status, result.target.rack or "", *values, codes, result.reason or ""])
    return csv_text(rows)


def csv_text(rows: Iterable[Sequence[str]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, so those get a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [re.sub(r"(^|;)(?=\s*[=+\-@])", r"\1'", printable(cell)) for cell in row] for row in rows
    )
    return buffer.getvalue()


def survey_markdown(results: Sequence[TargetResult], probes: Sequence[Probe], inventory: Path | None = None) -> str:
    rows = [[row.targets, row.status, *row.cells, row.cause] for row in fold_rows(results, probes)]
    lines = [totals_markdown(results), ""]
    lines += markdown_table(["Target", "Status", *headings(probes), "Cause"], rows)
    for cause in group_by_cause(results, inventory):
        lines += cause_markdown(cause)
    if accepted := accepted_notes(results):
        lines += ["", "### Accepted", "", *(f"- {escaped(names)}: {escaped(why)}" for names, why in accepted)]
    if unchecked := unchecked_notes(results):
        lines += [
            "",
            "### Not checked",
            "",
            *(f"- {escaped(names)}: {escaped(note)}" for names, note in unchecked),
        ]
    return "\n".join(lines) + "\n"


def totals_markdown(results: Sequence[TargetResult]) -> str:
    totals = ", ".join(f"{number:,} {status}" for status, number in summary(results))
    return f"**{count(len(results), 'target')}:** {totals}"


def cause_markdown(cause: Cause) -> list[str]:
    finding = cause.finding
    lines = ["", f"### {finding.severity}: {finding.code} on {escaped(cause.targets)} {cause.proof}".rstrip(), ""]
    lines += [escaped(finding.message), "", *(f"- {escaped(line)}" for line in cause.evidence)]
    if cause.workloads:
        lines.append(f"- In: {escaped(listing(shortened(cause.workloads)))}")
    if finding.symptom:
        lines.append(f"- You would see: {code_span(finding.symptom)}")
    if cause.steps:
        steps = (code_span(step[2:]) if step.startswith("$ ") else escaped(step) for step in cause.steps)
        lines.append(f"- Fix: {' '.join(steps)}")
    return lines


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in [header, *rows]]
    return [lines[0], "|" + "---|" * len(header), *lines[1:]]


def escaped(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    special = r"[<>&\\`*_\[\]|~#$@]|:(?=//)|(?<=www)\."
    return re.sub(special, lambda match: entities.get(match[0], f"\\{match[0]}"), printable(text))


def code_span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if len(fence) > 1 else f"`{printable(text)}`"
