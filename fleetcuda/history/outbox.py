"""Alerts that wait for delivery. They are stored with their run, so that none is lost between the two."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from fleetcuda.facts import Fact
from fleetcuda.history.store import History, parse

# Long enough for a weekly timer.
_LISTENS_FOR = timedelta(days=8)


class Alert(Fact):
    title: str
    body: str
    level: Literal["info", "success", "warning", "failure"]


@dataclass(frozen=True)
class Waiting:
    """`delivered` holds the digests of the destinations and sources that have it."""

    id: int
    alert: Alert
    delivered: frozenset[str]


class Outbox:
    def __init__(self, history: History) -> None:
        self._database = history.database

    def add(self, alert: Alert, time: datetime) -> None:
        query = "INSERT INTO alerts (time, alert) VALUES (?, ?)"
        self._database.execute(query, [time.timestamp(), alert.model_dump_json()])

    def waiting(self) -> list[Waiting]:
        """Oldest first."""
        rows = self._database.execute("SELECT id, alert, delivered FROM alerts ORDER BY id")
        return [Waiting(number, parse(Alert, alert), frozenset(delivered.split())) for number, alert, delivered in rows]

    def mark_delivered(self, number: int, digest: str) -> None:
        self._database.execute("UPDATE alerts SET delivered = delivered || ' ' || ? WHERE id = ?", [digest, number])

    def listening(self, time: datetime) -> set[str]:
        """The sources of URLs that recent runs were given. An alert is owed to them, whichever run raises it."""
        since = (time - _LISTENS_FOR).timestamp()
        return {name for (name,) in self._database.execute("SELECT name FROM alert_sources WHERE time >= ?", [since])}

    def settle(self, source: str, destinations: set[str], time: datetime) -> None:
        """Notes which alerts a source's destinations all have, and drops those that are owed to no source."""
        self._database.execute("INSERT OR REPLACE INTO alert_sources VALUES (?, ?)", [source, time.timestamp()])
        owed_to = self.listening(time)
        for waiting in self.waiting():
            if destinations <= waiting.delivered and owed_to <= waiting.delivered | {source}:
                self._database.execute("DELETE FROM alerts WHERE id = ?", [waiting.id])
            elif destinations <= waiting.delivered and source not in waiting.delivered:
                self.mark_delivered(waiting.id, source)
