"""Alerts that wait for delivery. They are stored with their run, so that none is lost between the two."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal

from fleetcuda.facts import Fact
from fleetcuda.history.drift import Drift
from fleetcuda.history.store import History, parse

# Long enough for a weekly timer.
_LISTENS_FOR = timedelta(days=8)


class AlertOn(StrEnum):
    CHANGE = "change"
    ALWAYS = "always"
    NEVER = "never"


class Alert(Fact):
    title: str
    body: str
    level: Literal["info", "success", "warning", "failure"]


@dataclass(frozen=True)
class PendingAlert:
    """An alert in the outbox. `delivered` holds the digests of the destinations and sources that have it."""

    id: int
    alert: Alert
    delivered: frozenset[str]


class Outbox:
    def __init__(self, history: History) -> None:
        self._database = history.database

    def add(self, alert: Alert, time: datetime) -> None:
        query = "INSERT INTO alerts (time, alert) VALUES (?, ?)"
        self._database.execute(query, [time.timestamp(), alert.model_dump_json()])

    def is_due(self, drift: Drift, alert_on: AlertOn, *, has_destinations: bool) -> bool:
        """Tell whether the run raises an alert. One with no destinations still does, for those of recent runs."""
        if alert_on is AlertOn.NEVER or not (has_destinations or self.listening(drift.time)):
            return False
        return drift.moved or alert_on is AlertOn.ALWAYS

    def waiting(self) -> list[PendingAlert]:
        """List the undelivered alerts, with the oldest first."""
        rows = self._database.execute("SELECT id, alert, delivered FROM alerts ORDER BY id")
        return [
            PendingAlert(number, parse(Alert, alert), frozenset(delivered.split())) for number, alert, delivered in rows
        ]

    def mark_delivered(self, number: int, digest: str) -> None:
        self._database.execute("UPDATE alerts SET delivered = delivered || ' ' || ? WHERE id = ?", [digest, number])

    def listening(self, time: datetime) -> set[str]:
        """Return the sources of URLs that recent runs were given. Every alert is owed to each of them."""
        since = (time - _LISTENS_FOR).timestamp()
        return {name for (name,) in self._database.execute("SELECT name FROM alert_sources WHERE time >= ?", [since])}

    def settle(self, sources: Mapping[str, set[str]], time: datetime) -> None:
        """Note which sources have received each alert, and drop the alerts that no source is still owed."""
        if not sources:
            return
        rows = [(source, time.timestamp()) for source in sources]
        self._database.executemany("INSERT OR REPLACE INTO alert_sources VALUES (?, ?)", rows)
        owed_to = self.listening(time)
        for waiting in self.waiting():
            served = {source for source, destinations in sources.items() if destinations <= waiting.delivered}
            if served == sources.keys() and owed_to <= waiting.delivered | served:
                self._database.execute("DELETE FROM alerts WHERE id = ?", [waiting.id])
            else:
                for source in sorted(served - waiting.delivered):
                    self.mark_delivered(waiting.id, source)
