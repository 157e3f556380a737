"""What the survey says of a state, held against what its builds did."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from fleetcuda.cuda.picks import Tool
from fleetcuda.rules import Severity, architectures, compiler, completeness, diagnose_toolchain, fit, releases
from fleetcuda.rules.rule import Rule

TOOLS = {
    "shell": Tool.SHELL,
    "make": Tool.HOME,
    "CMake": Tool.CMAKE,
    "torch": Tool.TORCH,
    "FlashInfer": Tool.FLASHINFER,
}

TOOLKIT_CODES = {
    each.code
    for module in (compiler, fit, architectures, releases, completeness)
    for each in vars(module).values()
    if isinstance(each, Rule)
}

_SKEW = ("header-version-mismatch", "compiler-parts-mismatch", "header-shadowed")
_ABSENT = ("nvcc-not-found", "cuda-home-invalid", "cuda-link-broken")
#: A build's words, and the codes that can explain them. The first that matches counts. The rules have patterns of
#: their own for logs; these are kept apart so that the rules do not mark their own work.
CAUSES = (
    (r"mismatches the version", ("torch-toolkit-mismatch",)),
    (r"Unsupported gpu architecture|Unknown CUDA arch|requires CUDA >=|requires GPUs with", ("arch-unsupported",)),
    (r"CMAKE_CUDA_ARCHITECTURES:|major, minor = arch.split", ("arch-unsupported",)),
    (r"compiler and CUDA toolkit headers are incompatible", ("header-version-mismatch", "header-shadowed")),
    (r"libcudart\.so\.\d+: cannot open shared object file", ("header-version-mismatch", "wheel-damaged")),
    (r"Unsupported \.version", ("compiler-parts-mismatch",)),
    # Only nvcc.profile tells nvcc where these two are.
    (r"(cuda_runtime\.h|cuda/std/version): No such file", ("nvcc-unusable", "headers-missing")),
    (r"fatal error: (math|stdlib)\.h: No such file", ("cuda-home-invalid",)),
    (r"fatal error: \S+: No such file", ("headers-missing",)),
    # gcc 12 passes over a missing header in silence once CCCL has asked for it with __has_include.
    (r'identifier "__half" is undefined', ("headers-missing",)),
    (r"cannot find -l", ("link-libraries-missing",)),
    (r"(cicc|ptxas|cudafe\+\+|fatbinary|nvcc)'?: (not found|Permission denied)", ("nvcc-unusable", *_ABSENT)),
    (r"Permission denied|libdevice\.10\.bc.*(not found|No such)|find CUDA library root", ("nvcc-unusable",)),
    # CMake takes a file that is not executable for no program.
    (r"Failed to find nvcc", ("nvcc-unusable", *_ABSENT)),
    (r"nvcc not found at|(not|to) find (nvcc|compiler)|CUDA was not found on|No CMAKE_CUDA_COMPILER", _ABSENT),
    (r"\berror( #\S+)?: |(ptxas|nvlink|fatbinary) +(fatal|error)", _SKEW),
    (r"CUDA compiler identification is unknown", _ABSENT),
)


class Result(StrEnum):
    PASSES = "passes, and no error is named"
    FAILS = "fails, and the error names its cause"
    WARNED = "finds no nvcc, in a login with no sign of building: a warning"
    CONFLICT = "every build passes, but torch and CMake ran different releases: nvcc-conflict"
    MISS = "MISS"
    FALSE_ALARM = "FALSE ALARM"
    WRONG_CAUSE = "WRONG CAUSE"


DISAGREEMENTS = (Result.MISS, Result.FALSE_ALARM, Result.WRONG_CAUSE)


@dataclass(frozen=True)
class Verdict:
    tool: str
    result: Result
    findings: tuple
    words: str = ""


def judge(state, survey, outcomes):
    """A verdict for each build. The last is for the survey as an operator reads it, against all the builds."""
    (toolchain,) = (each for each in survey.toolchains if _prefix(each.workload) == state.environment)
    verdicts = [_of_build(toolchain, tool, outcome) for tool, outcome in outcomes.items()]
    findings = tuple(
        each for each in survey.findings if toolchain.workload.name in each.workloads or not each.workloads
    )
    return verdicts, _of_survey(findings, verdicts, outcomes)


def _prefix(workload):
    return workload.python.prefix if workload.python else None


def _codes(findings, severity=Severity.ERROR):
    return {finding.code for finding in findings if finding.severity is severity}


def _of_build(toolchain, tool, outcome):
    """The rules see the workload as if it had this tool alone."""
    picks = {each: pick for each, pick in toolchain.picks.items() if each is TOOLS[tool]}
    findings = diagnose_toolchain(replace(toolchain, picks=picks)).by_workload
    errors = _codes(findings)
    if outcome.passed:
        # Other rules, such as a damaged wheel's, speak of no one tool. The whole survey answers for them.
        return Verdict(tool, Result.FALSE_ALARM if errors & TOOLKIT_CODES else Result.PASSES, findings)
    causes, words = _causes(outcome.output)
    if errors:
        return Verdict(tool, Result.FAILS if errors & causes else Result.WRONG_CAUSE, findings, words)
    finds_none = causes == set(_ABSENT) or "Failed to find nvcc" in words
    warned = finds_none and set(_ABSENT) & _codes(findings, Severity.WARNING)
    excused = warned and not toolchain.workload.reason_to_build
    return Verdict(tool, Result.WARNED if excused else Result.MISS, findings, words)


def _of_survey(findings, verdicts, outcomes):
    errors = _codes(findings)
    failed = [each for each in verdicts if not outcomes[each.tool].passed]
    if any(each.result is not Result.WARNED for each in failed):
        result = Result.FAILS if errors else Result.MISS
    elif errors:
        compilers = {outcome.nvcc for tool, outcome in outcomes.items() if tool in ("torch", "CMake")}
        result = Result.CONFLICT if errors == {"nvcc-conflict"} and len(compilers) == 2 else Result.FALSE_ALARM
    else:
        result = Result.WARNED if failed else Result.PASSES
    return Verdict("survey", result, findings)


def _causes(output):
    """The codes that can explain a failed build, and the line that says so."""
    output = re.sub(r"(?<=\S)\n  (?=\S)", " ", output)  # CMake folds the long lines that it quotes
    for pattern, codes in CAUSES:
        if match := re.search(rf"^.*(?:{pattern}).*$", output, re.MULTILINE):
            return set(codes), match[0].strip()
    return set(), output.strip().rpartition("\n")[2]
