"""A drift run as Markdown."""

from fleetcuda.report.content import Report
from fleetcuda.report.formats import cause_markdown, escaped, markdown_table, totals_markdown
from fleetcuda.report.news import News
from fleetcuda.report.notes import Notes


def drift_markdown(report: Report) -> str:
    lines = [f"# Drift in {escaped(report.fleet)}", "", escaped(" ".join(report.summary))]
    lines += ["", totals_markdown(report.results), *(_news(report.news) if report.news else ())]
    if report.standing:
        lines += ["", "## Standing findings", *(line for cause in report.standing for line in cause_markdown(cause))]
    return "\n".join([*lines, *_notes(report.asides)]) + "\n"


def _news(news: News) -> list[str]:
    lines = []
    if news.causes:
        lines += ["", "## New findings", *(line for cause in news.causes for line in cause_markdown(cause))]
    for group in news.groups:
        impact = f": {group.impact.there}" if group.impact else ""
        rows = [[line.key, line.before or "-", line.after or "-", line.note] for line in group.lines]
        lines += ["", f"## Changed on {escaped(group.targets)}{impact}", ""]
        lines += markdown_table(["What", "Before", "After", "Note"], rows)
    return [*lines, *_notes(news.notes)]


def _notes(notes: Notes) -> list[str]:
    lines = []
    for title, entries in notes.items():
        lines += ["", f"## {title.capitalize()}", ""]
        lines += [f"- {escaped(names)}: {escaped(sentence)}" for names, sentence in entries]
    return lines
