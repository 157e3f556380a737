"""Drift from a baseline, as ordinary findings. What could not be seen departs from nothing."""

from collections.abc import Iterator

from fleetcuda.facts import Facts, PythonEnv
from fleetcuda.history.baseline import Wanted, WantedPython
from fleetcuda.history.ranges import allows, specifier
from fleetcuda.history.state import torch_cuda
from fleetcuda.history.traits import NONE, Traits
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity, advice
from fleetcuda.rules.baseline import BASELINE_DEPARTURE


def departures(result: TargetResult, wanted: Wanted) -> Iterator[Finding]:
    if not (facts := result.facts):
        return
    traits = Traits.of(result)
    for key, span, found in (("driver", wanted.driver, traits.driver), ("kernel", wanted.kernel, traits.kernel)):
        if span and found and not _meets(span, found):
            yield _departure(key, span, found, f"The {key}", f"install a {key} in that range, and reboot")
    for span in wanted.toolkits:
        if traits.toolkits is not None and not any(allows(span, version) for version in traits.toolkits):
            found = ", ".join(traits.toolkits) or NONE
            yield _departure("toolkits", span, found, "The installed toolkit", "install a toolkit in that range")
    if wanted.nvcc and traits.nvcc is not None:
        odd = [version for version in traits.nvcc or [NONE] if not _meets(wanted.nvcc, version)]
        if odd:
            remedy = "set CUDA_HOME and PATH to a toolkit in that range"
            yield _departure("nvcc", wanted.nvcc, ", ".join(odd), "The nvcc in use", remedy)
    environments = {env.prefix: env for env in traits.python}
    for prefix, wanted_python in wanted.python.items():
        if prefix in environments:
            yield from _in_environment(facts, environments[prefix], wanted_python)
        elif traits.all_python:
            yield _departure("python", "*", NONE, f"The Python environment {prefix}", "create it", prefix)


def _in_environment(facts: Facts, env: PythonEnv, wanted: WantedPython) -> Iterator[Finding]:
    cuda = torch_cuda(env) or NONE
    if wanted.torch_cuda and not _meets(wanted.torch_cuda, cuda):
        remedy = "install a torch that is built for a CUDA in that range"
        yield _departure("torch_cuda", wanted.torch_cuda, cuda, f"torch's CUDA in {env.prefix}", remedy, env.prefix)
    for name, span in wanted.packages.items():
        if not _meets(span, found := env.packages.get(name, NONE)):
            command = advice.pip(facts, env, "install", name + specifier(span))
            yield _departure(f"packages.{name}", span, found, f"{name} in {env.prefix}", command, env.prefix)


def _meets(span: str, found: str) -> bool:
    return found != NONE and allows(span, found)


def _departure(key: str, span: str, found: str, what: str, remedy: str, python: str | None = None) -> Finding:
    wish = "one" if span == "*" else span.replace(",", ", ")
    message = f"{what} is {'missing' if found == NONE else found}, but the baseline wants {wish}."
    subject = f"{key} in {python}" if python else f"toolkits {span}" if key == "toolkits" else key
    finding = BASELINE_DEPARTURE.finding(Severity.WARNING, None, subject, message, remedy=[remedy])
    wanted = {"key": key, "wanted": span, "found": found} | ({"python": python} if python else {})
    # Another torch is another environment, and NVIDIA's wheels must follow its pins.
    package = key.removeprefix("packages.") if key.startswith("packages.") else "torch"
    fixable = key in ("toolkits", "nvcc") or not (package == "torch" or package.startswith(("nvidia-", "cuda-toolkit")))
    return finding.model_copy(update={"wanted": wanted, "fixable": fixable})
