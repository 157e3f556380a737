"""Can the nvcc that is picked compile anything at all?"""

from collections.abc import Iterator

from fleetcuda.cuda.builds import Scene, why_unusable
from fleetcuda.cuda.mixing import borrowed_ptxas, part_release, ptx_error
from fleetcuda.cuda.picks import Pick, Tool
from fleetcuda.cuda.releases import release, require_known
from fleetcuda.facts import Nvcc
from fleetcuda.rules import advice
from fleetcuda.rules.finding import Finding, Rule, error_if
from fleetcuda.rules.releases import COMPILER_PARTS_MISMATCH

NVCC_UNUSABLE = Rule(
    "nvcc-unusable",
    "The nvcc that is picked cannot compile",
    "nvcc finds its headers and parts from the folder it is called in. A link to it from another folder "
    "answers --version and compiles nothing. The same goes for a toolkit that has lost cicc, ptxas, cudafe++ "
    "or fatbinary.",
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
        if pick.nvcc and (fault := why_unusable(scene.facts, pick)) and not _lives_on_borrowed_ptxas(scene, pick.nvcc):
            yield _unusable(scene, pick, pick.nvcc, fault)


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


def _lives_on_borrowed_ptxas(scene: Scene, nvcc: Nvcc) -> bool:
    toolkit = scene.facts.toolkit(nvcc.toolkit)
    if nvcc.failure or not toolkit or "cicc" not in toolkit.parts:
        return False
    return borrowed_ptxas(scene.facts, scene.workload, toolkit) is not None


def ptxas_from_path(scene: Scene) -> Iterator[Finding]:
    facts, workload = scene.facts, scene.workload
    for pick in scene.picks.values():
        toolkit = facts.toolkit(pick.nvcc.toolkit) if pick.nvcc else None
        cuda = release(pick.nvcc.version) if pick.nvcc else None
        if toolkit and cuda and (borrowed := borrowed_ptxas(facts, workload, toolkit)):
            folder, ptxas = borrowed
            symptom = ptx_error(part_release(toolkit, "cicc", cuda), ptxas)
            if symptom or "ptxas" not in toolkit.parts:
                yield COMPILER_PARTS_MISMATCH.finding(
                    error_if(symptom and scene.uses(pick.tool)),
                    workload,
                    f"{toolkit.root} with {folder}",
                    f"nvcc {cuda} has no ptxas beside it, and runs that of CUDA {ptxas} in {folder}.",
                    evidence=[advice.pick_evidence(workload, pick)],
                    symptom=symptom,
                    remedy=advice.select_toolkit(scene),
                )
