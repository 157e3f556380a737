"""One drift run against the history: read the last known states, compare, and store."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from fleetcuda.history.drift import Comparison, Drift
from fleetcuda.history.store import History
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.results import TargetResult


def compare(
    history: History, inventory: Inventory, selection: Selection, results: Sequence[TargetResult], time: datetime
) -> Comparison:
    _, previous = history.first_and_last_run()
    if previous and time <= previous:
        time = previous + timedelta(seconds=1)  # the clock was set back, and runs must stay in order
    return Comparison(inventory, selection, results, history.known(), time, previous)


def record(history: History, comparison: Comparison, keep_days: int) -> Drift:
    """Call it inside a transaction, together with whatever must be stored with the run or not at all."""
    drift = comparison.drift
    for name, snapshot in comparison.snapshots.items():
        history.set_snapshot(name, snapshot, drift.time)
    for name in comparison.retired:
        history.retire(name, drift.time)
    history.set_sightings(comparison.sightings)
    history.add_night(comparison.night, drift.events())
    history.forget(drift.time - timedelta(days=keep_days))
    return drift
