"""Exit codes, which scripts rely on."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum

from fleetcuda.results import TargetResult
from fleetcuda.rules import Severity


class Exit(IntEnum):
    OK = 0
    FOUND = 1
    BAD_INPUT = 2
    NOT_ALL_SEEN = 3
    CRASH = 70
    OUTPUT_LOST = 74


class FailOn(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"
    NEVER = "never"


def survey_exit(results: Sequence[TargetResult], fail_on: FailOn) -> Exit:
    if fail_on is not FailOn.NEVER:
        line = Severity(fail_on).rank
        if any(finding.severity.rank >= line for result in results for finding in result.findings):
            return Exit.FOUND
    return Exit.NOT_ALL_SEEN if any(result.reason for result in results) else Exit.OK
