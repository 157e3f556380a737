"""A survey or a drift run as Markdown. Text from hosts stays text in it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fleetcuda.probe import Probe
from fleetcuda.report.causes import Cause, group_by_cause, shortened
from fleetcuda.report.content import Report
from fleetcuda.report.news import News
from fleetcuda.report.notes import Notes, accepted_notes, unchecked_notes
from fleetcuda.report.rows import fold_rows, headings, summary
from fleetcuda.results import TargetResult
from fleetcuda.text import count, listing, printable


def survey_markdown(results: Sequence[TargetResult], probes: Sequence[Probe], inventory: Path | None = None) -> str:
    rows = [[row.targets, row.status, *row.cells, row.cause] for row in fold_rows(results, probes)]
    lines = [_totals(results), ""]
    lines += _table(["Target", "Status", *headings(probes), "Cause"], rows)
    for cause in group_by_cause(results, inventory):
        lines += _cause(cause)
    notes = {"accepted": accepted_notes(results), "not checked": unchecked_notes(results)}
    lines += _notes({title: entries for title, entries in notes.items() if entries}, "###")
    return "\n".join(lines) + "\n"


def drift_markdown(report: Report) -> str:
    lines = [f"# Drift in {_escaped(report.fleet)}", "", _escaped(" ".join(report.summary))]
    lines += ["", _totals(report.results), *(_news(report.news) if report.news else ())]
    if report.standing:
        lines += ["", "## Standing findings", *(line for cause in report.standing for line in _cause(cause))]
    return "\n".join([*lines, *_notes(report.asides)]) + "\n"


def _news(news: News) -> list[str]:
    lines = []
    if news.causes:
        lines += ["", "## New findings", *(line for cause in news.causes for line in _cause(cause))]
    for group in news.groups:
        impact = f": {group.impact.there}" if group.impact else ""
        rows = [[line.key, line.before or "-", line.after or "-", line.note] for line in group.lines]
        lines += ["", f"## Changed on {_escaped(group.targets)}{impact}", ""]
        lines += _table(["What", "Before", "After", "Note"], rows)
    return [*lines, *_notes(news.notes)]


def _notes(notes: Notes, heading: str = "##") -> list[str]:
    lines = []
    for title, entries in notes.items():
        lines += ["", f"{heading} {title.capitalize()}", ""]
        lines += [f"- {_escaped(names)}: {_escaped(sentence)}" for names, sentence in entries]
    return lines


def _totals(results: Sequence[TargetResult]) -> str:
    totals = ", ".join(f"{number:,} {status}" for status, number in summary(results))
    return f"**{count(len(results), 'target')}:** {totals}"


def _cause(cause: Cause) -> list[str]:
    finding = cause.finding
    lines = ["", f"### {finding.severity}: {finding.code} on {_escaped(cause.targets)} {cause.proof}".rstrip(), ""]
    lines += [_escaped(finding.message), "", *(f"- {_escaped(line)}" for line in cause.evidence)]
    if cause.workloads:
        lines.append(f"- In: {_escaped(listing(shortened(cause.workloads)))}")
    if finding.symptom:
        lines.append(f"- You would see: {_code_span(finding.symptom)}")
    if cause.steps:
        steps = (_code_span(step[2:]) if step.startswith("$ ") else _escaped(step) for step in cause.steps)
        lines.append(f"- Fix: {' '.join(steps)}")
    return lines


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [f"| {' | '.join(map(_escaped, row))} |" for row in [header, *rows]]
    return [lines[0], "|" + "---|" * len(header), *lines[1:]]


def _escaped(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    special = r"[<>&\\`*_\[\]|~#$@]|:(?=//)|(?<=www)\."
    return re.sub(special, lambda match: entities.get(match[0], f"\\{match[0]}"), printable(text))


def _code_span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if len(fence) > 1 else f"`{printable(text)}`"
