"""Follows accepted findings from one drift run to the next, so that the end of an acceptance is news once."""

from collections.abc import Mapping

from fleetcuda.history.state import FINDING, finding_key
from fleetcuda.results import TargetResult

#: How the key of a change starts when a finding's acceptance has ended.
ACCEPTANCE = "acceptance "

ACCEPTED = "accepted"
_OUTGROWN = "no longer covers every workload that has the finding"


def acceptance_states(result: TargetResult, before: Mapping[str, str]) -> dict[str, str]:
    """Map the key of each finding that has an acceptance to ACCEPTED, or to why the finding stands all the same.

    A finding that is absent keeps its state from `before`, since it may only be out of sight.
    """
    standing = set(map(finding_key, result.findings))
    states = {key: state for key, state in before.items() if key not in standing}
    states |= {key: _OUTGROWN if key in standing else ACCEPTED for key in map(finding_key, result.accepted)}
    return states | {finding_key(each): f"expired after {each.expires}" for each in result.expired}


def ended(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    """Return the entries of `now` whose acceptance has ended since. One that never covered every workload has not."""
    return {
        key: state
        for key, state in now.items()
        if state not in (ACCEPTED, before.get(key)) and (state != _OUTGROWN or before.get(key) == ACCEPTED)
    }


def acceptance_key(key_of_finding: str) -> str:
    return ACCEPTANCE + key_of_finding.removeprefix(FINDING)
