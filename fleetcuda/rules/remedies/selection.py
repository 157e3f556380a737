"""Remedies that choose a workload's toolkit, and install it if need be."""

from dataclasses import dataclass, replace
from shlex import join

from fleetcuda.cuda.choice import best_toolkit, home_of, releases_to_install, suits, wanted_release
from fleetcuda.cuda.picks import DEFAULT_HOME, OVERRIDES
from fleetcuda.cuda.releases import Release, is_known_architecture, release
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import Facts, Toolkit
from fleetcuda.package_managers import system_manager
from fleetcuda.rules.finding import Call, Remedy
from fleetcuda.workloads import Place

SELECT = "Select one toolkit with CUDA_HOME, CUDACXX and PATH together."
_IF_NOT_OFFERED = {
    "apt": "It needs NVIDIA's repository (cuda-keyring, then apt-get update). If that lacks it, take the nearest:",
    "dnf": "It needs NVIDIA's repository. If that lacks it, take the nearest:",
}


@dataclass(frozen=True)
class Choice:
    """An installed toolkit, or a release to install."""

    release: Release
    toolkit: Toolkit | None = None

    @property
    def home(self) -> str:
        return home_of(self.toolkit) if self.toolkit else f"{DEFAULT_HOME}-{self.release}"

    def installation(self) -> tuple[Call, ...]:
        return () if self.toolkit else (Call("install-toolkit", {"release": str(self.release)}),)

    def selection(self, *places: Place) -> tuple[Call, ...]:
        params = {"toolkit": self.home, "release": str(self.release)}
        return (
            *self.installation(),
            *(Call("select-toolkit", params | place.params) for place in dict.fromkeys(places)),
        )

    def places_for(self, toolchain: Toolchain, *, shared: bool) -> list[Place]:
        """Return where to select it, so that it wins over whatever selects another now."""
        workload, picker = toolchain.workload, toolchain.picker
        named = {"CUDA_HOME": f"{workload.get('CUDA_HOME')}/bin/nvcc", "CUDACXX": workload.get("CUDACXX")}
        nvccs = {name: path for name, path in named.items() if workload.get(name)} | {"PATH": picker.which("nvcc")}
        paths = toolchain.facts.paths or {}
        real = {path: paths[path].real for path in (*nvccs.values(), f"{self.home}/bin/nvcc") if path in paths}
        wanted = real.get(f"{self.home}/bin/nvcc", "")
        wrong = [name for name, path in nvccs.items() if path and real.get(path) != wanted]
        place = workload.toolkit_place(shared=shared, wrong=wrong)
        return [place, *workload.places_that_follow(place)]

    def advise_installing(self, facts: Facts) -> tuple[str, ...]:
        command = system_manager(facts).command([f"cuda-toolkit-{self.release.major}-{self.release.minor}"])
        return (
            f"install CUDA {self.release} beside the others (no driver comes with it), then select it.",
            _IF_NOT_OFFERED.get(facts.package_manager or "", _IF_NOT_OFFERED["apt"]),
            command,
        )


def select_toolkit(toolchain: Toolchain, *, alone: bool = False) -> Remedy:
    """Select the toolkit for all logins where one suits them all, and otherwise for this workload alone."""
    workload, shared = toolchain.workload, None if alone else _choice_for_all_logins(toolchain)
    choice = shared or _choose(toolchain)
    if choice is None:
        if unknown := [each for each in toolchain.capabilities if not is_known_architecture(each)]:
            return Remedy(
                (f"install a toolkit that knows compute capability {unknown[0]}; fleetcuda's tables name none",)
            )
        return Remedy(("no one toolkit suits both this torch and these GPUs: install a torch built for them",))

    home, places = choice.home, choice.places_for(toolchain, shared=bool(shared))
    overrides = [name for name in OVERRIDES.values() if workload.get(name) not in ("", f"{home}/bin/nvcc")]
    advice = (
        (*workload.advise_setting({"CUDA_HOME": home, "CUDACXX": f"{home}/bin/nvcc"}, f"{home}/bin"),)
        if choice.toolkit
        else choice.advise_installing(toolchain.facts)
    ) + tuple(f"$ unset {name}" for name in overrides)
    if overrides or (places[0].is_shared and not shared):
        return Remedy(advice)
    switches = any(build.toolkit is not choice.toolkit for build in toolchain.builds)
    remedy = Remedy(advice, choice.selection(*places), switches_toolkit=switches)
    readers = [each for each in toolchain.peers if shared and each.workload.reads_shared_toolkit]
    others = [
        Choice(cuda)
        for cuda in ([] if choice.toolkit else releases_to_install(toolchain))
        if cuda != choice.release and all(suits(each, cuda) for each in readers)
    ]
    return replace(remedy, otherwise=tuple(replace(remedy, calls=each.selection(*places)) for each in others))


def mend_link(toolchain: Toolchain, link: str) -> Remedy:
    """Point /usr/local/cuda, or a link like cuda-12, at a toolkit. Every workload that can agree gets the same one."""
    choices = filter(None, map(_choose, [*toolchain.peers, toolchain]))
    choice = next((each for each in choices if suits(toolchain, each.release)), None)
    major = link.removeprefix(DEFAULT_HOME).lstrip("-")
    if (
        not choice
        or major not in ("", str(choice.release.major))
        or (choice.toolkit and choice.toolkit.kind != "nvidia")
    ):
        return Remedy(select_toolkit(toolchain).advice)
    installing = () if choice.toolkit else choice.advise_installing(toolchain.facts)
    call = Call("set-default-toolkit", {"toolkit": choice.home, "link": link})
    advice = (*installing, f"$ {join(['ln', '-sfn', choice.home, link])}")
    return Remedy(advice, (*choice.installation(), call), switches_toolkit=True)


def _choose(toolchain: Toolchain) -> Choice | None:
    if (toolkit := best_toolkit(toolchain)) and (cuda := release(toolkit.parts["nvcc"])):
        return Choice(cuda, toolkit)
    return Choice(wanted) if (wanted := wanted_release(toolchain)) else None


def _choice_for_all_logins(toolchain: Toolchain) -> Choice | None:
    """Choose a toolkit that suits every login. All of one user's workloads get the same answer."""
    readers = [each for each in toolchain.peers if each.workload.reads_shared_toolkit]
    for own in readers if toolchain.workload.reads_shared_toolkit else ():
        choice = _choose(own) if own.workload.user == toolchain.workload.user else None
        if choice and _may_be_shared(own.facts, choice) and all(suits(each, choice.release) for each in readers):
            return choice
    return None


def _may_be_shared(facts: Facts, choice: Choice) -> bool:
    """A toolkit inside an environment goes on everyone's PATH only if it is root's, and logins have it already."""
    env = facts.environment(choice.toolkit.python) if choice.toolkit else None
    in_use = any(choice.home in each.value for login in facts.logins or () for each in login.variables.values())
    return env is None or (env.owner == "root" and env.kind != "conda" and in_use)
