"""Drift, history and differences in the terminal."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from fleetcuda.history.events import Change, Event
from fleetcuda.history.times import format_time
from fleetcuda.report.causes import cause_heading, print_cause
from fleetcuda.report.changes import ChangeLine, group_changes
from fleetcuda.report.console import STYLES, plain, print_indented, print_steps
from fleetcuda.report.content import Report
from fleetcuda.report.news import RESOLVED, News
from fleetcuda.report.notes import Notes, fold_notes
from fleetcuda.report.terminal import print_totals

_NOTES_SHOWN = 15


def print_drift(console: Console, report: Report) -> None:
    """Print the news, and then the standing findings in brief."""
    if report.news:
        print_news(console, report.news)
    if report.standing:
        console.print()
        console.print(plain("standing", "bold"))
    for cause in report.standing:
        print_indented(console, cause_heading(cause), 2)
        print_indented(console, plain(cause.finding.message), 4)
        print_steps(console, "fix: ", cause.steps, 4)
    print_notes(console, report.asides)
    print_totals(console, report.results)


def print_news(console: Console, news: News) -> None:
    for number, sentence in enumerate(news.summary):
        print_indented(console, plain(sentence, "" if number else "bold"), 0)
    for cause in news.causes:
        print_cause(console, cause)
    for group in news.groups:
        console.print()
        impact = plain(group.impact.there if group.impact else "", STYLES["error"])
        print_indented(console, Text("  ").join([plain("changed", "bold"), plain(group.targets), impact]), 0)
        _print_lines(console, group.lines, 2)
    print_notes(console, news.notes)


def _print_lines(console: Console, lines: Iterable[ChangeLine], indent: int) -> None:
    """Print each change on one line where it fits, and otherwise with its values below its key."""
    for line in lines:
        colour = STYLES.get(line.tone, "")
        key = plain(f"{line.sign} {line.key}", colour)
        before, after = plain(line.before or "", "dim"), plain(line.after or "", colour or "bold")
        pieces = [before, Text("-> ") + after] if line.sign == "~" else [Text.assemble(before, after)]
        pieces += [plain(f"({line.note})", colour)] if line.note else []
        values = Text(" ").join(pieces)
        if indent + key.cell_len + 2 + values.cell_len <= console.width:
            print_indented(console, Text("  ").join([key, values]), indent)
            continue
        print_indented(console, key, indent)
        for piece in [values] if indent + 4 + values.cell_len <= console.width else pieces:
            print_indented(console, piece, indent + 4)


def print_notes(console: Console, notes: Notes) -> None:
    for title, lines in notes.items():
        console.print()
        console.print(plain(title, "bold green" if title == RESOLVED else "bold"))
        for names, group in groupby(lines[:_NOTES_SHOWN], key=lambda note: note.targets):
            print_indented(console, plain(names, "bold"), 2)
            for _, sentence in group:
                print_indented(console, plain(sentence), 4)
        if len(lines) > _NOTES_SHOWN:
            print_indented(console, plain(f"and {len(lines) - _NOTES_SHOWN:,} more; --format json has them all"), 2)


def print_events(console: Console, events: Sequence[Event]) -> None:
    for number, (time, same_time) in enumerate(groupby(events, key=lambda event: event.time)):
        of_run = list(same_time)
        if number:
            console.print()
        console.print(plain(format_time(time), "bold"))
        others = (event for event in of_run if event.kind != "changed")
        for names, what in fold_notes(
            (each.target, ": ".join(filter(None, [each.kind, each.after]))) for each in others
        ):
            print_indented(console, Text("  ").join([plain(names, "bold"), plain(what)]), 2)
        for group in group_changes(Change.model_validate(dict(event)) for event in of_run if event.kind == "changed"):
            print_indented(console, plain(group.targets, "bold"), 2)
            _print_lines(console, group.lines, 4)


def print_differences(console: Console, labels: tuple[str, str], changes: Sequence[Change], *, names: bool) -> None:
    print_indented(console, plain(f"- {labels[0]}", "dim"), 0)
    print_indented(console, plain(f"+ {labels[1]}", "bold"), 0)
    for group in group_changes(changes):
        console.print()
        if names:
            print_indented(console, plain(group.targets, "bold"), 0)
        _print_lines(console, group.lines, 2 if names else 0)
    if not changes:
        console.print("\nNo differences.")
