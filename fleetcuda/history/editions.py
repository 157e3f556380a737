"""Which keys the first release did not collect, so that an upgrade of fleetcuda does not show as drift."""

import re
from collections.abc import Iterable

from fleetcuda.cuda.variables import JOB_VARIABLES
from fleetcuda.facts import Facts, PythonEnv, Service
from fleetcuda.history.state import NVCC_IN, owner_of
from fleetcuda.results import TargetResult

EDITION = 2

_FIRST_PACKAGES = re.compile(
    r"torch|flashinfer.*|flash-attn.*|sglang.*|sgl-kernel|vllm.*|(pytorch-)?triton|nvidia-.+|cuda-.+|deepspeed|apex"
)
_NO_PACKAGE = re.compile(r"cmake|ninja|torch's CUDA|\$.*")
# Each workload's variables say where to look for these.
_FOUND_THROUGH_WORKLOADS = ("program ", "toolkit ", "libraries ")


def newly_collected(result: TargetResult, keys: Iterable[str]) -> tuple[str, ...]:
    """Return those of a target's keys that the first edition may have lacked."""
    facts = result.facts or Facts()
    users = {each.user for each in facts.logins or () if each.discovered}
    environments = {each.prefix for each in facts.python or () if each.owner in users or _is_new_environment(each)}
    services = {each.name for each in facts.services or () if each.python in environments or _is_new_service(each)}
    owners = {
        *(f"login {user}" for user in users),
        *(f"python {prefix}" for prefix in environments),
        *(f"service {name}" for name in services),
        *(
            NVCC_IN + each.id
            for each in (toolchain.workload for toolchain in result.toolchains)
            if each.owner in users | services
            or (each.python and each.python.prefix in environments)
            or each.id.startswith("ssh:")
        ),
    }
    sees_further = bool(users or environments or services or facts.processes)
    return tuple(
        key
        for key in keys
        if owner_of(key) in owners or _is_new_part(key) or (sees_further and key.startswith(_FOUND_THROUGH_WORKLOADS))
    )


def was_misread(key: str, value: str | None) -> bool:
    """Tell whether the first edition got this value wrong. It took the whole CCCL of CUDA 13 for an incomplete one."""
    return key.endswith(": CCCL headers") and value == "incomplete"


def _is_new_environment(env: PythonEnv) -> bool:
    return not env.named and not any(map(_FIRST_PACKAGES.fullmatch, env.packages))


def _is_new_service(service: Service) -> bool:
    return bool(service.failure or service.binary or "/" in service.name or service.variables is None)


def _is_new_part(key: str) -> bool:
    owner, _, part = key.partition(": ")
    is_package = owner.startswith("python ") and part and not _NO_PACKAGE.fullmatch(part)
    return part.removeprefix("$") in JOB_VARIABLES or bool(is_package and not _FIRST_PACKAGES.fullmatch(part))
