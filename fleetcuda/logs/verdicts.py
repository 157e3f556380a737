"""Holds the causes that a log points to against what a survey finds on the target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from fleetcuda.logs.scanning import Clue
from fleetcuda.logs.subjects import is_about_another_environment, is_about_another_subject
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.rules.compiler import NVCC_NOT_FOUND
from fleetcuda.rules.remedies.selection import select_toolkit


class Verdict(StrEnum):
    CONFIRMED = "confirmed"
    UNKNOWN = "unknown"
    NOT_FOUND = "not-found"


@dataclass(frozen=True)
class Suspect:
    """Without a target there is no verdict."""

    clue: Clue
    verdict: Verdict | None = None
    findings: tuple[Finding, ...] = ()


def check(clues: Sequence[Clue], result: TargetResult) -> list[Suspect]:
    """Those that are confirmed come first, and of those the errors."""
    otherwise = Verdict.UNKNOWN if doubts(result) else Verdict.NOT_FOUND
    suspects, found = [], (*result.findings, *_no_compiler_at_all(result))
    for clue in clues:
        findings = tuple(each for each in found if _accounts_for(each, clue, result))
        suspects.append(Suspect(clue, Verdict.CONFIRMED if findings else otherwise, findings))
    return sorted(suspects, key=lambda each: -max((finding.severity.rank for finding in each.findings), default=-1))


def doubts(result: TargetResult) -> list[str]:
    """Why a cause that was not found could still be there."""
    if result.facts is None:
        return [result.reason or "it is stopped"]
    return [result.reason] if result.reason else [note for note in result.unchecked if note not in result.facts.notes]


def other_errors(suspects: Sequence[Suspect], result: TargetResult) -> list[str]:
    named = {each.clue.code for each in suspects}
    errors = (each.code for each in result.findings if each.severity is Severity.ERROR and each.code not in named)
    return list(dict.fromkeys(errors))


def _no_compiler_at_all(result: TargetResult) -> Iterator[Finding]:
    """To a survey that is no fault, unless something shows a need for one. A log that asks for nvcc does."""
    facts = result.facts
    if facts and facts.nvccs == {} and all(each.code != NVCC_NOT_FOUND.code for each in result.findings):
        for toolchain in result.toolchains[:1]:
            advice = select_toolkit(toolchain).advice
            yield NVCC_NOT_FOUND.finding(Severity.ERROR, None, "nvcc", "There is no CUDA compiler.", advice=advice)


def _accounts_for(finding: Finding, clue: Clue, result: TargetResult) -> bool:
    """An info with no symptom, such as a toolkit of another minor than torch's, fails nothing."""
    return (
        finding.code == clue.code
        and (finding.severity is not Severity.INFO or finding.symptom is not None)
        and not is_about_another_subject(clue.line, finding)
        and not is_about_another_environment(clue.line, finding, result.diagnosis)
    )
