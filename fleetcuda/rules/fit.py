"""Does the picked nvcc fit the workload's torch, and the GPUs?"""

import re
from collections.abc import Iterator

from fleetcuda.cuda.builds import Build, Scene
from fleetcuda.cuda.picks import Tool
from fleetcuda.cuda.releases import (
    Release,
    builds_for,
    flashinfer_floor,
    package_version,
    release,
    releases_for,
)
from fleetcuda.rules import advice
from fleetcuda.rules.finding import Finding, Rule, Severity, error_if

TORCH_TOOLKIT_MISMATCH = Rule(
    "torch-toolkit-mismatch",
    "The toolkit is not the one torch was built for",
    "torch refuses to build an extension with an nvcc of another major, and no variable overrides that. Its JIT "
    "checks nothing and builds a library that cannot load. Another minor only draws a warning, so it is an info; "
    "but Apex insists on the same minor, as does DeepSpeed from CUDA 13 on.",
    "Select a toolkit of torch's release, installing it beside the others if there is none.",
    (
        r"The detected CUDA version .*mismatches the version",
        r"does not match the version torch was compiled with",
        r"Cuda extensions are being compiled with a version of Cuda that does not match",
    ),
)
ARCH_UNSUPPORTED = Rule(
    "arch-unsupported",
    "nvcc cannot build for the GPU",
    "Each release builds for a range of compute capabilities: 8.9 needs 11.8, 12.0 needs 12.8, and 13.0 drops "
    "everything below 7.5. FlashInfer 0.6.7 to 0.7.0 wants 12.9 for 12.x. The targets are those in the tool's "
    "architecture variable, else the GPUs, else the inventory's gpu_arch.",
    "Select or install a toolkit that knows the GPU, or correct the architecture variable.",
    (
        r"Unsupported gpu architecture",
        r"Unknown CUDA arch",
        r"SM 12\S* requires CUDA",
        r"FlashInfer requires GPUs with sm75 or higher",
    ),
)

_ARCH_VARIABLES = {
    Tool.TORCH: "TORCH_CUDA_ARCH_LIST",
    Tool.FLASHINFER: "FLASHINFER_CUDA_ARCH_LIST",
    Tool.CMAKE: "CUDAARCHS",
}
_TORCH_FAMILY = r"(Kepler|Maxwell|Pascal|Volta|Turing|Ampere|Ada|Hopper|Blackwell|Rubin)(\+Te(sla|gra))?"
_NEWEST_TORCH_CHECKED = (2, 14)
_FAMILY_SUFFIX_SINCE = Release(12, 9)


def torch_toolkit_mismatch(scene: Scene) -> Iterator[Finding]:
    workload, build = scene.workload, scene.build(Tool.TORCH)
    wanted = release(workload.torch_cuda)
    if not (build and wanted and workload.python and workload.python.torch) or build.release == wanted:
        return
    severity, symptom = Severity.ERROR, None
    if build.release.major != wanted.major:
        consequence = "so no torch extension builds"
        symptom = "The detected CUDA version mismatches the version that was used to compile PyTorch"
    elif workload.insists_on_minor:
        consequence = f"and {workload.insists_on_minor} insists on the same minor"
    elif release(build.toolkit.parts.get("runtime")) == wanted:
        return  # only the compiler has strayed, which header-version-mismatch reports
    else:
        severity, consequence = Severity.INFO, "which builds with a warning"
    yield TORCH_TOOLKIT_MISMATCH.finding(
        severity,
        workload,
        f"{build.toolkit.root} with torch for {wanted}",
        f"nvcc is {build.release} but torch was built for CUDA {wanted}, {consequence}.",
        evidence=[
            advice.pick_evidence(workload, build.pick),
            f"torch {workload.python.torch.version} in {workload.python.prefix}",
        ],
        symptom=symptom,
        remedy=advice.select_toolkit(scene) if severity is Severity.ERROR else (),
        fixable=True,
    )


def arch_list_invalid(scene: Scene) -> Iterator[Finding]:
    workload = scene.workload
    value = workload.get("TORCH_CUDA_ARCH_LIST")
    if Tool.TORCH not in scene.picks or value in ("", "native"):
        return
    checked = (package_version(workload.package("torch")) or ())[:2] <= _NEWEST_TORCH_CHECKED
    valid = rf"\d+\.\d[{'a' if checked else 'af'}]?(\+PTX)?|{_TORCH_FAMILY}"
    if bad := [entry for entry in re.split("[ ;]", value) if not re.fullmatch(valid, entry)]:
        example = ";".join(scene.capabilities) or "8.0;9.0"
        yield ARCH_UNSUPPORTED.finding(
            Severity.ERROR,
            workload,
            f"TORCH_CUDA_ARCH_LIST={value}",
            f'torch does not understand "{bad[0]}" in TORCH_CUDA_ARCH_LIST.',
            evidence=[workload.describe("TORCH_CUDA_ARCH_LIST")],
            symptom=f"Unknown CUDA arch ({bad[0]}) or GPU not supported",
            remedy=[f'write single semicolons between entries, and no "f" suffix: "{example}"'],
        )


def arch_unsupported(scene: Scene) -> Iterator[Finding]:
    workload = scene.workload
    for build in scene.builds:
        variable = _ARCH_VARIABLES.get(build.pick.tool, "")
        listed = re.findall(r"(\d{1,2}?)\.?(\d)(?![\d.])([af]?)", workload.get(variable))
        targets = [(f"{major}.{minor}", suffix) for major, minor, suffix in listed]
        if not targets and workload.get(variable) not in ("", "native"):
            continue
        targets = targets or [(capability, "") for capability in scene.capabilities]
        faults = {target: fault for target, suffix in targets if (fault := _fault(build, target, suffix))}
        # Someone who has chosen architectures, or hidden the odd GPU, may have worked around it.
        chose = any(map(workload.get, _ARCH_VARIABLES.values())) and build.pick.tool not in (
            Tool.TORCH,
            Tool.FLASHINFER,
        )
        hid = workload.get("CUDA_VISIBLE_DEVICES") and len(faults) < len(targets)
        for capability, (message, symptom) in faults.items():
            gpus = [gpu.name for gpu in scene.facts.gpus or () if gpu.compute_capability == capability]
            wanted_by = f"{gpus[0]} has compute capability {capability}" if gpus else "gpu_arch in the inventory"
            yield ARCH_UNSUPPORTED.finding(
                error_if(listed or not (chose or hid)),
                workload,
                f"{build.toolkit.root} for {capability}",
                message,
                evidence=[
                    advice.pick_evidence(workload, build.pick),
                    workload.describe(variable) if listed else wanted_by,
                ],
                symptom=symptom,
                remedy=advice.select_toolkit(scene)
                if capability in scene.capabilities
                else [f"remove {capability} from {variable}"],
                fixable=capability in scene.capabilities,
            )


def _fault(build: Build, capability: str, suffix: str) -> tuple[str, str] | None:
    """A message and a symptom, if this build cannot target the capability."""
    known = build.pick.nvcc.architectures if build.pick.nvcc else None
    refusal = f"Unsupported gpu architecture 'compute_{capability.replace('.', '')}{suffix}'"
    if not (capability in known if known else builds_for(build.release, capability) is not False):
        needs = releases_for(capability)
        return (
            f"nvcc {build.release} cannot build for compute capability {capability}, which needs {needs}.",
            refusal,
        )
    if suffix == "f" and build.release < _FAMILY_SUFFIX_SINCE:
        return (
            f"nvcc {build.release} does not know {capability}f, which needs CUDA {_FAMILY_SUFFIX_SINCE}.",
            refusal,
        )
    flashinfer = build.workload.flashinfer if build.pick.tool is Tool.FLASHINFER and not suffix else None
    if (floor := flashinfer_floor(flashinfer, capability)) and build.release < floor:
        return (
            f"FlashInfer {flashinfer} needs CUDA {floor} for compute capability {capability}, "
            f"but nvcc is {build.release}.",
            "FlashInfer requires GPUs with sm75 or higher",
        )
    return None


RULES = (TORCH_TOOLKIT_MISMATCH, ARCH_UNSUPPORTED)
SCENE_CHECKS = (torch_toolkit_mismatch, arch_list_invalid, arch_unsupported)
