"""Findings grouped by cause, each in the manner of a compiler error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.report.commands import Commands, with_inventory
from fleetcuda.report.console import STYLES, plain, print_indented, print_steps
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.text import listing

_PROOFS = {"proven": "(proven by a real check)", "withdrawn": "(withdrawn: a real check passes)"}
_EVIDENCE_SHOWN = 6


@dataclass(frozen=True)
class Cause:
    """One finding, with all the targets and workloads that have it."""

    finding: Finding
    names: tuple[str, ...]
    workloads: tuple[str, ...]
    evidence_varies: bool
    #: The `fleetcuda fix` command that repairs it, where a playbook covers it and the inventory is known.
    command: str | None = None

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

    @property
    def steps(self) -> list[str]:
        """How to fix it: the command first, and then the same by hand."""
        by_hand = list(self.finding.remedy)
        return [f"$ {self.command}", *(["or by hand:", *by_hand] if by_hand else [])] if self.command else by_hand

    @property
    def fix_option(self) -> str | None:
        """The option that `fix` needs to repair it, which may be empty. It is None if `fix` does not."""
        finding = self.finding
        option = next((each.option for each in finding.remedies[:1] if each.calls and not each.unasked_user), "")
        return option if finding.fixable or (option and finding.severity is not Severity.INFO) else None

    def with_command(self, inventory: Path | None, connecting: Sequence[str] = ()) -> "Cause":
        """Return it with commands that name this inventory and its targets, and connect with these options."""
        if inventory is None:
            return self
        remedy = tuple(with_inventory(line, inventory, self.names) for line in self.finding.remedy)
        option = self.fix_option
        command = None if option is None else Commands(inventory, connecting).spell(f"fix {option}", self.names)
        return replace(self, finding=self.finding.model_copy(update={"remedy": remedy}), command=command)


def group_by_cause(
    results: Iterable[TargetResult], inventory: Path | None = None, connecting: Sequence[str] = ()
) -> list[Cause]:
    """Group the findings that read alike, with the most severe first."""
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
        ).with_command(inventory, connecting)
        for members in groups.values()
    ]
    return sorted(causes, key=lambda cause: -cause.finding.severity.rank)


def cause_heading(cause: Cause) -> Text:
    finding = cause.finding
    words = [plain(finding.severity, STYLES[finding.severity]), plain(finding.code, "bold"), plain(cause.targets)]
    return Text("  ").join([*words, *([plain(cause.proof, "bold")] if cause.proof else [])])


def print_cause(console: Console, cause: Cause) -> None:
    finding = cause.finding
    console.print()
    print_indented(console, cause_heading(cause), 0)
    print_indented(console, plain(finding.message), 2)
    for line in cause.evidence:
        print_indented(console, plain(line, "dim"), 4)
    if cause.workloads:
        print_steps(console, "in:  ", [listing(shortened(cause.workloads), 4)], 2)
    if finding.symptom:
        print_steps(console, "you would see: ", [f'"{finding.symptom}"'], 2)
    print_steps(console, "fix: ", cause.steps, 2)


def shortened(workloads: tuple[str, ...]) -> list[str]:
    """Leave out the environments of a login that has the finding by itself, since they all share it."""
    return [
        name
        for name in workloads
        if name.partition(" with ")[0] == name or name.partition(" with ")[0] not in workloads
    ]
