"""Runs every rule over a target's facts, and merges what they find by cause."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from fleetcuda.cuda.builds import Machine, Scene, find_scenes
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.rules import baseline, builds, compiler, completeness, containers, driver, fit, releases, services
from fleetcuda.rules.finding import Finding, Rule

# In the order in which a build meets the faults: one hides the next.
_FAMILIES = (driver, containers, compiler, fit, releases, completeness, services, builds, baseline)
RULES = {rule.code: rule for family in _FAMILIES for rule in family.RULES}
_SCENE_CHECKS = (
    *compiler.SCENE_CHECKS,
    *fit.SCENE_CHECKS,
    *completeness.SCENE_CHECKS,
    *services.SCENE_CHECKS,
)
_MACHINE_CHECKS = (*driver.MACHINE_CHECKS, *containers.MACHINE_CHECKS)
_BUILD_CHECKS = (*releases.BUILD_CHECKS, *completeness.BUILD_CHECKS)


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]


def diagnose(facts: Facts, gpu_arch: tuple[str, ...] = (), gpu_count: int | None = None) -> Diagnosis:
    """Where facts are unknown a rule stays silent, and `unchecked` says what could not be told."""
    scenes = find_scenes(facts, gpu_arch)
    machine = Machine(facts, scenes, gpu_count)
    parts = [_run([partial(check, machine) for check in _MACHINE_CHECKS]), *map(diagnose_scene, scenes)]
    findings = [finding for part in parts for finding in part.findings]
    unchecked = [note for part in parts for note in part.unchecked]

    selected = {build.toolkit.root for scene in scenes for build in scene.builds}
    for toolkit in facts.toolkits or ():
        if toolkit.root not in selected:
            findings += releases.unselected_toolkit(facts, toolkit)
    paired = {scene.workload.python.prefix for scene in scenes if scene.workload.python}
    unchecked += [
        f"{env.prefix} was not judged: add its owner, {env.owner}, to users"
        for env in facts.python or ()
        if env.torch and env.prefix not in paired and env.activation is not None and facts.logins
    ]
    return Diagnosis(merged(findings), tuple(dict.fromkeys(unchecked)))


def diagnose_scene(scene: Scene) -> Diagnosis:
    """One workload's findings."""
    checks = [partial(check, scene) for check in _SCENE_CHECKS]
    checks += [partial(check, build) for build in scene.builds for check in _BUILD_CHECKS]
    return _run(checks, list(scene.unknown.values()))


def _run(checks: Iterable[Callable[[], Iterable[Finding]]], unknown: Iterable[str] = ()) -> Diagnosis:
    findings: list[Finding] = []
    unchecked = list(unknown)
    for check in checks:
        try:
            findings += check()
        except CannotTellError as error:
            unchecked.append(str(error))
    return Diagnosis(merged(findings), tuple(unchecked))


def likely_causes(log: str) -> list[tuple[Rule, str]]:
    """Rules whose symptoms are in a build log, with the line. The earliest error first: later ones follow from it."""
    hits = []
    for rule in RULES.values():
        matches = [match for pattern in rule.log_patterns if (match := re.search(pattern, log))]
        if matches:
            start = log.rfind("\n", 0, min(match.start() for match in matches)) + 1
            hits.append((start, rule, log[start:].partition("\n")[0].strip()))
    return [(rule, line) for _, rule, line in sorted(hits, key=lambda hit: hit[0])]


def merged(findings: list[Finding]) -> tuple[Finding, ...]:
    """The gravest speaks for a cause, and lists the workloads in which it is that grave."""
    by_cause: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda each: -each.severity.rank):
        first = by_cause.setdefault((finding.code, finding.subject), finding)
        if finding.severity is first.severity:
            workloads = tuple(dict.fromkeys(first.workloads + finding.workloads))
            by_cause[finding.code, finding.subject] = first.model_copy(update={"workloads": workloads})
    order = list(RULES)
    return tuple(sorted(by_cause.values(), key=lambda each: (-each.severity.rank, order.index(each.code))))
