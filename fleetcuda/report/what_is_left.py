"""The end of a run: the targets that need attention and the findings that remain, each with the next command."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.remedy.draft import Draft
from fleetcuda.remedy.outcomes import Ending, Outcome
from fleetcuda.report.commands import Commands, with_inventory
from fleetcuda.report.console import STYLES, plain, print_indented, print_steps
from fleetcuda.report.rollout import ENDING_STYLES
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.text import listing

_BY_HAND = "survey"


@dataclass(frozen=True)
class WhatIsLeft:
    """What a run leaves to do. `results` show the targets as they are now, and `drafts` as they were planned for."""

    commands: Commands
    retry: str
    outcomes: Sequence[Outcome]
    results: Sequence[TargetResult]
    drafts: Sequence[Draft]
    mildest: Severity

    @cached_property
    def findings(self) -> list[tuple[str, Finding, str]]:
        """Each finding that remains, with its target's name and the command to give next."""
        drafts = {draft.result.target.name: draft for draft in self.drafts}
        return [
            (result.target.name, each, _command_for(each, drafts.get(result.target.name)))
            for result in self.results
            for each in result.findings
            if each.severity.rank >= self.mildest.rank
        ]

    def as_json(self) -> dict[str, Any]:
        remaining = [
            {"target": name, **finding.model_dump(mode="json"), "next": self.commands.spell(command, [name])}
            for name, finding, command in self.findings
        ]
        return {"targets": list(map(self._outcome_json, self.outcomes)), "remaining": remaining}

    def print(self, console: Console) -> None:
        self._print_findings(console)
        self._print_targets(console)
        counts = Counter(outcome.ending for outcome in self.outcomes)
        parts = [plain(f"{counts[each]:,} {each}", ENDING_STYLES.get(each, "")) for each in Ending if counts[each]]
        if self.findings:
            codes = listing((finding.code for _, finding, _ in self.findings), 4)
            parts.append(plain(f"still there: {codes}", STYLES[self.mildest]))
        if parts:
            console.print()
            print_indented(console, Text(f"run {self.commands.run}: " if counts else "") + Text(", ").join(parts), 0)

    def _print_findings(self, console: Console) -> None:
        alike: dict[tuple[str, Severity, str, str, tuple[str, ...]], list[tuple[str, Finding]]] = {}
        for name, each, command in self.findings:
            alike.setdefault((command, each.severity, each.code, each.message, each.remedy), []).append((name, each))
        if alike:
            console.print()
            console.print(plain("What remains:", "bold"))
        for (command, *_), members in alike.items():
            names, finding = [name for name, _ in members], members[0][1]
            head = [plain(finding.severity, STYLES[finding.severity]), plain(finding.code, "bold")]
            print_indented(console, Text("  ").join([*head, plain(hostsets.fold(names))]), 0)
            print_indented(console, plain(finding.message), 2)
            where = listing((name for _, each in members for name in each.workloads or [each.subject]), 4)
            print_steps(console, "in:   ", [where], 2)
            advice = finding.remedy if command == _BY_HAND else ()
            lines = [with_inventory(line, self.commands.inventory, names) for line in advice]
            if not any(line.startswith("$ ") for line in lines):
                lines.append(f"$ {self.commands.spell(command, names)}")
            print_steps(console, "next: ", lines, 2)

    def _print_targets(self, console: Console) -> None:
        alike: dict[Outcome, list[str]] = {}
        for each in self.outcomes:
            if not each.is_verified:
                reason = each.reason if each.ending is Ending.NOT_STARTED else ""
                alike.setdefault(Outcome("", each.ending, reason, way_on=each.way_on), []).append(each.name)
        if alike:
            console.print()
        for outcome, names in alike.items():
            words = f"{outcome.ending}  {hostsets.fold(names)}" + (f": {outcome.reason}" if outcome.reason else "")
            print_indented(console, plain(words, ENDING_STYLES.get(outcome.ending, "yellow")), 0)
            lines = [f"$ {self._next_command(outcome, names)}"]
            if outcome.is_failure and outcome.ending is not Ending.LOST and not outcome.way_on:
                look = self.commands.spell("survey --deep", names)
                lines = ["mend the cause given above. This runs the real checks there:", f"$ {look}", "then:", *lines]
            print_steps(console, "next: ", lines, 2)

    def _next_command(self, outcome: Outcome, names: Sequence[str]) -> str:
        command = outcome.way_on or ("rollback" if outcome.ending is Ending.IN_DOUBT else self.retry)
        return self.commands.spell(command, names)

    def _outcome_json(self, outcome: Outcome) -> dict[str, Any]:
        return {
            "name": outcome.name,
            "status": outcome.ending,
            "reason": outcome.reason or None,
            "output": outcome.output or None,
            "notes": outcome.notes,
            "findings": [finding.model_dump(mode="json") for finding in outcome.remaining],
            "next": None if outcome.is_verified else self._next_command(outcome, [outcome.name]),
        }


def _command_for(finding: Finding, draft: Draft | None) -> str:
    refusal = draft.refusals.get((finding.code, finding.subject)) if draft else None
    if option := next((each.option for each in finding.remedies[:1] if each.calls), ""):
        return f"fix {option}"
    if refusal is None:
        return "fix" if finding.fixable else _BY_HAND
    return refusal.way_on or _BY_HAND
