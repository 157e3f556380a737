"""Exit codes, which scripts rely on."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # slow to load, and `--help` loads this module
    from fleetcuda.results import TargetResult


class Exit(IntEnum):
    OK = 0
    FOUND = 1
    BAD_INPUT = 2
    NOT_ALL_SEEN = 3
    CRASH = 70
    OUTPUT_LOST = 74


class FailOn(StrEnum):
    """The severities from the mildest up, and then one that no finding has."""

    INFO = "info"
    WARNING = "warning"
    ERROR = "error"
    NEVER = "never"


def survey_exit(results: Sequence["TargetResult"], fail_on: FailOn) -> Exit:
    levels = list(FailOn)
    failing = levels[levels.index(fail_on) :]
    if any(FailOn(finding.severity) in failing for result in results for finding in result.findings):
        return Exit.FOUND
    return Exit.NOT_ALL_SEEN if any(result.reason for result in results) else Exit.OK
