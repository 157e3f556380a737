"""Proposes which toolkit each workload should pick. It comes first: everything else is planned against that one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fleetcuda.cuda.builds import Scene
from fleetcuda.cuda.choice import best_toolkit, home_of, suits, wanted_release
from fleetcuda.cuda.picks import DEFAULT_HOME
from fleetcuda.cuda.releases import Release, release
from fleetcuda.facts import Toolkit
from fleetcuda.remedy.actions.environment import prepended
from fleetcuda.remedy.plan import Goal
from fleetcuda.remedy.playbook import built_in_playbooks
from fleetcuda.remedy.proposals.base import Proposal, Scope, Use, goals_of, where_to_set
from fleetcuda.rules import Finding, diagnose_scene


@dataclass(frozen=True)
class Choice:
    """An installed toolkit, or a release to install."""

    release: Release
    toolkit: Toolkit | None = None

    @property
    def home(self) -> str:
        return home_of(self.toolkit) if self.toolkit else f"{DEFAULT_HOME}-{self.release}"

    def installation(self) -> list[Use]:
        return [] if self.toolkit else [Use("install-toolkit", {"release": str(self.release)})]

    def selection(self, where: Mapping[str, object]) -> list[Use]:
        params = {"toolkit": self.home, "release": str(self.release), **where}
        return [*self.installation(), Use("select-toolkit", params)]


@dataclass
class _Place:
    """One file to write, for all the workloads that read it."""

    choice: Choice
    where: Mapping[str, object]
    users: set[str] = field(default_factory=set)
    goals: list[Goal] = field(default_factory=list)

    def proposal(self) -> Proposal:
        return Proposal([self.choice.selection({**self.where, "users": sorted(self.users)})], self.goals)


def propose_selection(scenes: Sequence[Scene], scope: Scope) -> tuple[list[Proposal], list[Scene]]:
    """The proposals, and the scenes as they would then be. Those on a toolkit yet to be installed are left out."""
    proposals, scenes = _mend_links(scenes, scope)
    broken = {scene.workload.name: faults for scene in scenes if (faults := _selection_faults(scene, scope))}
    logins = [scene for scene in scenes if scene.workload.kind == "login"]
    broken_logins = [scene for scene in logins if scene.workload.name in broken]
    shared = _agreed_by_all(broken_logins, logins)

    after = []
    places: dict[tuple[str, str], _Place] = {}
    for scene in scenes:
        faults = broken.get(scene.workload.name, [])
        whole_target = bool(shared) and scene.workload.kind == "login" and not _selects_for_itself(scene)
        choice = shared if whole_target else _own_choice(scene, logins, broken) if faults else None
        if choice is None:
            after.append(scene)
            continue
        if choice.toolkit:
            after.append(_selecting(scene, choice.home))
            remaining = {(each.code, each.subject, each.severity) for each in diagnose_scene(after[-1]).findings}
            faults = [each for each in faults if (each.code, each.subject, each.severity) not in remaining]
        if faults:
            where = where_to_set(scene, whole_target=whole_target)
            place = places.setdefault((where["scope"], where.get("owner", "")), _Place(choice, where))
            place.users.update(where.get("users", ()))
            place.goals += goals_of(faults)
    return [*proposals, *(place.proposal() for place in places.values())], after


def choose(scene: Scene) -> Choice | None:
    if (toolkit := best_toolkit(scene)) and (cuda := release(toolkit.parts["nvcc"])):
        return Choice(cuda, toolkit)
    return Choice(wanted) if (wanted := wanted_release(scene)) else None


def _selection_faults(scene: Scene, scope: Scope) -> list[Finding]:
    """A link fault whose subject is no toolkit comes from taking the wrong folder for one."""
    codes = built_in_playbooks()["select-toolkit"].content.findings
    return [
        each
        for each in scope.fixable_in(scene)
        if each.code in codes or (each.code == "link-libraries-missing" and not scene.facts.toolkit(each.subject))
    ]


def _selects_for_itself(scene: Scene) -> bool:
    env = scene.workload.python
    return bool(env and {"CUDA_HOME", "CUDACXX"} & {*(env.activation or ())})


def _agreed_by_all(broken: Sequence[Scene], logins: Sequence[Scene]) -> Choice | None:
    """One toolkit for every login, where all Python environments can use it."""
    followers = [scene for scene in logins if not _selects_for_itself(scene)]
    for scene in broken:
        choice = choose(scene) if not _selects_for_itself(scene) else None
        if choice and _is_shared(scene, choice) and all(suits(each, choice.release) for each in followers):
            return choice
    return None


def _is_shared(scene: Scene, choice: Choice) -> bool:
    """A toolkit inside an environment goes on everyone's PATH only if logins have it already, and it is root's."""
    env = scene.facts.environment(choice.toolkit.python) if choice.toolkit else None
    logins = scene.facts.logins or ()
    in_use = any(choice.home in each.value for login in logins for each in login.variables.values())
    return env is None or (env.owner == "root" and env.kind != "conda" and in_use)


def _own_choice(scene: Scene, logins: Sequence[Scene], broken: dict[str, list[Finding]]) -> Choice | None:
    """A bare login can only be reached through the whole target, so its choice must not harm a sound workload."""
    choice = choose(scene)
    if choice and scene.workload.kind == "login" and scene.workload.python is None:
        sound = [each for each in logins if each.workload.name not in broken and not _selects_for_itself(each)]
        if not _is_shared(scene, choice) or not all(suits(each, choice.release) for each in sound):
            return None
    return choice


def _mend_links(scenes: Sequence[Scene], scope: Scope) -> tuple[list[Proposal], list[Scene]]:
    faults: dict[str, list[tuple[Scene, Finding]]] = {}
    for scene in scenes:
        for finding in scope.fixable_in(scene):
            if finding.code == "cuda-link-broken":
                faults.setdefault(finding.subject, []).append((scene, finding))
    proposals, after = [], list(scenes)
    for link, victims in faults.items():
        choice = choose(victims[0][0])
        major = link.removeprefix(DEFAULT_HOME).lstrip("-")
        if (
            choice
            and major in ("", str(choice.release.major))
            and (not choice.toolkit or choice.toolkit.kind == "nvidia")
        ):
            use = Use("set-default-toolkit", {"toolkit": choice.home, "link": link})
            proposals.append(Proposal([[*choice.installation(), use]], goals_of(finding for _, finding in victims)))
            affected = {scene.workload.name for scene, _ in victims}
            after = [
                _through_link(scene, link, choice.home) if scene.workload.name in affected else scene
                for scene in after
                if choice.toolkit or scene.workload.name not in affected
            ]
    return proposals, after


def _through_link(scene: Scene, link: str, home: str) -> Scene:
    variables = {
        name: ":".join(
            home + entry.removeprefix(link) if f"{entry}/".startswith(f"{link}/") else entry
            for entry in each.value.split(":")
        )
        for name, each in scene.workload.variables.items()
    }
    if any(pick.home == link and pick.variable is None for pick in scene.picks.values()):
        variables["CUDA_HOME"] = home
    return scene.with_variables(variables)


def _selecting(scene: Scene, home: str) -> Scene:
    path = prepended("PATH", f"{home}/bin", scene.workload.get("PATH"))
    return scene.with_variables({"CUDA_HOME": home, "CUDACXX": f"{home}/bin/nvcc", "PATH": path})
