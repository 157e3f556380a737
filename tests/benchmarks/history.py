"""The history's size, speed and safety after a year: python -m tests.benchmarks.history"""

import os
import random
import shutil
import signal
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from fleetcuda.history.database import FILE_NAME
from fleetcuda.history.recording import compare, record
from fleetcuda.history.store import History
from fleetcuda.inventory import Selection
from tests.support.nights import START, changed, large_fleet, record_night, result_for, with_kernel

TARGETS, NIGHTS, CHANGING = 1000, 365, 10
ROUNDS, KILLS = 7, 40


def upgrade(result, night):
    """A new kernel and new versions of ten Python packages."""
    (env,) = result.facts.python
    packages = env.packages | {name: f"{night}.0.{number}" for number, name in enumerate(list(env.packages)[:10])}
    facts = changed(with_kernel(result.facts, f"6.8.0-{night}"), python=(changed(env, packages=packages),))
    return result_for(result.target, facts)


def live_a_year(folder, inventory, results):
    """Leaves the history of the first two nights in `young`, and of all in `old`. Returns the results for each."""
    chance = random.Random(0)
    (folder / "old").mkdir()
    with History.open(folder / "old", create=True) as history:
        for night in range(NIGHTS):
            if night == 2:
                young = list(results)
                shutil.copytree(folder / "old", folder / "young")
            for index in chance.sample(range(TARGETS), CHANGING) if night else ():
                results[index] = upgrade(results[index], night)
            drift = record_night(history, inventory, results, START + timedelta(days=night))
            assert len(drift.changes) == (11 * CHANGING if night else 0)
    return {"young": young, "old": results}


def tonight(results):
    """Fresh results, with nothing cached in them, of which 1% have changed."""
    return [upgrade(each, NIGHTS) if index < CHANGING else replace(each) for index, each in enumerate(results)]


def run(folder, inventory, results, before_writing=lambda: None):
    """All that `drift` does with the history: open and check it, compare, store and prune."""
    with History.open(folder) as history:
        comparison = compare(history, inventory, Selection(), results, START + timedelta(days=NIGHTS))
        before_writing()
        with history.transaction():
            record(history, comparison, inventory.drift.keep_days)


def fresh_copy(folder, name):
    shutil.rmtree(folder / "copy", ignore_errors=True)
    copy = shutil.copytree(folder / name, folder / "copy")
    with (copy / FILE_NAME).open("rb") as file:
        os.fsync(file.fileno())
    return copy


def timings(folder, inventory, fleets):
    """Medians in seconds, taking turns after one warm-up each."""
    seconds = {name: [] for name in fleets}
    for _ in range(ROUNDS + 1):
        for name, results in fleets.items():
            copy, results = fresh_copy(folder, name), tonight(results)
            start = time.perf_counter()
            run(copy, inventory, results)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(samples[1:]) for name, samples in seconds.items()}


def content(folder):
    with History.open(folder) as history:
        assert history.database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        tables = ("runs", "snapshots", "spans", "targets", "events")
        return [history.database.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


def kill_while_writing(copy, inventory, results, delay):
    """Kills a run `delay` seconds after it starts to write, or never. Returns for how long it wrote."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        run(copy, inventory, results, lambda: os.write(writer, b"."))
        os.write(writer, b".")
        os._exit(0)
    os.close(writer)
    os.read(reader, 1)
    start = time.perf_counter()
    time.sleep(delay) if delay is not None else os.read(reader, 1)
    seconds = time.perf_counter() - start
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(reader)
    return seconds


def kills(folder, inventory, results):
    """How many kills left the history as it was, with the night added, and as neither."""
    before = content(folder / "old")
    span = kill_while_writing(fresh_copy(folder, "old"), inventory, results, None)
    after, left = content(folder / "copy"), []
    for number in range(KILLS):
        kill_while_writing(fresh_copy(folder, "old"), inventory, results, 1.5 * span * number / KILLS)
        found = content(folder / "copy")
        left.append("before" if found == before else "after" if found == after else "torn")
    return [left.count(outcome) for outcome in ("before", "after", "torn")]


def main(folder):
    inventory, results = large_fleet(folder, TARGETS)
    fleets = live_a_year(folder, inventory, results)
    print(f"{TARGETS:,} targets, {NIGHTS} nights, {CHANGING} targets changing each night")
    print(f"database: {(folder / 'old' / FILE_NAME).stat().st_size / 1e6:.1f} MB")
    seconds = timings(folder, inventory, fleets)
    young, old = seconds["young"], seconds["old"]
    print(f"one more night: {young:.2f} s after 2 nights, {old:.2f} s after {NIGHTS}: {old / young:.2f} times")
    before, after, torn = kills(folder, inventory, tonight(fleets["old"]))
    print(f"{KILLS} kills: {before} left the history as it was, {after} with the night added, {torn} neither")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
