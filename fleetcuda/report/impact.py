"""What an error means for the people who use a target, in the few words of a headline."""

from collections.abc import Iterable, Mapping
from enum import Enum

from fleetcuda.rules import RULES, Check, Finding, Severity
from fleetcuda.rules.driver.gpus import GPU_MISSING, GPU_UNRESPONSIVE

_BUILD_CHECKS = frozenset({Check.COMPILE, Check.CMAKE, Check.TRITON})


class Impact(Enum):
    """Listed with the gravest first. Each has its words for a standing error, for a new one, and after a name."""

    NOTHING_STARTS = ("No GPU program starts", "No GPU program starts", "no GPU program starts there")
    WORK_FAILS = ("GPU work fails", "GPU work now fails", "GPU work there now fails")
    BUILDS_FAIL = ("Builds fail", "Builds now fail", "builds there now fail")

    def __init__(self, standing: str, new: str, there: str) -> None:
        self.standing, self.new, self.there = standing, new, there

    @property
    def rank(self) -> int:
        return list(Impact).index(self)


def impact_of(finding: Finding) -> Impact | None:
    """Read a finding's impact from its rule. Only an error has one."""
    if finding.severity is not Severity.ERROR:
        return None
    rule = RULES[finding.code]
    if not _BUILD_CHECKS.isdisjoint(rule.proof.checks):
        return Impact.BUILDS_FAIL
    spares_some = finding.workloads or rule in (GPU_MISSING, GPU_UNRESPONSIVE)
    return Impact.NOTHING_STARTS if "driver_state" in rule.needs and not spares_some else Impact.WORK_FAILS


def gravest_impact(findings: Iterable[Finding]) -> Impact | None:
    return min(filter(None, map(impact_of, findings)), key=lambda impact: impact.rank, default=None)


def names_by_impact(impacts: Mapping[str, Impact | None]) -> dict[Impact, list[str]]:
    """Group targets by their impact, with the gravest first."""
    groups = {impact: [name for name, own in impacts.items() if own is impact] for impact in Impact}
    return {impact: names for impact, names in groups.items() if names}
