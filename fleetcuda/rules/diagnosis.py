"""Runs every rule over a target's facts, once, and keeps what they found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fleetcuda.cuda.toolchains import ProbedTarget, Toolchain, find_toolchains
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.rules import (
    architectures,
    binaries,
    build_tools,
    caches,
    compiler,
    completeness,
    conflicts,
    containers,
    cpu_builds,
    engines,
    fit,
    guests,
    host_compiler,
    interpreter,
    libraries,
    limits,
    loader,
    machine,
    network,
    opened_libraries,
    outside,
    python_modules,
    releases,
    requirements,
    services,
    settings,
    stacks,
    storage,
    torch,
    values,
    wheels,
    xla,
)
from fleetcuda.rules.bounds import within_bounds
from fleetcuda.rules.driver import age, fabric, gpus, module, pins
from fleetcuda.rules.driver import libraries as driver_libraries
from fleetcuda.rules.finding import Finding, Severity
from fleetcuda.rules.images import for_an_image
from fleetcuda.rules.rule import Rule, T, Test
from fleetcuda.stacks import stacks_in

# In the order in which a workload meets the faults. Reports keep this order.
_MODULES = (
    *(module, driver_libraries, age, fabric, gpus, pins, containers, engines, guests),
    *(compiler, fit, architectures, releases, completeness),
    *(
        host_compiler,
        build_tools,
        interpreter,
        wheels,
        requirements,
        torch,
        loader,
        libraries,
        binaries,
        opened_libraries,
        python_modules,
        cpu_builds,
        stacks,
        xla,
        conflicts,
        machine,
        settings,
        values,
        limits,
        network,
        storage,
        caches,
        services,
        outside,
    ),
)
RULES = {each.code: each for part in _MODULES for each in vars(part).values() if isinstance(each, Rule)}


@dataclass
class Diagnosis:
    """All that the rules found on one target. `by_workload` has a finding for each workload that shows a fault."""

    toolchains: Sequence[Toolchain] = ()
    by_workload: list[Finding] = field(default_factory=list)
    #: What could not be told, in words.
    unchecked: list[str] = field(default_factory=list)
    #: The codes that may be absent only for lack of facts, each with a workload's id, or None for all workloads.
    undecided: set[tuple[str, str | None]] = field(default_factory=set)

    def toolchain(self, workload_id: str | None) -> Toolchain | None:
        return next((each for each in self.toolchains if each.workload.id == workload_id), None)

    def can_tell(self, code: str, workload_id: str | None) -> bool:
        """Tell whether the lack of this finding means that the fault is absent."""
        is_in_view = workload_id is None or self.toolchain(workload_id) is not None
        return is_in_view and code in RULES and self.undecided.isdisjoint({(code, None), (code, workload_id)})

    def suspects_in(self, workload_id: str) -> list[Finding]:
        """Return what could make a check fail there: the workload's own findings, and the whole target's errors."""
        own = [each for each in self.by_workload if each.workload_id == workload_id]
        return own + [each for each in self.by_workload if not each.workload_id and each.severity is Severity.ERROR]

    def _run(self, rule: Rule, tests: Iterable[Test[T]], subjects: Sequence[T], workload_id: str | None) -> None:
        for test in tests:
            for subject in subjects:
                try:
                    self.by_workload += test(subject)
                except CannotTellError as error:
                    self.unchecked.append(str(error))
                    self.undecided.add((rule.code, workload_id))

    def _examine(self, toolchain: Toolchain) -> None:
        workload_id, earlier = toolchain.workload.id, len(self.by_workload)
        self.unchecked += toolchain.unknown.values()
        for rule in RULES.values():
            self._run(rule, rule.workload_tests, [toolchain], workload_id)
            self._run(rule, rule.build_tests, toolchain.builds, workload_id)
            if toolchain.unknown and "toolkits" in rule.needs:
                self.undecided.add((rule.code, workload_id))
        self.by_workload[earlier:] = merged(self.by_workload[earlier:])


def diagnose(facts: Facts, gpu_arch: tuple[str, ...] = (), gpu_count: int | None = None) -> Diagnosis:
    """Run all the rules. One whose facts are unknown stays silent, and is noted as undecided."""
    target = ProbedTarget(facts, find_toolchains(facts, gpu_arch), gpu_count)
    diagnosis = Diagnosis(target.toolchains)
    for rule in RULES.values():
        diagnosis._run(rule, rule.target_tests, [target], None)
        if not all(map(facts.knows, rule.needs)):
            diagnosis.undecided.add((rule.code, None))
    for toolchain in target.toolchains:
        diagnosis._examine(toolchain)
    diagnosis.by_workload = [within_bounds(each, target) for each in diagnosis.by_workload]
    if guest := facts.as_guest:
        diagnosis.by_workload = [
            for_an_image(each, RULES[each.code], guest.container) for each in diagnosis.by_workload
        ]
    paired = {each.workload.python.prefix for each in target.toolchains if each.workload.python}
    diagnosis.unchecked += [
        f"{env.prefix} was not judged: no login of its owner, {env.owner}, was seen"
        for env in facts.python or ()
        if stacks_in(env) and env.prefix not in paired and env.activation is not None and facts.logins
    ]
    return diagnosis


def diagnose_toolchain(toolchain: Toolchain) -> Diagnosis:
    """Judge one workload as it would be under other variables, for `env`."""
    diagnosis = Diagnosis([toolchain])
    diagnosis._examine(toolchain)
    return diagnosis


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Merge findings with the same cause, keeping the highest severity and the workloads that have it."""
    by_cause: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda each: -each.severity.rank):
        first = by_cause.setdefault((finding.code, finding.subject), finding)
        if finding is not first and finding.severity is first.severity:
            workloads = tuple(dict.fromkeys(first.workloads + finding.workloads))
            by_cause[finding.code, finding.subject] = first.model_copy(update={"workloads": workloads})
    order = list(RULES)
    return tuple(sorted(by_cause.values(), key=lambda each: (-each.severity.rank, order.index(each.code))))
