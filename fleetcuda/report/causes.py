"""Findings grouped by cause, each in the manner of a compiler error."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.report.commands import fix_command, with_inventory
from fleetcuda.report.console import STYLES, plain, print_indented, print_steps
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.text import listing

_PROOFS = {"proven": "(proven by a real check)", "withdrawn": "(withdrawn: a real check passes)"}
_EVIDENCE_SHOWN = 6


@dataclass(frozen=True)
class Cause:
    finding: Finding
    names: tuple[str, ...]
    workloads: tuple[str, ...]
    evidence_varies: bool

    @property
    def targets(self) -> str:
        return hostsets.fold(self.names)

    @property
    def proof(self) -> str:
        return _PROOFS.get(self.finding.proof or "", "")

    @property
    def evidence(self) -> list[str]:
        whose = [f"on {self.names[0]}; the others differ in detail:"] if self.evidence_varies else []
        return [*whose, *self.finding.evidence[:_EVIDENCE_SHOWN]]

    def with_command(self, inventory: Path | None) -> "Cause":
        """With `fleetcuda fix` ahead of the remedy by hand, where a playbook covers the finding."""
        finding = self.finding
        if inventory is None:
            return self
        remedy = [with_inventory(line, inventory, self.names) for line in finding.remedy]
        option = next((each.option for each in finding.remedies[:1] if each.calls and not each.unasked_user), "")
        if finding.fixable or (option.startswith("--playbook") and finding.severity is not Severity.INFO):
            command = fix_command(inventory, self.names, option)
            remedy = [f"$ {command}", *(["or by hand:", *remedy] if remedy else [])]
        return replace(self, finding=finding.model_copy(update={"remedy": tuple(remedy)}))


def group_by_cause(results: Iterable[TargetResult], inventory: Path | None = None) -> list[Cause]:
    groups: dict[object, list[tuple[str, Finding]]] = {}
    for result in results:
        for each in result.findings:
            key = (each.severity, each.code, each.subject, each.message, each.remedy, each.proof)
            groups.setdefault(key, []).append((result.target.name, each))
    causes = [
        Cause(
            members[0][1],
            tuple(name for name, _ in members),
            tuple(dict.fromkeys(workload for _, finding in members for workload in finding.workloads)),
            len({finding.evidence for _, finding in members}) > 1,
        ).with_command(inventory)
        for members in groups.values()
    ]
    return sorted(causes, key=lambda cause: -cause.finding.severity.rank)


def print_cause(console: Console, cause: Cause) -> None:
    finding = cause.finding
    console.print()
    head = [
        plain(finding.severity, STYLES[finding.severity]),
        plain(finding.code, "bold"),
        plain(cause.targets),
        *([plain(cause.proof, "bold")] if cause.proof else []),
    ]
    print_indented(console, Text("  ").join(head), 0)
    print_indented(console, plain(finding.message), 2)
    for line in cause.evidence:
        print_indented(console, plain(line, "dim"), 4)
    if cause.workloads:
        print_steps(console, "in:  ", [listing(shortened(cause.workloads), 4)], 2)
    if finding.symptom:
        print_steps(console, "you would see: ", [f'"{finding.symptom}"'], 2)
    print_steps(console, "fix: ", finding.remedy, 2)


def shortened(workloads: tuple[str, ...]) -> list[str]:
    """A login that fails by itself fails with each of its environments too."""
    return [
        name
        for name in workloads
        if name.partition(" with ")[0] == name or name.partition(" with ")[0] not in workloads
    ]


def group_unchecked(results: Iterable[TargetResult]) -> list[tuple[str, str]]:
    """Where something could not be checked, and what."""
    where: dict[str, list[str]] = {}
    for result in results:
        for note in result.unchecked:
            where.setdefault(note, []).append(result.target.name)
    return [(hostsets.fold(names), note) for note, names in where.items()]
