"""The history file: its schema, its migrations, and what to say when it cannot be used."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fleetcuda.errors import InputError

FILE_NAME = "history.sqlite"

_APPLICATION_ID = int.from_bytes(b"FCUD")
_BUSY_SECONDS = 60

# Step N takes the schema from version N to N + 1. Add steps; never edit one. Times are Unix seconds.
MIGRATIONS = [
    """
    CREATE TABLE runs (time REAL NOT NULL, statuses TEXT NOT NULL, changed INTEGER NOT NULL);
    CREATE INDEX runs_by_time ON runs (time);

    CREATE TABLE snapshots (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);

    CREATE TABLE spans (
        target TEXT NOT NULL, snapshot INTEGER NOT NULL REFERENCES snapshots, since REAL NOT NULL, until REAL
    );
    CREATE UNIQUE INDEX current_spans ON spans (target) WHERE until IS NULL;
    CREATE INDEX past_spans ON spans (until) WHERE until IS NOT NULL;
    CREATE INDEX spans_by_snapshot ON spans (snapshot);

    CREATE TABLE targets (name TEXT PRIMARY KEY, sighting TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE events (
        time REAL NOT NULL, kind TEXT NOT NULL, target TEXT NOT NULL, key TEXT NOT NULL,
        before TEXT, after TEXT, run TEXT
    );
    CREATE INDEX events_by_time ON events (time);

    CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, alert TEXT NOT NULL, delivered TEXT NOT NULL DEFAULT ''
    );
    CREATE TABLE alert_sources (name TEXT PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID
    """,
    # Snapshots now hold workloads' ids. Old ones are upgraded as they are read, so only the version changes.
    "SELECT 1",
    # Sightings now hold the states of acceptances, which an older fleetcuda would drop.
    "SELECT 1",
]


class DamageError(Exception):
    """The file is a database, but its content is not what was written."""


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    """Open and check the file, and migrate its schema. Any failure, also a later one, raises InputError."""
    try:
        if not path.exists():
            _create(path)
        elif not path.stat().st_size:
            raise DamageError("the file is empty")
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)) as database:
            database.execute("PRAGMA foreign_keys = ON")
            _prepare(database, path)
            yield database
    except (sqlite3.DatabaseError, zlib.error, json.JSONDecodeError, DamageError) as error:
        if isinstance(error, sqlite3.OperationalError) and not str(error).startswith("no such "):
            raise InputError(f"{path}: the history cannot be used: {error}") from None
        raise InputError(
            f"{path}: the history is damaged ({error}) and was left as it is. "
            "Restore it from a backup, or move it aside to start a new one."
        ) from None


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def _create(path: Path) -> None:
    """Create the file atomically, so that an empty file can only be a damaged one."""
    draft = path.with_name(f"{path.name}.new")
    with closing(sqlite3.connect(draft, isolation_level=None)) as database:
        _prepare(database, path)
    draft.replace(path)


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    version = _version(database, path)
    if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise DamageError(verdict.splitlines()[-1])
    if version < len(MIGRATIONS):
        with transaction(database):
            # Another process may have migrated while this one waited.
            for step in MIGRATIONS[_version(database, path) :]:
                for statement in step.split(";"):
                    database.execute(statement)
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(database: sqlite3.Connection, path: Path) -> int:
    owner, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != _APPLICATION_ID and (owner or version or tables):
        raise InputError(f"{path}: this is another program's database, and was left as it is. Move it aside.")
    if version > len(MIGRATIONS):
        raise InputError(
            f"{path}: a newer fleetcuda wrote this history (schema {version}; this one reads up to "
            f"{len(MIGRATIONS)}), and it was left as it is. Upgrade fleetcuda, or use another --state-dir."
        )
    return int(version)
