"""`survey --deep`: real builds, for the faults that no rule knows."""

from dataclasses import replace

from fleetcuda.remedy.proof import explaining_fault
from fleetcuda.remedy.site import LostError, Site
from fleetcuda.remedy.trials import try_build, worth_building
from fleetcuda.remote import Node
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.rules.builds import BUILD_CHECK_FAILED
from fleetcuda.rules.diagnosis import merged
from fleetcuda.survey import FollowUp


def deep_checks(run_kernel: bool) -> FollowUp:
    return build_everywhere


async def build_everywhere(node: Node, result: TargetResult) -> TargetResult:
    findings: list[Finding] = []
    unchecked, built = [], {}
    for scene in worth_building([scene for scene in result.scenes if scene.builds and scene.workload.definite]):
        name = scene.workload.name
        try:
            trial = await try_build(Site(node, result.target), scene, cmake=False)
        except LostError as error:
            return replace(result, reason="; ".join(filter(None, [result.reason, f"builds: {error}"])))
        built[name] = trial.passed
        if trial.passed is None:
            unchecked.append(f"no build was tried in {name}: {trial.output}")
        elif not trial.passed and not explaining_fault(scene, trial):
            message = "A real compile and link fails, for a reason that no rule explains."
            root = scene.builds[0].toolkit.root
            findings.append(
                BUILD_CHECK_FAILED.finding(Severity.ERROR, scene.workload, root, message, evidence=trial.words)
            )
    facts = result.facts.model_copy(update={"builds": built}) if result.facts else None
    all_findings = merged([*result.findings, *findings])
    return replace(result, facts=facts, findings=all_findings, unchecked=(*result.unchecked, *unchecked))
