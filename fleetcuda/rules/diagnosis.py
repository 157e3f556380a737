"""Runs every rule over a target's facts, and merges what they find by cause."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from fleetcuda.cuda.builds import find_scenes
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.rules import compiler, completeness, fit, releases, services
from fleetcuda.rules.finding import Finding, Rule

# In the order in which a build meets the faults: one hides the next.
RULES = {rule.code: rule for family in (compiler, fit, releases, completeness, services) for rule in family.RULES}
_SCENE_CHECKS = (
    *compiler.SCENE_CHECKS,
    *fit.SCENE_CHECKS,
    *completeness.SCENE_CHECKS,
    *services.SCENE_CHECKS,
)
_BUILD_CHECKS = (*releases.BUILD_CHECKS, *completeness.BUILD_CHECKS)

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]


def diagnose(facts: Facts, gpu_arch: tuple[str, ...] = ()) -> Diagnosis:
    """Where facts are unknown a rule stays silent, and `unchecked` says what could not be told."""
    findings: list[Finding] = []
    unchecked: list[str] = []

    def run(checks: Iterable[Callable[[Subject], Iterator[Finding]]], subject: Subject) -> None:
        for check in checks:
            try:
                findings.extend(check(subject))
            except CannotTellError as error:
                unchecked.append(str(error))

    selected: set[str] = set()
    for scene in find_scenes(facts, gpu_arch):
        unchecked += scene.unknown.values()
        run(_SCENE_CHECKS, scene)
        for build in scene.builds:
            selected.add(build.toolkit.root)
            run(_BUILD_CHECKS, build)
    for toolkit in facts.toolkits or ():
        if toolkit.root not in selected:
            findings += releases.unselected_toolkit(facts, toolkit)
    return Diagnosis(_merged(findings), tuple(dict.fromkeys(unchecked)))


def likely_causes(log: str) -> list[tuple[Rule, str]]:
    """Rules whose symptoms are in a build log, with the line. The earliest error first: later ones follow from it."""
    hits = []
    for rule in RULES.values():
        matches = [match for pattern in rule.log_patterns if (match := re.search(pattern, log))]
        if matches:
            start = log.rfind("\n", 0, min(match.start() for match in matches)) + 1
            hits.append((start, rule, log[start:].partition("\n")[0].strip()))
    return [(rule, line) for _, rule, line in sorted(hits, key=lambda hit: hit[0])]


def _merged(findings: list[Finding]) -> tuple[Finding, ...]:
    """The gravest speaks for a cause, and lists the workloads in which it is that grave."""
    by_cause: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda each: -each.severity.rank):
        first = by_cause.setdefault((finding.code, finding.subject), finding)
        if finding.severity is first.severity:
            workloads = tuple(dict.fromkeys(first.workloads + finding.workloads))
            by_cause[finding.code, finding.subject] = first.model_copy(update={"workloads": workloads})
    order = list(RULES)
    return tuple(sorted(by_cause.values(), key=lambda each: (-each.severity.rank, order.index(each.code))))
