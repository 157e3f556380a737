"""Applies what the inventory's owner has decided: the baseline, and the findings to live with."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from fnmatch import fnmatchcase

from fleetcuda.history.baseline import Wanted, combined, load_baseline
from fleetcuda.history.departures import departures
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.inventory.policy import Acceptance
from fleetcuda.results import TargetResult
from fleetcuda.rules import AcceptedFinding, Finding
from fleetcuda.rules.diagnosis import merged
from fleetcuda.rules.outside import BASELINE_DEPARTURE


class Policy:
    """An inventory's baseline and acceptances. They are read once, so that an edit cannot stop a rollout half way."""

    def __init__(self, inventory: Inventory) -> None:
        """Raises InputError."""
        self._baseline = [(table, Selection(table.limit)) for table in load_baseline(inventory)]
        self._acceptances = [(table, Selection(table.limit)) for table in inventory.accept]
        self._today = date.today()

    def applied_to(self, result: TargetResult) -> TargetResult:
        """Add departures to `findings`, and move the accepted findings to `accepted`. A second call changes nothing."""
        wanted = [table for table, selection in self._baseline if selection.selects(result.target)]
        result = _with_departures(result, wanted)
        tables = [table for table, selection in self._acceptances if selection.selects(result.target)]
        for table in tables:
            if table.holds_on(self._today):
                result = _with_acceptance(result, table)
        expired = [table for table in tables if not table.holds_on(self._today)]
        return _with_expiries(result, expired) if expired else result


def _with_departures(result: TargetResult, tables: list[Wanted]) -> TargetResult:
    if not tables or any(each.code == BASELINE_DEPARTURE.code for each in (*result.findings, *result.accepted)):
        return result
    found = list(departures(result, combined(tables)))
    findings = sorted([*result.findings, *found], key=lambda finding: -finding.severity.rank)
    diagnosis = replace(result.diagnosis, by_workload=[*result.diagnosis.by_workload, *found])
    return replace(result, findings=tuple(findings), diagnosis=diagnosis)


def _with_acceptance(result: TargetResult, table: Acceptance) -> TargetResult:
    """Accept what the table covers. A finding that other workloads share stands for those."""
    standing: list[Finding] = []
    accepted, keys = list(result.accepted), set(result.accepted_keys)
    for finding in result.findings:
        covered, others = _split(result, finding, table)
        if not covered:
            standing.append(finding)
            continue
        keys |= {(each.code, each.subject, each.workload_id) for each in covered}
        accepted.append(_as_accepted(_narrowed(finding, covered) if others else finding, table))
        if others:
            standing.append(_narrowed(finding, others))
    standing.sort(key=lambda finding: -finding.severity.rank)
    return replace(result, findings=tuple(standing), accepted=tuple(accepted), accepted_keys=frozenset(keys))


def _with_expiries(result: TargetResult, tables: Sequence[Acceptance]) -> TargetResult:
    """Mark each standing finding that an expired table covers, with the table that expired last."""
    standing, expired = [], []
    for finding in result.findings:
        covering = (table for table in tables if _split(result, finding, table)[0])
        if last := max(covering, key=lambda table: table.expires or date.max, default=None):
            evidence = dict.fromkeys([f"was accepted until {last.expires}: {last.reason}", *finding.evidence])
            standing.append(finding.model_copy(update={"evidence": tuple(evidence)}))
            expired.append(_as_accepted(standing[-1], last))
        else:
            standing.append(finding)
    return replace(result, findings=tuple(standing), expired=tuple(expired))


def _split(result: TargetResult, finding: Finding, table: Acceptance) -> tuple[list[Finding], list[Finding]]:
    """Split a standing finding by workload, into the parts that the table covers and the others."""
    if finding.code != table.code:
        return [], [finding]
    parts = [
        each
        for each in result.diagnosis.by_workload
        if (each.code, each.subject) == (finding.code, finding.subject) and not result.is_accepted(each)
    ] or [finding]
    covered = [each for each in parts if not table.workload or _is_in_workloads(result, each, table.workload)]
    return covered, [each for each in parts if each not in covered]


def _is_in_workloads(result: TargetResult, finding: Finding, patterns: Sequence[str]) -> bool:
    """A finding of the whole target matches by the workloads that it names, or by its service or environment."""
    matched = [each.workload for each in result.toolchains if any(map(each.workload.matches, patterns))]
    if finding.workload_id:
        return any(each.id == finding.workload_id for each in matched)
    names = {name for each in matched for name in (each.name, each.label)}
    subject = finding.wanted.get("python", finding.subject)
    is_named = bool(finding.workloads) and names.issuperset(finding.workloads)
    return is_named or any(fnmatchcase(subject, pattern.rstrip("/")) for pattern in patterns)


def _narrowed(finding: Finding, parts: Sequence[Finding]) -> Finding:
    """Return the finding for some of its workloads, keeping what a real check has shown of it."""
    (narrow,) = merged(parts)
    return finding.model_copy(update={"workloads": narrow.workloads}) if finding.proof else narrow


def _as_accepted(finding: Finding, table: Acceptance) -> AcceptedFinding:
    return AcceptedFinding(**dict(finding), reason=table.reason, expires=table.expires)
