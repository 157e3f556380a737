"""Do the compiler's parts, and the runtime headers that it finds, come from one release?"""

from collections.abc import Iterator

from fleetcuda.cuda.builds import Build
from fleetcuda.cuda.choice import takes_wheels
from fleetcuda.cuda.releases import LAUNCH_ARGUMENTS, PTX_VERSIONS, Release, release, require_known
from fleetcuda.cuda.search import Place, first_with, include_order
from fleetcuda.cuda.workloads import Workload
from fleetcuda.facts import Facts, Toolkit
from fleetcuda.rules import advice
from fleetcuda.rules.finding import Finding, Rule, Severity, error_if
from fleetcuda.text import listing

_CCCL_ERROR = "CUDA compiler and CUDA toolkit headers are incompatible"
_ALIGN = (
    "Bring all parts to one release. For wheels that is the release torch pins: raising everything instead "
    "works only until the next `pip install torch`."
)

HEADER_VERSION_MISMATCH = Rule(
    "header-version-mismatch",
    "nvcc and its runtime headers are from different releases",
    "CCCL (Thrust, CUB, libcu++) requires nvcc's major and minor to equal CUDART_VERSION. NVIDIA's nvcc wheel "
    "pins none of its companions while torch pins the runtime, so pip mixes them and `pip check` sees nothing. "
    "A warm JIT cache hides the fault until a new kernel is needed. Putting FlashInfer's bundled CCCL first "
    "does not help: that copy holds the same check.",
    _ALIGN,
    (_CCCL_ERROR,),
)
COMPILER_PARTS_MISMATCH = Rule(
    "compiler-parts-mismatch",
    "nvcc, cicc, ptxas and crt are from different releases",
    "nvcc only drives other programs. cicc comes in the nvvm wheel, ptxas in the nvcc wheel and the launch "
    "stubs in the crt wheel, so changing one wheel leaves a compiler that reports the right version and builds "
    "nothing. A ptxas that alone is newer still builds, and is a warning.",
    _ALIGN,
    (r"Unsupported \.version \S+ current version is", r'macro "__cudaLaunch" (passed|requires)'),
)
HEADER_SHADOWED = Rule(
    "header-shadowed",
    "Another release's headers are searched first",
    "An -I flag in NVCC_PREPEND_FLAGS, NVCC_APPEND_FLAGS, CUDAFLAGS or FLASHINFER_EXTRA_CUDAFLAGS comes before "
    "nvcc's own headers. CPATH does so only under torch's JIT and FlashInfer, which pass the toolkit with "
    "-isystem; plain nvcc then builds while they fail.",
    "Remove the folder from the variable.",
    (_CCCL_ERROR,),
)


def runtime_headers(build: Build) -> Iterator[Finding]:
    facts, toolkit, workload = build.facts, build.toolkit, build.workload
    place = first_with(facts, include_order(build), "cuda_runtime_api.h")
    found = release(facts.folder(place.folder).cudart) if place else None
    if not place or not found:
        return
    if facts.real_folder(place.folder) == facts.real_folder(toolkit.include):
        yield from _own_headers(facts, toolkit, build.release, Severity.ERROR, workload)
    elif found == build.release:
        yield from _own_headers(facts, toolkit, build.release, Severity.WARNING, workload)
    elif place.variable or "runtime" in toolkit.parts:
        yield HEADER_SHADOWED.finding(
            Severity.ERROR,
            workload,
            f"{place.folder} before {toolkit.root}",
            f"The headers of CUDA {found} in {place.folder} are searched before those of nvcc {build.release}.",
            evidence=[workload.describe(place.variable or "CUDA_HOME")],
            symptom=_CCCL_ERROR,
            remedy=[f"remove {place.folder} from {place.variable or 'the search'}"],
            wanted={"folder": place.folder} if _can_be_demoted(build, place) else {},
        )


def _can_be_demoted(build: Build, place: Place) -> bool:
    """Making it a system folder helps only where it is not one already."""
    flags = build.workload.get(place.variable or "")
    return place.variable not in (None, "CPLUS_INCLUDE_PATH", "CUDA_INC_PATH") and "system" not in flags


def compiler_parts(build: Build) -> Iterator[Finding]:
    yield from _parts(build.facts, build.toolkit, build.release, Severity.ERROR, build.workload)


def unselected_toolkit(facts: Facts, toolkit: Toolkit) -> Iterator[Finding]:
    """Other packages pull in a stray nvcc wheel often enough that one which nothing picks is only an info."""
    if nvcc := release(toolkit.parts.get("nvcc")):
        severity = Severity.INFO if toolkit.kind == "pip" else Severity.WARNING
        yield from _own_headers(facts, toolkit, nvcc, severity, None)
        yield from _parts(facts, toolkit, nvcc, severity, None)


def _own_headers(
    facts: Facts, toolkit: Toolkit, nvcc: Release, severity: Severity, workload: Workload | None
) -> Iterator[Finding]:
    runtime = release(toolkit.parts.get("runtime"))
    if runtime is None or runtime == nvcc:
        return
    if severity is Severity.ERROR:
        consequence = "so every kernel that includes CCCL fails"
    else:
        consequence = "which an include flag works around" if workload else "though no workload picks it"
    yield HEADER_VERSION_MISMATCH.finding(
        severity,
        workload,
        toolkit.root,
        f"nvcc is {nvcc} but its runtime headers are {runtime}, {consequence}.",
        evidence=_evidence(facts, toolkit),
        symptom=_CCCL_ERROR,
        remedy=advice.align_parts(facts, toolkit),
        fixable=takes_wheels(facts, toolkit),
    )


def _parts(
    facts: Facts, toolkit: Toolkit, nvcc: Release, severity: Severity, workload: Workload | None
) -> Iterator[Finding]:
    parts = {name: release(toolkit.parts.get(name)) for name in ("cicc", "ptxas", "crt")}
    odd = {name: version for name, version in parts.items() if version and version != nvcc}
    differences = [f"{name} is {version}" for name, version in odd.items()]
    expected = LAUNCH_ARGUMENTS.get(nvcc)
    stubs_differ = expected and toolkit.launch_arguments not in (None, expected)
    if stubs_differ and "crt" not in odd:
        differences.append("crt is from another release")
    if not differences:
        return
    if workload:
        require_known(max([nvcc, *odd.values()]), f"if nvcc {nvcc} builds while {listing(differences)}")
    harmless = list(odd) == ["ptxas"] and odd["ptxas"] > nvcc and not stubs_differ
    written, read = (PTX_VERSIONS.get(parts[name] or nvcc) for name in ("cicc", "ptxas"))
    symptom = None
    if written and read and written > read:
        symptom = f"Unsupported .version {written}; current version is '{read}'"
    elif stubs_differ:
        symptom = 'error: macro "__cudaLaunch"'
    consequence = "so kernels do not compile" if workload else "though no workload picks it"
    yield COMPILER_PARTS_MISMATCH.finding(
        error_if(not harmless) if severity is Severity.ERROR else severity,
        workload,
        toolkit.root,
        f"nvcc is {nvcc} but {listing(differences)}, {'which still builds' if harmless else consequence}.",
        evidence=_evidence(facts, toolkit),
        symptom=symptom,
        remedy=advice.align_parts(facts, toolkit),
        fixable=takes_wheels(facts, toolkit),
    )


def _evidence(facts: Facts, toolkit: Toolkit) -> list[str]:
    env = facts.environment(toolkit.python)
    torch = env.torch if env and toolkit.kind == "pip" else None
    versions = toolkit.packages if toolkit.kind in ("pip", "conda") and toolkit.packages else toolkit.parts
    return [
        toolkit.root,
        ", ".join(f"{name} {version}" for name, version in versions.items() if version),
        f"torch {torch.version} pins cuda-toolkit {torch.pinned_toolkit}" if torch and torch.pinned_toolkit else "",
    ]


RULES = (HEADER_VERSION_MISMATCH, COMPILER_PARTS_MISMATCH, HEADER_SHADOWED)
BUILD_CHECKS = (runtime_headers, compiler_parts)
