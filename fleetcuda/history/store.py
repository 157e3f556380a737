"""Reads and writes the history. A snapshot is stored once, however many targets and nights share it."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from fleetcuda.errors import InputError
from fleetcuda.facts import Fact
from fleetcuda.history.database import FILE_NAME, DamageError, connect, transaction
from fleetcuda.history.events import TREND_NIGHTS, Event, Night, RunLabel
from fleetcuda.history.snapshot import Snapshot
from fleetcuda.history.times import now

Stored = TypeVar("Stored", bound=Fact)


class Sighting(Fact):
    """What the last drift run noted of a target, beside its snapshot."""

    status: str
    seen: datetime | None = None
    #: The sections that are unseen, each with when it was last seen.
    missing: dict[str, datetime | None] = {}
    #: The state of each run whose changes have been reported, by the run's id.
    runs: dict[str, str] = {}
    #: The state of each finding's acceptance, by the finding's key.
    acceptances: dict[str, str] = {}


@dataclass(frozen=True)
class LastKnown:
    """What the history has of one target. One that was never seen has no snapshot."""

    sighting: Sighting
    snapshot: Snapshot | None


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    @classmethod
    @contextmanager
    def open(cls, folder: Path, *, create: bool = False) -> Iterator["History"]:
        """Open the history in an inventory's state folder. Raises InputError."""
        if not create and not cls.exists(folder):
            raise InputError(f"this inventory has no history in {folder.parent} yet; `fleetcuda drift` starts it")
        with connect(folder / FILE_NAME) as database:
            yield cls(database)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / FILE_NAME).exists()

    @classmethod
    def recent_nights_in(cls, folder: Path) -> list[Night]:
        """Read the nights for the trend, without creating a history where there is none."""
        if not cls.exists(folder):
            return []
        with cls.open(folder) as history:
            return history.recent_nights()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self.database)

    def first_and_last_run(self) -> tuple[datetime | None, datetime | None]:
        query = "SELECT (SELECT min(time) FROM runs), (SELECT max(time) FROM runs)"
        first, last = self.database.execute(query).fetchone()
        return (None, None) if first is None else (_time(first), _time(last))

    def known(self) -> dict[str, LastKnown]:
        """Read the last known state of every target, and nothing of earlier nights."""
        snapshots = self._snapshots("until IS NULL")
        return {
            name: LastKnown(parse(Sighting, sighting), snapshots.get(name))
            for name, sighting in self.database.execute("SELECT name, sighting FROM targets")
        }

    def snapshots_at(self, time: datetime) -> dict[str, Snapshot]:
        return self._snapshots("since <= ? AND (until IS NULL OR until > ?)", time.timestamp(), time.timestamp())

    def names(self) -> list[str]:
        query = "SELECT name FROM targets UNION SELECT target FROM events"
        return [name for (name,) in self.database.execute(query)]

    def events(self, since: datetime | None = None) -> Iterator[Event]:
        """Yield the events, with the oldest first."""
        query = "SELECT time, kind, target, key, before, after, run FROM events WHERE time >= ? ORDER BY time, rowid"
        for time, kind, target, key, before, after, run in self.database.execute(query, [_seconds(since)]):
            label = parse(RunLabel, run) if run else None
            yield Event(time=_time(time), kind=kind, target=target, key=key, before=before, after=after, run=label)

    def nights(self, since: datetime | None = None) -> list[Night]:
        query = "SELECT time, statuses, changed FROM runs WHERE time >= ? ORDER BY time"
        return [
            Night(time=_time(time), statuses=json.loads(statuses), changed=changed)
            for time, statuses, changed in self.database.execute(query, [_seconds(since)])
        ]

    def recent_nights(self) -> list[Night]:
        return self.nights(now() - timedelta(days=TREND_NIGHTS + 1))

    def add_night(self, night: Night, events: Iterable[Event]) -> None:
        time = night.time.timestamp()
        self.database.execute("INSERT INTO runs VALUES (?, ?, ?)", [time, json.dumps(night.statuses), night.changed])
        self.database.executemany(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                (
                    time,
                    each.kind,
                    each.target,
                    each.key,
                    each.before,
                    each.after,
                    _dumped(each.run),
                )
                for each in events
            ),
        )

    def set_sightings(self, sightings: Mapping[str, Sighting]) -> None:
        rows = ((name, sighting.model_dump_json()) for name, sighting in sightings.items())
        self.database.executemany("INSERT OR REPLACE INTO targets VALUES (?, ?)", rows)

    def set_snapshot(self, name: str, snapshot: Snapshot, time: datetime) -> None:
        data = snapshot.model_dump_json().encode()
        digest = hashlib.sha256(data).digest()
        self._end_span(name, time)
        self.database.execute(
            "INSERT OR IGNORE INTO snapshots (digest, data) VALUES (?, ?)", [digest, zlib.compress(data)]
        )
        self.database.execute(
            "INSERT INTO spans SELECT ?, id, ?, NULL FROM snapshots WHERE digest = ?", [name, time.timestamp(), digest]
        )

    def retire(self, name: str, time: datetime) -> None:
        """Forget the present state of a target that is gone. Its past is kept as long as any other."""
        self._end_span(name, time)
        self.database.execute("DELETE FROM targets WHERE name = ?", [name])

    def forget(self, before: datetime) -> None:
        """Delete what is older than this time. A target's last known state stays, however old it is."""
        limit = [before.timestamp()]
        released = self.database.execute("SELECT snapshot FROM spans WHERE until < ?", limit).fetchall()
        self.database.execute("DELETE FROM spans WHERE until < ?", limit)
        self.database.executemany(
            "DELETE FROM snapshots WHERE id = ? AND NOT EXISTS (SELECT 1 FROM spans WHERE snapshot = snapshots.id)",
            released,
        )
        for table in ("runs", "events"):
            self.database.execute(f"DELETE FROM {table} WHERE time < ?", limit)

    def _end_span(self, name: str, time: datetime) -> None:
        self.database.execute("UPDATE spans SET until = ? WHERE target = ? AND until IS NULL", [time.timestamp(), name])

    def _snapshots(self, condition: str, *parameters: float) -> dict[str, Snapshot]:
        query = f"SELECT target, id, data FROM spans JOIN snapshots ON id = snapshot WHERE {condition}"
        by_id: dict[int, Snapshot] = {}
        by_target = {}
        for target, number, data in self.database.execute(query, parameters):
            if number not in by_id:
                by_id[number] = parse(Snapshot, zlib.decompress(data))
            by_target[target] = by_id[number]
        return by_target


def parse(model: type[Stored], text: str | bytes) -> Stored:
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise DamageError(f"a stored {model.__name__.lower()} cannot be read") from None


def _dumped(label: RunLabel | None) -> str | None:
    return label.model_dump_json() if label else None


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0
