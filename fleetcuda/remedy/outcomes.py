"""How the work on one target ended."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from fleetcuda.rules import Finding


class Ending(StrEnum):
    """Listed in the order of need for attention."""

    IN_DOUBT = "in doubt"
    LOST = "lost"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_STARTED = "not started"
    FIXED = "fixed"
    ROLLED_BACK = "rolled back"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Outcome:
    """`failed` leaves a target as it was. `in doubt` and `lost` may not, and keep its host drained."""

    name: str
    ending: Ending
    reason: str = ""
    output: str = ""
    notes: tuple[str, ...] = ()
    remaining: tuple[Finding, ...] = ()
    unfinished: bool = False

    @property
    def is_failure(self) -> bool:
        return self.ending in (Ending.IN_DOUBT, Ending.LOST, Ending.FAILED)

    @property
    def leaves_doubt(self) -> bool:
        return self.unfinished or self.ending in (Ending.IN_DOUBT, Ending.LOST)


class Observer(Protocol):
    def doing(self, name: str, what: str) -> None: ...

    def ended(self, outcome: Outcome) -> None: ...

    def announce(self, text: str) -> None: ...
