"""Can the picked nvcc build for the architectures that each tool will ask of it?"""

from collections.abc import Iterator

from fleetcuda.cuda.arch_lists import SPELLINGS, Arch, arch_list, can_target, newer_than_tables, wanted_architectures
from fleetcuda.cuda.drivers import is_console_card
from fleetcuda.cuda.mixing import believed_release
from fleetcuda.cuda.picks import Tool
from fleetcuda.cuda.releases import (
    FLASHINFER_OLDEST_ARCHITECTURE,
    NEWER_THAN_TABLES,
    Release,
    flashinfer_floor,
    release,
    releases_for,
)
from fleetcuda.cuda.toolchains import Build, Toolchain
from fleetcuda.facts import CannotTellError
from fleetcuda.rules.evidence import pick_evidence
from fleetcuda.rules.finding import Finding, Severity, error_if
from fleetcuda.rules.remedies.selection import select_toolkit
from fleetcuda.rules.rule import COMPILES, TOOLKIT_FACTS, Rule, Stage
from fleetcuda.text import listing

ARCH_UNSUPPORTED = Rule(
    "arch-unsupported",
    "nvcc cannot build for the GPU",
    "Each release builds for a range of compute capabilities: 8.9 needs 11.8, 12.0 needs 12.8, and 13.0 drops "
    "everything below 7.5. FlashInfer 0.6.7 to 0.7.0 wants 12.9 for 12.x. The targets are those in the tool's "
    "architecture variable, else the GPUs, else the inventory's gpu_arch.",
    "Select or install a toolkit that knows the GPU, or correct the architecture variable.",
    needs=(*TOOLKIT_FACTS, "gpus"),
    proof=COMPILES,
    stage=Stage.SELECTION,
    signs={
        "Unsupported gpu architecture": 3,
        "Unknown CUDA arch": 3,
        "SM #* requires CUDA": 3,
        "FlashInfer requires GPUs with sm75 or higher": 3,
        "nvcc fatal : Value 'sm_*' is not defined for option": 3,
        "Value 'sm_*' is not defined for option 'gpu-name'": 1,
        "no kernel image is available for execution on the device": 1,
    },
)

_FAMILY_SUFFIX_SINCE = Release(12, 9)
_FLASHINFER_REFUSAL = "FlashInfer requires GPUs with sm75 or higher"


@ARCH_UNSUPPORTED.per_workload
def arch_list_invalid(toolchain: Toolchain) -> Iterator[Finding]:
    workload, unknown = toolchain.workload, []
    for tool in filter(toolchain.uses, toolchain.picks):
        listed = arch_list(workload, tool)
        if not listed or not listed.refused:
            continue
        spelling, entry = SPELLINGS[tool], listed.refused[0]
        if version := newer_than_tables(workload, tool):
            unknown.append(f"{tool} {version} {NEWER_THAN_TABLES} if it takes {entry!r}")
            continue
        yield ARCH_UNSUPPORTED.finding(
            Severity.ERROR,
            workload,
            f"{spelling.variable}={workload.get(spelling.variable)}",
            f'{tool} does not understand "{entry}" in {spelling.variable}.',
            evidence=[workload.describe(spelling.variable)],
            symptom=spelling.symptom.format(entry) or None,
            advice=[spelling.advice],
        )
    if unknown:
        raise CannotTellError("; ".join(unknown))


@ARCH_UNSUPPORTED.per_workload
def arch_unsupported(toolchain: Toolchain) -> Iterator[Finding]:
    workload = toolchain.workload
    for build in toolchain.builds:
        tool = build.pick.tool
        listed, targets = arch_list(workload, tool), wanted_architectures(toolchain, build)
        faults = {arch.capability: fault for arch in targets if (fault := _fault(build, arch))}
        # Someone who has chosen architectures, or hidden the odd GPU, may have worked around it.
        chose = tool not in (Tool.TORCH, Tool.FLASHINFER) and _has_a_list_that_runs(toolchain)
        hid = workload.get("CUDA_VISIBLE_DEVICES") and len(faults) < len(targets)
        for capability, (message, symptom) in faults.items():
            gpus = [gpu.name for gpu in toolchain.facts.gpus or () if gpu.compute_capability == capability]
            wanted_by = f"{gpus[0]} has compute capability {capability}" if gpus else "gpu_arch in the inventory"
            variable = SPELLINGS[tool].variable if listed else ""
            yield ARCH_UNSUPPORTED.finding(
                error_if(listed or not (chose or hid or is_console_card(toolchain.facts, capability))),
                workload,
                f"{build.toolkit.root} for {capability}",
                message,
                evidence=[
                    pick_evidence(workload, build.pick),
                    workload.describe(variable) if listed else wanted_by,
                ],
                symptom=symptom,
                remedies=[select_toolkit(toolchain)] if capability in toolchain.capabilities else (),
                advice=[f"remove {capability} from {variable}"],
            )


@ARCH_UNSUPPORTED.per_workload
def too_old_for_flashinfer(toolchain: Toolchain) -> Iterator[Finding]:
    """Report an architecture list that is too old. An old GPU alone is no fault, since servers then skip FlashInfer."""
    workload, oldest = toolchain.workload, FLASHINFER_OLDEST_ARCHITECTURE
    listed = arch_list(workload, Tool.FLASHINFER) if Tool.FLASHINFER in toolchain.picks else None
    if listed and listed.targets and all((release(each) or oldest) < oldest for each, _ in listed.targets):
        variable = SPELLINGS[Tool.FLASHINFER].variable
        yield ARCH_UNSUPPORTED.finding(
            Severity.ERROR,
            workload,
            f"{variable}={workload.get(variable)}",
            f"FlashInfer needs compute capability {oldest} or newer, and {variable} holds none.",
            evidence=[workload.describe(variable)],
            symptom=_FLASHINFER_REFUSAL,
            advice=[f"name the GPUs' own compute capability in {variable}, or unset it"],
        )


@ARCH_UNSUPPORTED.per_workload
def arch_unknown(toolchain: Toolchain) -> tuple[()]:
    """Finds nothing, but says where neither nvcc nor the tables could answer."""
    for build in toolchain.builds:
        for capability, _ in wanted_architectures(toolchain, build):
            if can_target(build, capability) is None:
                raise CannotTellError(
                    f"it is unknown if nvcc {build.release} builds for compute capability {capability}: "
                    "it was not asked, and fleetcuda's tables do not say"
                )
    if toolchain.builds and (names := [gpu.name for gpu in toolchain.facts.gpus or () if not gpu.compute_capability]):
        raise CannotTellError(f"the compute capability of {listing(names)} is unknown")
    return ()


def _has_a_list_that_runs(toolchain: Toolchain) -> bool:
    """Tell whether some tool is told to build for one of the GPUs, or for an older one, whose PTX also runs."""
    lists = [each for tool in SPELLINGS if (each := arch_list(toolchain.workload, tool)) and not each.refused]
    newest = max(filter(None, map(release, toolchain.capabilities)), default=Release(0, 0))
    return any(
        not each.targets or any((release(arch.capability) or newest) <= newest for arch in each.targets)
        for each in lists
    )


def _fault(build: Build, arch: Arch) -> tuple[str, str] | None:
    """Return a message and a symptom if this build cannot target the architecture."""
    capability, suffix = arch
    flashinfer = build.workload.flashinfer if build.pick.tool is Tool.FLASHINFER and not suffix else None
    floor, believed = flashinfer_floor(flashinfer, capability), believed_release(build)
    if floor and capability == "12.0" and believed >= _FAMILY_SUFFIX_SINCE:
        suffix = "f"  # FlashInfer adds it unasked
    refusal = f"Unsupported gpu architecture 'compute_{capability.replace('.', '')}{suffix}'"
    if can_target(build, capability) is False:
        needs = releases_for(capability)
        return f"nvcc {build.release} cannot build for compute capability {capability}, which needs {needs}.", refusal
    if suffix == "f" and build.release < _FAMILY_SUFFIX_SINCE:
        return f"nvcc {build.release} does not know {capability}f, which needs CUDA {_FAMILY_SUFFIX_SINCE}.", refusal
    if floor and believed < floor:
        needs = f"needs CUDA {floor} for compute capability {capability}"
        return f"FlashInfer {flashinfer} {needs}, but nvcc is {believed}.", _FLASHINFER_REFUSAL
    return None
