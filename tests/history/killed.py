"""Records a night again and again, dying by SIGKILL at each SQL statement in turn. Prints what each death left."""

import itertools
import os
import shutil
import signal
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from fleetcuda.history.store import History
from tests.support.nights import START, large_fleet, record_night, with_kernel


def content(folder):
    with History.open(folder) as history:
        return list(history.database.iterdump())


def record_until(statement, folder, inventory, results):
    counter = itertools.count()
    with History.open(folder) as history:
        # With so small a cache, pages reach the file before the commit, and only the journal can undo them.
        history.database.execute("PRAGMA cache_size = 1")
        history.database.set_trace_callback(
            lambda _: next(counter) == statement and os.kill(os.getpid(), signal.SIGKILL)
        )
        record_night(history, inventory, results, START + timedelta(days=1))
        history.nights()


def main(folder):
    inventory, results = large_fleet(folder, 8)
    (first := folder / "first").mkdir()
    with History.open(first, create=True) as history:
        record_night(history, inventory, results, START)
    results = [replace(each, facts=with_kernel(each.facts, "6.9.1")) for each in results]
    record_until(None, shutil.copytree(first, folder / "second"), inventory, results)
    before, after = content(first), content(folder / "second")
    for statement in itertools.count():
        copy = shutil.copytree(first, folder / str(statement))
        if not (child := os.fork()):
            record_until(statement, copy, inventory, results)
            os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            return
        left = content(copy)
        print("before" if left == before else "after" if left == after else "torn", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
