"""What a workload's torch and Triton can run, from the files in its Python environment."""

import re
from collections.abc import Iterable

from fleetcuda.cuda.releases import Release, release, table
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import CannotTellError, Facts, Torch
from fleetcuda.facts.wheels import Contents
from fleetcuda.workloads import Workload

_OFFICIAL_BUILDS = table("torch_wheels")["builds"]


def contents_of(toolchain: Toolchain) -> Contents:
    """Empty for a workload with no Python environment. Raises CannotTellError."""
    if not (env := toolchain.workload.python):
        return Contents()
    if toolchain.facts.wheels is None:
        raise CannotTellError("the files in Python environments could not be examined")
    return toolchain.facts.wheels.environments.get(env.prefix, Contents())


def gpu_capabilities(facts: Facts) -> list[Release]:
    """Of the GPUs that are really there."""
    return sorted({found for gpu in facts.gpus or () if (found := release(gpu.compute_capability))})


def torch_code(toolchain: Toolchain, torch: Torch) -> tuple[str, ...]:
    """Its own list, or else the table's for an official wheel. Raises CannotTellError."""
    if own := contents_of(toolchain).torch_code:
        return own
    version, cuda = release(torch.version), release(torch.cuda)
    is_official = re.fullmatch(r"[\d.]+(\+cu\d+)?", torch.version)
    if is_official and version and cuda and (code := official_code(toolchain.facts, version, cuda)):
        return code
    raise CannotTellError(f"which GPUs torch {torch.version} was built for is not known")


def official_code(facts: Facts, torch: Release, cuda: Release) -> tuple[str, ...]:
    """Return the GPU code in PyTorch's own wheel for this machine, or none if the table does not have it."""
    machine = facts.system.machine if facts.system else None
    for build in _OFFICIAL_BUILDS if machine in ("x86_64", "aarch64") else ():
        first, last = (release(each) or torch for each in build["torch"])
        if str(cuda) in build["cuda"] and first <= torch <= last:
            return tuple(f"sm_{code}" for code in build.get(machine, ()))
    return ()


def runs_on(code: Iterable[str], gpu: Release) -> bool:
    """Machine code runs on later minors of its major, and PTX on everything later. An `a` form runs on one alone."""
    for word in code:
        if match := re.fullmatch(r"(sm|compute)_([0-9]{1,2})([0-9])([af]?)", word):
            built = Release(int(match[2]), int(match[3]))
            anywhere_later = match[1] == "compute" and not match[4]
            if built == gpu or (built < gpu and match[4] != "a" and (anywhere_later or built.major == gpu.major)):
                return True
    return False


def has_triton(workload: Workload) -> bool:
    return bool(workload.package("triton") or workload.package("pytorch-triton"))


def triton_user(workload: Workload) -> str | None:
    """What is sure to run Triton kernels. torch installs Triton, and needs it only for torch.compile."""
    return next((stack.name for stack in workload.stacks if stack.always_runs_triton), None)


def triton_ptxas(toolchain: Toolchain, gpu: Release) -> tuple[str, str] | None:
    """The ptxas that Triton runs for a GPU, and the variable that can replace it. Raises CannotTellError."""
    own, wheels = contents_of(toolchain).triton_ptxas, toolchain.facts.wheels
    if own is None or wheels is None:
        return None
    variable = "TRITON_PTXAS_PATH"
    if own.endswith("-blackwell"):
        # From Triton 3.9 the second one serves Hopper too: backends/nvidia/compiler.py.
        first = 9 if (release(toolchain.workload.package("triton")) or (0, 0)) >= (3, 9) else 10
        own, variable = (
            (own, "TRITON_PTXAS_BLACKWELL_PATH") if gpu.major >= first else (own.removesuffix("-blackwell"), variable)
        )
    named = toolchain.workload.get(variable)
    return named if named in wheels.ptxas else own, variable
