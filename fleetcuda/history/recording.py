"""One drift run against the history: read the last known states, compare, and store."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from fleetcuda.history.drift import Comparison, Drift
from fleetcuda.history.store import History
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.results import TargetResult

_LONGEST_GAP = timedelta(days=31)


def compare(
    history: History, inventory: Inventory, selection: Selection, results: Sequence[TargetResult], time: datetime
) -> Comparison:
    _, previous = history.first_and_last_run()
    return Comparison(inventory, selection, results, history.known(), time, previous)


def record(history: History, comparison: Comparison, keep_days: int) -> Drift:
    """Store a run. Call it inside a transaction, together with whatever must be stored with the run."""
    drift = comparison.drift
    for name, snapshot in comparison.snapshots.items():
        history.set_snapshot(name, snapshot, drift.time)
    for name in comparison.retired:
        history.retire(name, drift.time)
    history.set_sightings(comparison.sightings)
    history.add_night(comparison.night, drift.events())
    # One run with its clock far ahead must not make all the others look old.
    leapt = drift.previous is not None and comparison.clock - drift.previous > _LONGEST_GAP
    if not leapt:
        history.forget(comparison.clock - timedelta(days=keep_days))
    return drift
