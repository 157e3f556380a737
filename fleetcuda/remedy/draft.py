"""One target's plan while it is being made."""

from dataclasses import dataclass, field

from fleetcuda.errors import CannotPlanError
from fleetcuda.remedy.plan import Goal, Step, TargetPlan, relevant_facts
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.workloads import Workload


@dataclass(eq=False)
class Fix:
    """The steps that stand or fall together, and the findings that they remove. It becomes one transaction."""

    steps: list[Step]
    goals: list[Goal] = field(default_factory=list)
    #: The goals after whose fix a build uses another toolkit.
    switching: list[Goal] = field(default_factory=list)
    #: The code, the subject and the user of each goal in a user's shell. Their shells must not end up at odds.
    in_shells: set[tuple[str, str, str]] = field(default_factory=set)

    def depends_on(self, other: "Fix") -> bool:
        """Tell whether the two mend the same thing for a workload, are the same work, or write the same file."""
        ours, theirs = ([(step.do, step.params) for step in each.steps] for each in (self, other))
        return (
            any((a.workload, a.subject) == (b.workload, b.subject) for a in self.goals for b in other.goals)
            or not self.in_shells.isdisjoint(other.in_shells)
            or all(each in theirs for each in ours)
            or all(each in ours for each in theirs)
            or any(a.do.conflicts_with(b.do) or (a.disturbs and a.do == b.do) for a in self.steps for b in other.steps)
        )

    def concerns(self, workload: Workload) -> bool:
        return any(goal.workload == workload.id for goal in self.goals) or self.disturbs(workload)

    def disturbs(self, workload: Workload) -> bool:
        """Tell whether it replaces files of the workload's Python environment."""
        paths = (path for step in self.steps if step.disturbs for path in step.do.touches())
        return any(workload.python and path.startswith(f"{workload.python.prefix}/") for path in paths)

    def absorb(self, other: "Fix") -> None:
        ours = [(step.do, step.params) for step in self.steps]
        steps = self.steps + [step for step in other.steps if (step.do, step.params) not in ours]
        self.steps = sorted(steps, key=_order)
        self.goals += other.goals
        self.switching += other.switching
        self.in_shells |= other.in_shells


def _order(step: Step) -> tuple[bool, bool, bool]:
    return not step.do.comes_first, step.after_proof, step.after_proof and step.do.restarts


@dataclass
class Draft:
    """One target's plan, and what it leaves. `blocked` says why the target, or some of it, cannot be worked on."""

    result: TargetResult
    fixes: list[Fix] = field(default_factory=list)
    refusals: dict[tuple[str, str], CannotPlanError] = field(default_factory=dict)
    blocked: str | None = None
    #: A container's fixes whose steps run on its node, and go into the node's plan.
    on_its_node: list[Fix] = field(default_factory=list)
    #: For a playbook that spans a host and its containers: whether this target is a reason to run it.
    calls_for_change: bool = False
    together_with: tuple[str, ...] = ()

    @property
    def goals(self) -> list[Goal]:
        return [goal.model_copy(update={"transaction": n}) for n, fix in enumerate(self.fixes) for goal in fix.goals]

    @property
    def plan(self) -> TargetPlan | None:
        steps = [step.model_copy(update={"transaction": n}) for n, fix in enumerate(self.fixes) for step in fix.steps]
        if not steps:
            return None
        facts = relevant_facts(self.result) if self.goals else None
        return TargetPlan(
            name=self.result.target.name,
            together_with=self.together_with,
            goals=tuple(self.goals),
            steps=tuple(steps),
            facts=facts,
        )

    @property
    def unfixed(self) -> list[Finding]:
        """The findings that some workload will keep. Where a fix was refused, the first evidence says why."""
        goals = {goal.key for fix in (*self.fixes, *self.on_its_node) for goal in fix.goals}
        kept = {
            (each.code, each.subject, each.severity)
            for each in self.result.diagnosis.by_workload
            if Goal.of(each).key not in goals
        }
        return [
            each.model_copy(update={"fixable": False, "evidence": (*self._why_not(each), *each.evidence)})
            for each in self.result.findings
            if each.severity is not Severity.INFO and (each.code, each.subject, each.severity) in kept
        ]

    def _why_not(self, finding: Finding) -> list[str]:
        reason = self.refusals.get((finding.code, finding.subject))
        return [f"not planned: {reason}"] if reason else []
