"""A target as flat keys and values: all that drift compares, and nothing that moves by itself.

A key is `KIND [NAME]`, or `KIND NAME: PART` for a part of what the shorter key stands for.
Keys hold a workload's id. Reports show its name in that place.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import TypeVar

from fleetcuda.cuda.headers import FAMILIES
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import CannotTellError, Facts, PythonEnv, Toolkit, Variables
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding
from fleetcuda.rules.diagnosis import merged
from fleetcuda.rules.outside import BASELINE_DEPARTURE, BUILD_CHECK_FAILED
from fleetcuda.workloads import id_from_name

FINDING = "finding "
PROBE = "probe "
NVCC_IN = "nvcc in "
PRESENT = "present"
COMPOSE_SERVICE = "compose service"

# One comes from the inventory, and the other only with --deep.
_NOT_OF_THE_TARGET = (BASELINE_DEPARTURE.code, BUILD_CHECK_FAILED.code)

Value = TypeVar("Value")
Entries = Iterator[tuple[str, str | None]]

# Version managers and session tools put a folder named after the shell's process id on PATH.
_SESSION_FOLDER = re.compile(r"(?<![^:])(?:/run/|/tmp/|[^:]*multishells/)[^:]*")


def state_of(result: TargetResult) -> dict[str, str]:
    """Flatten a target's facts and findings into keys and values. Baselines and acceptances change none of them."""
    if not (facts := result.facts):
        return {}
    findings = (each for each in _whole_findings(result) if each.code not in _NOT_OF_THE_TARGET)
    entries = chain(
        _machine(facts),
        _environments(facts),
        _workloads(facts),
        _programs(facts),
        *(_toolkit(facts, toolkit) for toolkit in facts.toolkits or ()),
        _libraries(facts),
        (
            (f"{NVCC_IN}{toolchain.workload.id}", _picked(toolchain))
            for toolchain in result.toolchains
            if toolchain.workload.definite and toolchain.workload.is_lasting
        ),
        ((f"{PROBE}{name}", text) for name, text in facts.custom.items()),
        ((finding_key(each), f"{each.severity}: {each.message}") for each in findings),
    )
    return dict(sorted((key, value) for key, value in entries if value is not None))


def shown_keys(result: TargetResult) -> dict[str, str]:
    """Map each key that holds a workload's id to the same key with the workload's name."""
    return {NVCC_IN + each.workload.id: NVCC_IN + each.workload.name for each in result.toolchains}


def upgraded_key(key: str) -> str:
    """Upgrade a key of format version 1, which held a workload's name where its id now stands."""
    return NVCC_IN + id_from_name(key.removeprefix(NVCC_IN)) if key.startswith(NVCC_IN) else key


def upgraded(state: Mapping[str, Value]) -> dict[str, Value]:
    return {upgraded_key(key): value for key, value in state.items()}


def finding_key(finding: Finding) -> str:
    return f"{FINDING}{finding.code}: {finding.subject}"


def finding_code(key: str) -> str | None:
    return owner_of(key).removeprefix(FINDING) if key.startswith(FINDING) else None


def owner_of(key: str) -> str:
    return key.partition(": ")[0]


def torch_cuda(env: PythonEnv) -> str | None:
    return env.torch.cuda or "cpu" if env.torch else None


def _whole_findings(result: TargetResult) -> list[Finding]:
    """Return the standing and the accepted findings, joining again those that an acceptance has split by workload."""
    findings = [*result.findings, *result.accepted]
    split = {key for key, number in Counter(map(finding_key, findings)).items() if number > 1}
    joined = merged(each for each in result.diagnosis.by_workload if finding_key(each) in split) if split else ()
    return list({finding_key(each): each for each in (*findings, *joined)}.values())


def _machine(facts: Facts) -> Entries:
    if system := facts.system:
        yield from {"os": system.os, "kernel": system.kernel, "glibc": system.glibc}.items()
    if facts.as_guest:
        container = facts.as_guest.container
        yield from {"image": f"{container.image} ({container.image_id})", COMPOSE_SERVICE: container.compose}.items()
    models = Counter(gpu.name for gpu in facts.gpus or ())
    yield "gpus", ", ".join(f"{number}x {name}" for name, number in sorted(models.items())) or None
    yield "driver", facts.driver or ("not loaded" if facts.gpus else None)
    for name, version in (facts.packages or {}).items():
        yield f"package {name}", version


def _environments(facts: Facts) -> Entries:
    for env in facts.python or ():
        key = f"python {env.prefix}"
        yield key, f"{env.kind}, Python {env.version}" if env.version else env.kind
        yield from ((f"{key}: {name}", version) for name, version in env.packages.items())
        yield f"{key}: torch's CUDA", torch_cuda(env)
        yield from _variables(key, env.activation)


def _workloads(facts: Facts) -> Entries:
    for login in facts.logins or ():
        key = "main process" if login.is_main_process else f"login {login.user}"
        yield key, login.shell or PRESENT
        yield from _variables(key, login.variables)
    for service in facts.services or ():
        yield f"service {service.name}", f"{service.program or 'runs'} as {service.user}"
        yield from _variables(f"service {service.name}", service.variables)


def _variables(owner: str, variables: Variables | None) -> Entries:
    for name, variable in (variables or {}).items():
        steady = _SESSION_FOLDER.sub(lambda folder: re.sub(r"\d{3,}", "*", folder[0]), variable.value)
        yield f"{owner}: ${name}", steady or None


def _programs(facts: Facts) -> Entries:
    paths = facts.paths or {}
    for link, target in (facts.links or {}).items():
        found = paths.get(link)
        yield f"link {link}", f"{target} (gone)" if not found or found.kind == "dangling" else found.real
    for path, found in paths.items():
        merged_usr_twin = f"/usr{path}" in paths and paths[f"/usr{path}"].real == found.real
        if found.kind == "program" and path not in (facts.nvccs or ()) and not merged_usr_twin:
            yield f"program {path}", found.version or PRESENT


def _toolkit(facts: Facts, toolkit: Toolkit) -> Entries:
    key = f"toolkit {toolkit.root}"
    yield key, toolkit.kind
    yield from ((f"{key}: {part}", version or PRESENT) for part, version in toolkit.parts.items())
    with suppress(CannotTellError):
        files = set(facts.folder(toolkit.include).files)
        for family in FAMILIES:
            if not files.isdisjoint(family.headers):
                yield f"{key}: {family.name} headers", PRESENT if family.is_whole_in(files) else "incomplete"
        yield f"{key}: lib64", PRESENT if facts.real_folder(f"{toolkit.root}/lib64") else None


def _libraries(facts: Facts) -> Entries:
    """Yield CUDA's libraries. A link's value is the file that it leads to, so that an upgrade is one change."""
    for path, folder in (facts.folders or {}).items():
        leads_to = {name: posixpath.basename(target) for name, target in folder.links.items()}
        names = [name for name in (*folder.files, *folder.dangling) if re.match(r"lib.*\.(so|a)\b", name)]
        yield f"libraries {path}", PRESENT if names else None
        for name in names:
            if name in leads_to:
                yield f"libraries {path}: {name}", leads_to[name] + ("" if name in folder.files else " (gone)")
            elif name not in leads_to.values():
                yield f"libraries {path}: {name}", PRESENT


def _picked(toolchain: Toolchain) -> str | None:
    """Describe the nvcc of a workload: one version where the tools agree, and otherwise which tool picks which."""
    tools: dict[str, list[str]] = {}
    for tool, pick in toolchain.picks.items():
        if toolchain.uses(tool):
            tools.setdefault(pick.nvcc.version or "unusable" if pick.nvcc else "none", []).append(tool)
    if len(tools) > 1:
        return ", ".join(f"{version} ({', '.join(names)})" for version, names in tools.items())
    return next(iter(tools), None)
