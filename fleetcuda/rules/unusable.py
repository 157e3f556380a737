"""Can the nvcc that is picked compile anything at all?"""

from collections.abc import Iterator

from fleetcuda.cuda.builds import Scene, why_unusable
from fleetcuda.cuda.mixing import part_release, ptx_error
from fleetcuda.cuda.picks import Pick, Tool
from fleetcuda.cuda.releases import release, require_known
from fleetcuda.facts import Nvcc, clean_path
from fleetcuda.rules import advice
from fleetcuda.rules.finding import Finding, Rule, error_if
from fleetcuda.rules.releases import parts_finding

NVCC_UNUSABLE = Rule(
    "nvcc-unusable",
    "The nvcc that is picked cannot compile",
    "nvcc finds its headers and parts from the folder it is called in. A link to it from another folder "
    "answers --version and compiles nothing. The same goes for a toolkit that has lost cicc, ptxas, cudafe++, "
    "fatbinary or libdevice.",
    f"{advice.SELECT} Use PATH or a wrapper script, never a link to nvcc itself.",
    (
        r"cuda_runtime\.h: No such file",
        r"(cicc|ptxas|cudafe\+\+|fatbinary): (command )?not found",
        r"(nvcc|cicc): Permission denied",
        r"Couldn't find CUDA library root",
    ),
)


def nvcc_unusable(scene: Scene) -> Iterator[Finding]:
    for pick in scene.picks.values():
        if pick.nvcc and (fault := why_unusable(scene.facts, pick)):
            yield _ptxas_from_path(scene, pick, pick.nvcc) or _unusable(scene, pick, pick.nvcc, fault)


def _unusable(scene: Scene, pick: Pick, nvcc: Nvcc, fault: str) -> Finding:
    """Raises CannotTellError."""
    if nvcc.toolkit and not nvcc.failure and (cuda := release(nvcc.version)):
        require_known(cuda, "where it keeps the compiler's parts")
    found = scene.picker.look(pick.path or "")
    symptom = (
        "Couldn't find CUDA library root" if pick.tool is Tool.CMAKE else "cuda_runtime.h: No such file or directory"
    )
    return NVCC_UNUSABLE.finding(
        error_if(scene.uses(pick.tool)),
        scene.workload,
        nvcc.toolkit or pick.path or "",
        f"{pick.path} {fault}.",
        evidence=[
            advice.pick_evidence(scene.workload, pick),
            f"it leads to {found.real}" if found and found.real != pick.path else "",
        ],
        symptom=None if nvcc.failure or nvcc.toolkit else symptom,
        remedy=advice.select_toolkit(scene),
        fixable=True,
    )


def _ptxas_from_path(scene: Scene, pick: Pick, nvcc: Nvcc) -> Finding | None:
    """An nvcc that has lost only ptxas runs the first on PATH, which is another toolkit's."""
    facts, own, cuda = scene.facts, scene.facts.toolkit(nvcc.toolkit), release(nvcc.version)
    if nvcc.failure or not (own and cuda) or "cicc" not in own.parts:
        return None
    for entry in scene.workload.entries("PATH"):
        beside = (facts.nvccs or {}).get(clean_path(f"{entry}/nvcc"))
        lender = facts.toolkit(beside.toolkit) if beside and not beside.wraps else None
        if lender and (ptxas := release(lender.parts.get("ptxas"))):
            symptom = ptx_error(part_release(own, "cicc", cuda), ptxas)
            message = f"nvcc {cuda} has no ptxas of its own, and runs that of CUDA {ptxas} in {entry}."
            return parts_finding(
                facts, own, error_if(symptom and scene.uses(pick.tool)), scene.workload, message, symptom
            )
    return None
