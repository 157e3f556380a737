"""Turns departures from a baseline into findings. A version that could not be seen is no departure."""

import re
from collections.abc import Iterable, Iterator, Sequence

from fleetcuda.cuda.choice import INSTALLABLE, suits
from fleetcuda.cuda.releases import release
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import Facts, PythonEnv
from fleetcuda.history.baseline import Wanted, WantedPython
from fleetcuda.history.ranges import allows, specifier
from fleetcuda.history.state import NVCC_IN, torch_cuda
from fleetcuda.history.versions import NONE, Versions
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Remedy, Severity
from fleetcuda.rules.outside import BASELINE_DEPARTURE
from fleetcuda.rules.remedies import install_wheel
from fleetcuda.rules.remedies.selection import Choice
from fleetcuda.text import listing


def departures(result: TargetResult, wanted: Wanted) -> Iterator[Finding]:
    if not (facts := result.facts):
        return
    versions = Versions.of(result)
    for key, span, found in (("driver", wanted.driver, versions.driver), ("kernel", wanted.kernel, versions.kernel)):
        if span and found and not _meets(span, found):
            yield _departure(key, span, found, f"The {key}", [Remedy((f"install a {key} in that range, and reboot",))])
    for span in wanted.toolkits:
        if versions.toolkits is not None and not any(allows(span, version) for version in versions.toolkits):
            advice = ("install a toolkit in that range",)
            remedies = [Remedy(advice, choice.installation()) for choice in _choices(facts, span)] or [Remedy(advice)]
            yield _departure("toolkits", span, ", ".join(versions.toolkits) or NONE, "The installed toolkit", remedies)
    if wanted.nvcc and versions.nvcc is not None:
        odd = [version for version in versions.nvcc or [NONE] if not _meets(wanted.nvcc, version)]
        if odd:
            yield _other_nvcc(facts, result.toolchains, wanted.nvcc, ", ".join(odd))
    environments = {env.prefix: env for env in versions.python}
    for prefix, wanted_python in wanted.python.items():
        if prefix in environments:
            yield from _in_environment(facts, environments[prefix], wanted_python)
        elif versions.all_python:
            yield _departure("python", "*", NONE, f"The Python environment {prefix}", [Remedy(("create it",))], prefix)


def departs_through(finding: Finding, changed_keys: Iterable[str]) -> bool:
    """Tell whether a finding is a departure in a version that is among the changes."""
    if not (wanted := finding.wanted.get("key")):
        return False
    python = f"python {finding.wanted.get('python')}"
    pattern = {
        "toolkits": r"toolkit .*: nvcc",
        "nvcc": rf"{NVCC_IN}.*",
        "python": re.escape(python),
        "torch_cuda": re.escape(f"{python}: torch's CUDA"),
    }.get(wanted, re.escape(wanted.replace("packages.", f"{python}: ", 1)))
    return any(re.fullmatch(pattern, key) for key in changed_keys)


def _in_environment(facts: Facts, env: PythonEnv, wanted: WantedPython) -> Iterator[Finding]:
    cuda = torch_cuda(env) or NONE
    if wanted.torch_cuda and not _meets(wanted.torch_cuda, cuda):
        remedy = Remedy(("install a torch that is built for a CUDA in that range",))
        yield _departure("torch_cuda", wanted.torch_cuda, cuda, f"torch's CUDA in {env.prefix}", [remedy], env.prefix)
    for name, span in wanted.packages.items():
        if not _meets(span, found := env.packages.get(name, NONE)):
            remedy = install_wheel(facts, env, name + specifier(span))
            # Another torch is another environment, and NVIDIA's wheels must follow its pins.
            if name == "torch" or name.startswith(("nvidia-", "cuda-toolkit")):
                remedy = Remedy(remedy.advice)
            yield _departure(f"packages.{name}", span, found, f"{name} in {env.prefix}", [remedy], env.prefix)


def _choices(facts: Facts, span: str) -> list[Choice]:
    """List the installed toolkits in the range, and then the releases to install, each newest first."""
    installed = [
        Choice(cuda, toolkit)
        for toolkit in facts.toolkits or ()
        if not toolkit.python and (cuda := release(nvcc := toolkit.parts.get("nvcc"))) and allows(span, nvcc or "")
    ]
    to_install = [Choice(cuda) for cuda in INSTALLABLE if allows(span, str(cuda))]
    return sorted(installed, key=lambda each: each.release, reverse=True) + to_install[::-1]


def _other_nvcc(facts: Facts, toolchains: Sequence[Toolchain], span: str, found: str) -> Finding:
    """Name the workloads that depart. One whose torch or GPUs need another nvcc is never told to give it up."""
    definite = [each for each in toolchains if each.workload.definite]
    odd = [
        each
        for each in definite
        if any(not allows(span, str(build.toolkit.parts.get("nvcc"))) for build in each.builds)
    ]
    choices = _choices(facts, span)
    bound = [each for each in odd if choices and not any(suits(each, choice.release) for choice in choices)]
    free = [each for each in definite if each not in bound and (each in odd or not each.builds)]
    advice = ["set CUDA_HOME and PATH to a toolkit in that range"]
    if bound:
        names = listing(each.workload.name for each in bound)
        advice = [f"no toolkit in that range suits {names}: widen the baseline, or accept this"]
        advice += (
            [f"select one for {listing(each.workload.name for each in free)} alone"] if set(odd) - set(bound) else []
        )
    remedies = [
        Remedy(
            tuple(advice), choice.selection(*(place for each in free for place in choice.places_for(each, shared=True)))
        )
        for choice in choices
        if all(suits(each, choice.release) for each in definite)
    ]
    finding = _departure("nvcc", span, found, "The nvcc in use", remedies or [Remedy(tuple(advice))])
    return finding.model_copy(update={"workloads": tuple(each.workload.name for each in odd)})


def _meets(span: str, found: str) -> bool:
    return found != NONE and allows(span, found)


def _departure(
    key: str, span: str, found: str, what: str, remedies: list[Remedy], python: str | None = None
) -> Finding:
    wish = "one" if span == "*" else span.replace(",", ", ")
    message = f"{what} is {'missing' if found == NONE else found}, but the baseline wants {wish}."
    subject = f"{key} in {python}" if python else f"toolkits {span}" if key == "toolkits" else key
    finding = BASELINE_DEPARTURE.finding(Severity.WARNING, None, subject, message, remedies=remedies)
    wanted = {"key": key, "wanted": span, "found": found} | ({"python": python} if python else {})
    return finding.model_copy(update={"wanted": wanted})
