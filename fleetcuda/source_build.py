"""How to build from source on a target: which toolkit, under which exports, and what is still in the way. Pure."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from fleetcuda.cuda.choice import available_toolkits, best_toolkit, suits, wanted_release
from fleetcuda.cuda.drivers import driver_runs
from fleetcuda.cuda.exports import Exports, exports_for
from fleetcuda.cuda.needs import header_shortfalls
from fleetcuda.cuda.releases import release
from fleetcuda.cuda.toolchains import Toolchain, make_toolchain
from fleetcuda.errors import InputError
from fleetcuda.facts import CannotTellError, Facts, PythonEnv, Toolkit
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity, diagnose_toolchain
from fleetcuda.rules.remedies.repairs import complete_headers
from fleetcuda.rules.remedies.selection import Choice, select_toolkit
from fleetcuda.text import listing, printable


@dataclass(frozen=True)
class SourceBuild:
    """Without a toolkit that fits there are no exports, and `install` says what to do."""

    toolchain: Toolchain
    toolkit: Toolkit | None = None
    exports: Exports | None = None
    obstacles: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    can_run: bool = True

    @property
    def environment(self) -> PythonEnv:
        """Raises CannotTellError if it is for none."""
        if env := self.toolchain.workload.python:
            return env
        raise CannotTellError("it has no Python environment with torch")

    @property
    def will_work(self) -> bool:
        return bool(self.exports and not self.obstacles)


def environment_at(path: str) -> str:
    """The environment's folder, also where its interpreter is given. Raises InputError."""
    if not path.startswith("/") or not path.isprintable():
        raise InputError(printable(f'--python: "{path}" is not an absolute path on the target'))
    return re.sub(r"(/bin/python[0-9.]*)?/*$", "", path, count=1) or "/"


def plan_source_build(result: TargetResult, python: str | None = None) -> SourceBuild:
    """`python` must be the one environment that the survey was told of. Raises InputError or CannotTellError."""
    facts = result.facts
    if facts is None or None in (facts.logins, facts.python, facts.toolkits, facts.folders) or not facts.logins:
        raise CannotTellError(result.reason or ("it cannot be entered" if facts else "it is stopped"))
    toolchain = _without_jit(_login_toolchain(result, facts, python))
    candidates = [_with_toolkit(toolchain, toolkit) for toolkit in _fitting_toolkits(toolchain)]
    if not candidates:
        return SourceBuild(toolchain, install=_what_to_install(toolchain))
    return min(candidates, key=lambda each: (len(each.obstacles), not each.can_run, len(each.notes)))


def _login_toolchain(result: TargetResult, facts: Facts, python: str | None) -> Toolchain:
    """Of the environments with torch: the one that is named, or that a login activates, or the only one."""
    logins = [toolchain for toolchain in result.toolchains if toolchain.workload.can_host_a_build]
    envs = list(facts.python or ())
    named, with_torch = [env for env in envs if env.named], [env for env in envs if env.torch]
    if python and not named:
        if result.reason:
            raise CannotTellError(result.reason)
        known = f" It has {listing(env.prefix for env in envs)}." if envs else ""
        raise InputError(printable(f"{python} is not a Python environment on {result.target.name}.{known}"))
    active = [env for env in with_torch if any(login.python == env.prefix for login in facts.logins or ())]
    choices = named if python else [env for env in named if env.torch] or active or with_torch or named
    if len(choices) > 1:
        prefixes = listing(env.prefix for env in choices)
        raise InputError(printable(f"{result.target.name} has {prefixes}: choose one with --python"))
    if not choices:
        return next((toolchain for toolchain in logins if not toolchain.workload.python), logins[0])
    if toolchain := next((toolchain for toolchain in logins if toolchain.workload.python == choices[0]), None):
        return toolchain
    # Its owner's login was not examined, so the SSH user's stands in.
    return make_toolchain(facts, replace(logins[0].workload, python=choices[0]), logins[0].capabilities)


def _without_jit(toolchain: Toolchain) -> Toolchain:
    """What FlashInfer would compile at run time is no part of a source build."""
    definite = replace(toolchain, workload=replace(toolchain.workload, definite=True))
    return definite.with_variables({"FLASHINFER_DISABLE_JIT": "1"})


def _fitting_toolkits(toolchain: Toolchain) -> list[Toolkit]:
    """The best first."""
    if not (best := best_toolkit(toolchain)):
        return []
    releases = [(release(each.parts["nvcc"]), each) for each in available_toolkits(toolchain) if each is not best]
    others = [(cuda, each.root, each) for cuda, each in releases if cuda and suits(toolchain, cuda)]
    return [best, *(each for *_, each in sorted(others, key=lambda row: row[:2], reverse=True))]


def _with_toolkit(toolchain: Toolchain, toolkit: Toolkit) -> SourceBuild:
    """The rules judge the workload as it would be under the exports."""
    exports = exports_for(toolchain, toolkit)
    if odd := [value for value in (*exports.variables.values(), *exports.path) if not value.isprintable()]:
        raise CannotTellError(f"{odd[0]} has control characters in it")
    after = exports.applied_to(toolchain)
    diagnosis = diagnose_toolchain(after)
    obstacles = tuple(each for each in diagnosis.by_workload if each.severity is Severity.ERROR)
    notes = [*_notes(toolchain), *diagnosis.unchecked, *([] if obstacles else _absent_headers(after))]
    cuda = release(toolkit.parts["nvcc"])
    if not (can_run := cuda is None or driver_runs(toolchain, cuda)):
        notes.append(f"driver {toolchain.facts.driver} is too old to run what CUDA {cuda} builds")
    return SourceBuild(toolchain, toolkit, exports, obstacles, tuple(dict.fromkeys(notes)), can_run=can_run)


def _notes(toolchain: Toolchain) -> list[str]:
    notes = []
    if not toolchain.capabilities and not toolchain.workload.get("TORCH_CUDA_ARCH_LIST"):
        notes.append("there is no GPU to ask: set TORCH_CUDA_ARCH_LIST, or gpu_arch in the inventory")
    if not toolchain.workload.python:
        notes.append("no Python environment with torch was found: name one with --python")
    return notes


def _absent_headers(toolchain: Toolchain) -> list[str]:
    """torch itself does without these, but a package may not: flash-attn includes cuRAND's."""
    with suppress(CannotTellError):
        for build in toolchain.builds[:1]:
            if families := [each.family for each in header_shortfalls(build) if each.missing]:
                steps = next(complete_headers(build, families)).advice
                names = listing(family.name for family in families)
                return [f"some builds need the {names} headers, which it lacks: {steps[0].removeprefix('$ ')}"]
    return []


def _what_to_install(toolchain: Toolchain) -> tuple[str, ...]:
    if not (wanted := wanted_release(toolchain)):
        return select_toolkit(toolchain).advice
    *_, command = Choice(wanted).advise_installing(toolchain.facts)
    return (f"install CUDA {wanted} beside any others (no driver comes with it):", command)
