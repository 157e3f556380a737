"""Alerts that wait for delivery. They are stored with their run, so that none is lost between the two."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from fleetcuda.facts import Fact
from fleetcuda.history.store import History, parse


class Alert(Fact):
    title: str
    body: str
    level: Literal["info", "success", "warning", "failure"]


@dataclass(frozen=True)
class Waiting:
    """`delivered` holds the digests of the destinations that have it."""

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

    def remove(self, number: int) -> None:
        self._database.execute("DELETE FROM alerts WHERE id = ?", [number])
