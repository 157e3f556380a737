"""A fix is believed only when fresh facts show its findings gone, nothing else is worse, and real builds pass."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from fleetcuda.cuda.builds import Scene
from fleetcuda.history.state import state_of
from fleetcuda.remedy.plan import Goal
from fleetcuda.remedy.site import Site, StepError
from fleetcuda.remedy.trials import Trial, try_build, worth_building
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity, diagnose_scene, likely_causes

_CMAKE_FAULTS = {"nvcc-not-found", "cuda-home-invalid", "nvcc-conflict", "nvcc-unusable", "cuda-link-broken"}
# What a finding cannot be called gone without.
_TOOLCHAIN_SECTIONS = ("logins", "services", "python", "programs", "toolkits", "folders")


class Before(BaseModel):
    """A target before the first step, kept in the journal for whoever finishes the run."""

    findings: list[Goal] = []
    gaps: list[str] = []
    built: list[str] = []
    state: dict[str, str] = {}


def findings_by_workload(result: TargetResult) -> list[Finding]:
    """Unmerged: one for each workload that has it, and those that belong to none."""
    in_scenes = [finding for scene in result.scenes for finding in diagnose_scene(scene).findings]
    return in_scenes + [finding for finding in result.findings if not finding.workloads]


async def look_before(site: Site, result: TargetResult, goals: Sequence[Goal]) -> Before:
    """Builds in the workloads that should already work, to tell later what the fix has broken."""
    findings = [Goal.of(finding) for finding in findings_by_workload(result)]
    faulty = {each.workload for each in findings if each.severity is Severity.ERROR} | {each.workload for each in goals}
    sound = worth_building([each for each in _definite(result) if each.builds and each.workload.name not in faulty])
    built = [scene.workload.name for scene in sound if (await try_build(site, scene, cmake=False)).passed]
    return Before(findings=findings, gaps=sorted(_gaps(result)), built=built, state=state_of(result))


async def prove(site: Site, result: TargetResult, goals: Sequence[Goal], before: Before) -> list[str]:
    """What was built, in words. Raises StepError, with the compiler's words wherever there is a compiler to ask."""
    try:
        check_facts(result, goals, before)
    except StepError as verdict:
        try:
            await _check_builds(site, result, goals, before)
        except StepError as build:
            raise StepError(str(verdict), f"{verdict.output}\n{build.output}") from None
        raise
    return await _check_builds(site, result, goals, before)


def check_facts(result: TargetResult, goals: Sequence[Goal], before: Before) -> None:
    """Raises StepError."""
    if new_gaps := _gaps(result) - set(before.gaps):
        raise StepError(f"the target could not be examined afterwards: {min(new_gaps)}")
    if goals and any(getattr(result.facts, name, None) is None for name in ("paths", "toolkits", "folders")):
        raise StepError(f"cannot tell whether the findings are gone: {result.reason}")
    scenes = {scene.workload.name: scene for scene in result.scenes}
    for goal in goals:
        scene = scenes.get(goal.workload or "")
        if goal.workload and (scene is None or diagnose_scene(scene).unchecked):
            raise StepError(f"cannot tell whether {goal.code} is gone from {goal.workload}")

    worked_on = {goal.workload for goal in goals}
    known = {(each.workload, each.code, each.subject) for each in before.findings}
    errors = {(each.workload, each.code, each.subject) for each in before.findings if each.severity is Severity.ERROR}
    hid_faults = {workload for workload, _, _ in errors} & worked_on
    for finding in findings_by_workload(result):
        now = Goal.of(finding)
        key = (now.workload, now.code, now.subject)
        for goal in goals:
            same = (goal.workload, goal.code) == key[:2] and (goal.subject == now.subject or key not in known)
            if same and now.severity.rank >= goal.severity.rank:
                raise StepError(f"{finding.code} is still there: {finding.message}", "\n".join(finding.evidence))
        # In a workload that was broken, a further fault is one that the first had hidden.
        if now.severity is Severity.ERROR and key not in errors and now.workload not in hid_faults:
            raise StepError(
                f"it breaks {now.workload} ({finding.code}): {finding.message}", "\n".join(finding.evidence)
            )


async def _check_builds(site: Site, result: TargetResult, goals: Sequence[Goal], before: Before) -> list[str]:
    wanted = {goal.workload for goal in goals} | set(before.built)
    cmake = any(goal.code in _CMAKE_FAULTS for goal in goals)
    scenes = worth_building([scene for scene in result.scenes if scene.workload.name in wanted])
    return [await _check_build(site, scene, goals, cmake) for scene in scenes]


async def check_all_builds(site: Site, result: TargetResult) -> None:
    """For the `build_check` action. Raises StepError."""
    scenes = worth_building([scene for scene in _definite(result) if scene.builds])
    if not scenes:
        raise StepError("no workload has an nvcc to build with")
    for scene in scenes:
        await _check_build(site, scene, (), cmake=False)


def explaining_fault(scene: Scene, trial: Trial, apart_from: Iterable[str] = ()) -> str | None:
    """The code of a finding in this workload that accounts for a failed build."""
    faults = {each.code for each in diagnose_scene(scene).findings if each.severity is Severity.ERROR} - {*apart_from}
    causes = [rule.code for rule, _ in likely_causes(trial.output)] if scene.builds else sorted(faults)
    return next((code for code in causes if code in faults), None)


async def _check_build(site: Site, scene: Scene, goals: Sequence[Goal], cmake: bool) -> str:
    name = scene.workload.name
    trial = await try_build(site, scene, cmake=cmake)
    if trial.passed:
        return f"builds in {name}"
    if trial.passed is None:
        raise StepError(f"no build could be tried in {name}: {trial.output}")
    if fault := explaining_fault(scene, trial, (goal.code for goal in goals if goal.workload == name)):
        return f"the build in {name} now stops at {fault}"
    raise StepError(f"the build fails in {name}", "\n".join(trial.words))


def _definite(result: TargetResult) -> list[Scene]:
    return [scene for scene in result.scenes if scene.workload.definite]


def _gaps(result: TargetResult) -> set[str]:
    gaps = result.facts.gaps if result.facts else ()
    return {f"{gap.section}: {gap.reason}" for gap in gaps if gap.section in _TOOLCHAIN_SECTIONS}
