"""What a survey found, target by target."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from fleetcuda.cuda.toolchains import Toolchain, find_toolchains
from fleetcuda.facts import Facts
from fleetcuda.facts.pool import FactPool
from fleetcuda.inventory import Target
from fleetcuda.rules import AcceptedFinding, Diagnosis, Finding, Severity, diagnose
from fleetcuda.rules.diagnosis import merged


class Status(StrEnum):
    """Listed in the order of need for attention."""

    ERROR = "error"
    UNREACHABLE = "unreachable"
    INCOMPLETE = "incomplete"
    WARNING = "warning"
    OK = "ok"
    STOPPED = "stopped"


@dataclass(frozen=True)
class TargetResult:
    """`reason` says why a target is unreachable or was seen only in part; it names no host, `detail` may."""

    target: Target
    facts: Facts | None = None
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[str, ...] = ()
    reason: str | None = None
    detail: str | None = None
    cut_short: bool = False
    accepted: tuple[AcceptedFinding, ...] = ()
    #: Empty where the result was read from a saved survey.
    diagnosis: Diagnosis = field(default_factory=Diagnosis, compare=False, repr=False)
    #: The code, the subject and the workload's id of each finding in the diagnosis that is accepted.
    accepted_keys: frozenset[tuple[str, str, str | None]] = frozenset()
    #: Those of `findings` whose acceptance has expired, with its reason and its last day.
    expired: tuple[AcceptedFinding, ...] = ()

    @classmethod
    def judged(cls, target: Target, facts: Facts) -> "TargetResult":
        diagnosis = diagnose(facts, target.gpu_arch, target.gpus)
        by_reason: dict[str, list[str]] = {}
        for gap in facts.gaps:
            by_reason.setdefault(gap.reason, []).append(gap.section)
        reason = "; ".join(f"{', '.join(sections)}: {why}" for why, sections in by_reason.items())
        unchecked = facts.notes + tuple(dict.fromkeys(diagnosis.unchecked))
        return cls(target, facts, merged(diagnosis.by_workload), unchecked, reason or None, diagnosis=diagnosis)

    @property
    def status(self) -> Status:
        if self.facts is None:
            return Status.UNREACHABLE if self.reason else Status.STOPPED
        severities = {finding.severity for finding in self.findings}
        if Severity.ERROR in severities:
            return Status.ERROR
        if self.reason:
            return Status.INCOMPLETE
        return Status.WARNING if Severity.WARNING in severities else Status.OK

    def is_accepted(self, finding: Finding) -> bool:
        """Tell whether a finding of the diagnosis is accepted in its workload."""
        return (finding.code, finding.subject, finding.workload_id) in self.accepted_keys

    @cached_property
    def toolchains(self) -> Sequence[Toolchain]:
        return self.diagnosis.toolchains or (find_toolchains(self.facts, self.target.gpu_arch) if self.facts else ())


class Judge:
    """For many targets: those that are alike share their facts, and are diagnosed once."""

    def __init__(self) -> None:
        self._pool = FactPool()
        self._results: dict[object, TargetResult] = {}

    def judged(self, target: Target, facts: Facts) -> TargetResult:
        facts = self._pool.shared(facts)
        key = (id(facts), target.gpu_arch, target.gpus)
        if key not in self._results:
            self._results[key] = TargetResult.judged(target, facts)
        return replace(self._results[key], target=target)
