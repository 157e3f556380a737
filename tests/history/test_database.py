import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fleetcuda.history import database
from fleetcuda.history.location import locked
from tests.support.nights import seen, upgraded_nvvm, with_kernel


def query(site, statement):
    with closing(sqlite3.connect(site.database, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_equal_states_are_stored_once(recorded):
    for _ in range(3):
        recorded.night()
    assert query(recorded, "SELECT count(*) FROM snapshots") == [(3,)]
    assert query(recorded, "SELECT count(*) FROM spans") == [(6,)]


def test_retention_forgets_the_past_and_keeps_the_last_known_state(recorded):
    recorded.configure("[drift]\nkeep_days = 2")
    recorded.fleet["gpu02"] = "connection refused"
    for number in range(8):
        recorded.fleet["gpu01"] = with_kernel(seen("gpu01"), f"6.9.{number}")
        recorded.night()
    events = recorded.run("history", "--format", "json").json["events"]
    assert [each["after"] for each in events] == ["6.9.5", "6.9.6", "6.9.7"]
    assert query(recorded, "SELECT count(*) FROM snapshots") == [(3 + 4,)]
    assert "the history starts on 2026-03-07" in recorded.run("diff", "2026-03-02", "now").err
    recorded.fleet["gpu02"] = with_kernel(seen("gpu01"), "7.0")
    assert recorded.changes() == {("gpu02", "kernel"): ("6.8.0", "7.0")}


def overwrite(offset):
    def damage(site):
        with site.database.open("r+b") as file:
            file.seek(offset)
            file.write(b"\xff" * 64)

    return damage


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (overwrite(0), "is damaged"),
        (overwrite(4096), "is damaged"),
        (lambda site: site.database.write_bytes(site.database.read_bytes()[:20000]), "is damaged"),
        (lambda site: query(site, "UPDATE snapshots SET data = substr(data, 1, 99)"), "is damaged"),
        (lambda site: query(site, "UPDATE targets SET sighting = '{'"), "is damaged"),
        (lambda site: query(site, "DROP TABLE targets"), "is damaged"),
        (lambda site: query(site, "PRAGMA user_version = 99"), "a newer fleetcuda"),
        (lambda site: query(site, "PRAGMA application_id = 0"), "another program's"),
    ],
)
def test_an_unusable_database_is_named_and_left_alone(recorded, damage, words):
    damage(recorded)
    before = recorded.database.read_bytes()
    night = recorded.night()
    assert (night.code, night.out) == (2, "")
    assert words in night.err
    assert str(recorded.database) in night.err
    assert recorded.database.read_bytes() == before


def test_a_migration_keeps_the_history(recorded, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, "CREATE TABLE later AS SELECT * FROM targets"])
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    assert recorded.night().code == 1
    assert query(recorded, "PRAGMA user_version") == [(len(database.MIGRATIONS),)]
    assert query(recorded, "SELECT count(*) FROM later") == [(7,)]


def test_a_migration_that_fails_changes_nothing(recorded, monkeypatch):
    before = recorded.database.read_bytes()
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, "DELETE FROM events; NONSENSE"])
    assert recorded.night().code == 2
    assert recorded.database.read_bytes() == before


def test_a_state_folder_that_cannot_be_made(site):
    night = site.night("--state-dir", site.inventory)
    assert (night.code, "--state-dir" in night.err) == (2, True)


def test_kill_9_before_any_statement_leaves_the_history_whole(tmp_path):
    command = [sys.executable, "-m", "tests.history.killed", tmp_path]
    outcomes = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert outcomes.count("before") > 30
    assert outcomes[-1] == "after"
    assert set(outcomes) == {"before", "after"}


def test_overlapping_runs_take_turns_and_report_a_change_once(site):
    site.inventory.write_text('[[hosts]]\nname = "here"\ntransport = "local"')
    playbook, value = site.folder / "probe.toml", site.folder / "value"
    playbook.write_text(f'name = "mine"\n[[probes]]\nname = "value"\nrun = "cat {value}"')
    command = [sys.executable, "-m", "fleetcuda", "drift", site.inventory, "--playbook", playbook, "--format", "csv"]
    value.write_text("old")
    subprocess.run(command, capture_output=True, check=False)
    value.write_text("new")
    with locked(site.database.parent, pytest.fail):
        runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"]
        assert all("waiting for another drift run" in run.stderr.readline() for run in runs)
    assert sorted(run.communicate()[0].count("here,probe value,old,new") for run in runs) == [0, 1]
