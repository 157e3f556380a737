"""A drift run as Markdown."""

from fleetcuda.report.content import Notes, Report
from fleetcuda.report.formats import cause_markdown, escaped, markdown_table, totals_markdown


def drift_markdown(report: Report) -> str:
    lines = [f"# Drift in {escaped(report.fleet)}", "", escaped(report.headline), "", totals_markdown(report.results)]
    for story in report.stories:
        lines += ["", ": ".join(filter(None, [f"## Changed on {escaped(story.targets)}", story.verdict]))]
        if rows := [[line.key, line.before or "-", line.after or "-", line.note] for line in story.lines]:
            lines += ["", *markdown_table(["What", "Before", "After", "Note"], rows)]
        for cause in story.causes:
            lines += cause_markdown(cause)
    lines += _notes(report.sight)
    if report.standing:
        lines += ["", "## Standing findings", *(line for cause in report.standing for line in cause_markdown(cause))]
    return "\n".join([*lines, *_notes(report.asides)]) + "\n"


def _notes(notes: Notes) -> list[str]:
    lines = []
    for title, entries in notes.items():
        lines += ["", f"## {title.capitalize()}", ""]
        lines += [f"- {escaped(names)}: {escaped(sentence)}" for names, sentence in entries]
    return lines
