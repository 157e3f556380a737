"""Drift, history and differences in the terminal."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.history.events import Change, Event
from fleetcuda.history.moments import shown
from fleetcuda.report.causes import print_cause
from fleetcuda.report.console import STYLES, plain, print_indented, print_steps
from fleetcuda.report.content import Notes, Report
from fleetcuda.report.stories import BROKEN, Line, Story, tell
from fleetcuda.report.terminal import print_totals

_SIGN_STYLES = {"+": "green", "-": "red", "~": "yellow"}
_NOTES_SHOWN = 15


def print_drift(console: Console, report: Report) -> None:
    """The news, then what stands in brief."""
    print_news(console, report)
    if report.standing:
        console.print()
        console.print(plain("standing", "bold"))
    for cause in report.standing:
        finding = cause.finding
        head = [plain(finding.severity, STYLES[finding.severity]), plain(finding.code, "bold"), plain(cause.targets)]
        print_indented(console, Text("  ").join(head), 2)
        print_indented(console, plain(finding.message), 4)
        print_steps(console, "fix: ", finding.remedy, 4)
    print_notes(console, report.asides)
    print_totals(console, report.results)


def print_news(console: Console, report: Report) -> None:
    print_indented(console, plain(report.headline, "bold"), 0)
    print_stories(console, report.stories)
    print_notes(console, report.sight)


def print_stories(console: Console, stories: Iterable[Story], most_lines: int | None = None) -> None:
    for story in stories:
        console.print()
        verdict = plain(story.verdict, STYLES["error" if story.verdict == BROKEN else "ok"])
        print_indented(console, Text("  ").join([plain("changed", "bold yellow"), plain(story.targets), verdict]), 0)
        _print_lines(console, story.lines[:most_lines], 2)
        if most_lines and len(story.lines) > most_lines:
            print_indented(console, plain(f"and {len(story.lines) - most_lines:,} more"), 4)
        for cause in story.causes:
            print_cause(console, cause)


def _print_lines(console: Console, lines: Iterable[Line], indent: int) -> None:
    """On one line where it fits, and otherwise with the values below the key."""
    for line in lines:
        key = plain(f"{line.sign} ", _SIGN_STYLES[line.sign]) + plain(line.key)
        before, after = plain(line.before or "", "red"), plain(line.after or "", "green")
        pieces = [before, Text("-> ") + after] if line.sign == "~" else [before + after]
        pieces += [plain(f"({line.note})", "cyan")] if line.note else []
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
        console.print(plain(title, "bold"))
        for names, group in groupby(lines[:_NOTES_SHOWN], key=lambda line: line[0]):
            print_indented(console, plain(names, "bold"), 2)
            for _, sentence in group:
                print_indented(console, plain(sentence), 4)
        if len(lines) > _NOTES_SHOWN:
            print_indented(console, plain(f"and {len(lines) - _NOTES_SHOWN:,} more; --format json has them all"), 2)


def print_events(console: Console, events: Sequence[Event]) -> None:
    for number, (time, group) in enumerate(groupby(events, key=lambda event: event.time)):
        of_run = list(group)
        if number:
            console.print()
        console.print(plain(shown(time), "bold"))
        sightings: dict[str, list[str]] = {}
        for event in of_run:
            if event.kind != "changed":
                sightings.setdefault(": ".join(filter(None, [event.kind, event.after])), []).append(event.target)
        for what, names in sightings.items():
            print_indented(console, plain(hostsets.fold(names), "bold") + plain(f"  {what}"), 2)
        for story in tell(Change.model_validate(dict(event)) for event in of_run if event.kind == "changed"):
            print_indented(console, plain(story.targets, "bold"), 2)
            _print_lines(console, story.lines, 4)


def print_differences(console: Console, labels: tuple[str, str], changes: Sequence[Change], *, names: bool) -> None:
    print_indented(console, plain(f"- {labels[0]}", "red"), 0)
    print_indented(console, plain(f"+ {labels[1]}", "green"), 0)
    for story in tell(changes):
        console.print()
        if names:
            print_indented(console, plain(story.targets, "bold"), 0)
        _print_lines(console, story.lines, 2 if names else 0)
    if not changes:
        console.print("\nNo differences.")
