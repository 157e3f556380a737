"""What history records and reports."""

from datetime import datetime
from typing import Literal

from fleetcuda.facts import Fact

#: What a finding turns into when a workload that showed it is gone, or no longer judged. That is no cure.
OUT_OF_VIEW = "out of view"


class RunLabel(Fact):
    """The fleetcuda run that made a change."""

    id: str
    who: str
    state: str


class Change(Fact):
    """One key of a target that has moved. `before` is null for what is new, and `after` for what is gone."""

    target: str
    key: str
    before: str | None
    after: str | None
    run: RunLabel | None = None


class Unseen(Fact):
    """A target that was not seen, or only in part.

    `since` is when it was last seen, or null for never. With no `sections`, nothing of it was seen.
    """

    target: str
    since: datetime | None
    sections: tuple[str, ...]
    reason: str
    new: bool


class Event(Fact):
    """One line of a target's history. Only `changed` has a key, and `unseen` has its reason in `after`."""

    time: datetime
    kind: Literal["recorded", "changed", "unseen", "returned"]
    target: str
    key: str = ""
    before: str | None = None
    after: str | None = None
    run: RunLabel | None = None


#: How many nights a report looks back.
TREND_NIGHTS = 30


class Night(Fact):
    """One drift run in numbers: the whole fleet's last known statuses, and how many targets changed."""

    time: datetime
    statuses: dict[str, int]
    changed: int
