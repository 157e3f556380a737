"""A survey in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.probe import Probe
from fleetcuda.report.causes import group_by_cause, print_cause
from fleetcuda.report.console import STYLES, plain, print_indented
from fleetcuda.report.notes import accepted_notes, unchecked_notes
from fleetcuda.report.rows import fold_rows, headings, summary
from fleetcuda.report.table import print_table
from fleetcuda.results import TargetResult
from fleetcuda.text import count

_LINES_SHOWN = 10


def print_survey(
    console: Console, results: Sequence[TargetResult], probes: Sequence[Probe], inventory: Path | None = None
) -> None:
    print_table(console, headings(probes), fold_rows(results, probes))
    print_findings(console, results, inventory)
    print_totals(console, results)


def print_table_alone(console: Console, results: Sequence[TargetResult], probes: Sequence[Probe]) -> None:
    print_table(console, headings(probes), fold_rows(results, probes))
    print_totals(console, results)


def print_totals(console: Console, results: Sequence[TargetResult]) -> None:
    console.print()
    print_indented(console, totals(results), 0)


def totals(results: Sequence[TargetResult]) -> Text:
    parts = [plain(f"{number:,} {status}", STYLES[status]) for status, number in summary(results)]
    if unjudged := sum(len(result.unchecked) for result in results):
        parts.append(plain(f"{count(unjudged, 'thing')} not judged"))
    if accepted := sum(len(result.accepted) for result in results):
        parts.append(plain(f"{count(accepted, 'finding')} accepted"))
    return Text(f"{count(len(results), 'target')}: ") + Text(", ").join(parts)


def print_findings(console: Console, results: Sequence[TargetResult], inventory: Path | None = None) -> None:
    for cause in group_by_cause(results, inventory):
        print_cause(console, cause)
    print_list(console, "accepted", [f"{names}: {why}" for names, why in accepted_notes(results)])
    print_list(console, "really tried", _describe_checks(results))
    details = dict.fromkeys(result.detail for result in results if result.detail)
    print_list(console, "not reached", list(details))
    print_list(console, "not checked", [f"{names}: {note}" for names, note in unchecked_notes(results)])


def _describe_checks(results: Sequence[TargetResult]) -> list[str]:
    where: dict[tuple[str, bool], dict[str, None]] = {}
    for result in results:
        for each in (result.facts.checks or ()) if result.facts else ():
            if each.passed is not None:
                where.setdefault((each.check, each.passed), {})[result.target.name] = None
    lines = []
    for check in dict.fromkeys(check for check, _ in where):
        fails = where.get((check, False), {})
        passes = [name for name in where.get((check, True), ()) if name not in fails]
        outcomes = [
            f"{verb} on {hostsets.fold(names)}" for verb, names in (("passes", passes), ("fails", fails)) if names
        ]
        lines.append(f"{check}: {'; '.join(outcomes)}")
    return lines


def print_list(console: Console, title: str, lines: list[str]) -> None:
    if not lines:
        return
    console.print()
    console.print(plain(title, "bold"))
    if len(lines) > _LINES_SHOWN + 1:
        lines = [*lines[:_LINES_SHOWN], f"and {len(lines) - _LINES_SHOWN:,} more; --format json has them all"]
    for line in lines:
        print_indented(console, plain(line), 2)
