"""Runs every rule over a target's facts, and merges what they find by cause."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from fleetcuda.cuda.builds import Machine, Scene, find_scenes
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.rules import (
    baseline,
    build_tools,
    builds,
    caches,
    compiler,
    completeness,
    containers,
    driver,
    fit,
    host_compiler,
    loader,
    releases,
    services,
    torch,
    wheels,
)
from fleetcuda.rules.finding import Finding

# A family has RULES, and any of MACHINE_CHECKS, SCENE_CHECKS and BUILD_CHECKS.
_TOOLKIT_FAMILIES = (compiler, fit, releases, completeness)
# In the order in which a workload meets the faults: one hides the next.
_FAMILIES = (
    *(driver, containers, *_TOOLKIT_FAMILIES, host_compiler, build_tools),
    *(wheels, torch, loader, caches, services, builds, baseline),
)
RULES = {rule.code: rule for family in _FAMILIES for rule in family.RULES}
#: The codes whose being absent rests on knowing which nvcc each tool picks.
TOOLKIT_CODES = frozenset(rule.code for family in _TOOLKIT_FAMILIES for rule in family.RULES)


@dataclass(frozen=True)
class Diagnosis:
    """`undecided` are the codes that may be absent only because of what `unchecked` says."""

    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]
    undecided: frozenset[str] = frozenset()


def diagnose(facts: Facts, gpu_arch: tuple[str, ...] = (), gpu_count: int | None = None) -> Diagnosis:
    """Where facts are unknown a rule stays silent, and `unchecked` says what could not be told."""
    scenes = find_scenes(facts, gpu_arch)
    parts = [diagnose_machine(Machine(facts, scenes, gpu_count)), *map(diagnose_scene, scenes)]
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


def diagnose_machine(machine: Machine) -> Diagnosis:
    """The findings that belong to no one workload."""
    return _run({"MACHINE_CHECKS": [machine]})


def diagnose_scene(scene: Scene) -> Diagnosis:
    """One workload's findings."""
    found = _run({"SCENE_CHECKS": [scene], "BUILD_CHECKS": scene.builds})
    if not scene.unknown:
        return found
    undecided = found.undecided | TOOLKIT_CODES | {rule.code for rule in host_compiler.RULES}
    return Diagnosis(found.findings, (*scene.unknown.values(), *found.unchecked), undecided)


def _run(subjects: Mapping[str, Sequence[object]]) -> Diagnosis:
    findings: list[Finding] = []
    unchecked: list[str] = []
    undecided: set[str] = set()
    for family, (kind, of_kind) in product(_FAMILIES, subjects.items()):
        for subject, check in product(of_kind, getattr(family, kind, ())):
            try:
                findings += check(subject)
            except CannotTellError as error:
                unchecked.append(str(error))
                undecided |= TOOLKIT_CODES if family in _TOOLKIT_FAMILIES else {rule.code for rule in family.RULES}
    return Diagnosis(merged(findings), tuple(unchecked), frozenset(undecided))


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
