"""A rollout as it goes, and how it ended."""

import re
import time
from dataclasses import replace
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from fleetcuda.remedy.outcomes import Ending, Outcome
from fleetcuda.report.commands import with_inventory
from fleetcuda.report.console import plain, print_indented, print_steps
from fleetcuda.text import count

ENDING_STYLES = {
    Ending.IN_DOUBT: "bold red",
    Ending.LOST: "bold magenta",
    Ending.FAILED: "bold red",
    Ending.SKIPPED: "yellow",
    Ending.FIXED: "green",
    Ending.ROLLED_BACK: "green",
}
_OUTPUT_LINES = 10


class RolloutView:
    """Shows a rollout: on a terminal with a live line for each target, and in a log with a line for each step."""

    def __init__(self, progress: Console, outcomes: Console, total: int, inventory: Path) -> None:
        self._inventory = inventory
        self._progress = progress
        self._outcomes = outcomes
        self._total = total
        self._ended = 0
        self._at_work: dict[str, tuple[str, float]] = {}
        self.live = Live(
            console=progress, get_renderable=self._render, transient=True, auto_refresh=progress.is_terminal
        )

    def doing(self, name: str, what: str) -> None:
        if self._at_work.get(name, ("",))[0] != what:
            self._at_work[name] = (what, time.monotonic())
            if not self._progress.is_terminal:
                self._progress.print(plain(f"{name}: {what}"), soft_wrap=True)

    def ended(self, outcome: Outcome) -> None:
        self._ended += 1
        for name in (outcome.name, outcome.name.partition("/")[0]):
            self._at_work.pop(name, None)
        notes = tuple(with_inventory(each, self._inventory, [outcome.name]) for each in outcome.notes)
        both_on_screen = self._progress.is_terminal and self._outcomes.is_terminal
        _print_outcome(self._progress if both_on_screen else self._outcomes, replace(outcome, notes=notes))

    def announce(self, text: str) -> None:
        print_indented(self._progress, plain(text, "yellow"), 0)

    def _render(self) -> Group:
        lines = [
            Text.assemble(plain(name, "bold"), "  ", plain(what), plain(f"  {time.monotonic() - since:.0f} s", "dim"))
            for name, (what, since) in self._at_work.copy().items()
        ]
        tally = [plain(f"{self._ended} of {count(self._total, 'target')} done", "dim")] if self._total else []
        return Group(*lines, *tally)


def _print_outcome(console: Console, outcome: Outcome) -> None:
    head = [
        plain(outcome.ending, ENDING_STYLES.get(outcome.ending, "dim")),
        plain(outcome.name, "bold"),
        plain(outcome.reason),
    ]
    print_indented(console, Text("  ").join(head), 0)
    lines = [line for line in outcome.output.splitlines() if line.strip()]
    if len(lines) > 1 or (lines and lines[0].strip() not in outcome.reason):
        for line in lines[-_OUTPUT_LINES:]:
            print_indented(console, plain(line, "dim"), 4)
    for note in outcome.notes:
        print_steps(console, "", re.sub(r": (?=fleetcuda \w+ )", ":\n$ ", note, count=1).splitlines(), 2)
    for finding in outcome.remaining:
        print_indented(console, plain(f"now shows {finding.code}: {finding.message}", "yellow"), 2)
