"""A drift run: survey, compare, record and alert, in the order that loses no change."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fleetcuda.alerts import Destination, deliver
from fleetcuda.history.drift import Drift
from fleetcuda.history.location import locked
from fleetcuda.history.outbox import AlertOn, Outbox
from fleetcuda.history.recording import compare, record
from fleetcuda.history.store import History
from fleetcuda.history.times import format_time, now
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.probe import Probe
from fleetcuda.report.alert import alert_for
from fleetcuda.report.content import Report
from fleetcuda.results import TargetResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DriftRun:
    inventory: Inventory
    selection: Selection
    probes: Sequence[Probe]
    folder: Path
    destinations: Sequence[Destination]
    alert_on: AlertOn
    dry_run: bool
    #: The options with which the run connects, for the commands in its report.
    connecting: Sequence[str] = ()

    @contextmanager
    def carried_out(
        self, survey: Callable[[], Sequence[TargetResult]], on_wait: Callable[[], None]
    ) -> Iterator[tuple[Report, Drift]]:
        """Survey, compare, record and alert, and yield the report.

        The lock is held until the context ends, so that an older report is never written over a newer one.
        """
        with locked(self.folder, on_wait), History.open(self.folder, create=True) as history:
            comparison = compare(history, self.inventory, self.selection, survey(), now())
            drift, outbox = comparison.drift, Outbox(history)
            if comparison.clock_was_wrong:
                log.warning("the history's last run is dated %s; a clock was wrong", format_time(drift.time))
            report = Report(self.inventory, drift.time, drift.results, self.probes, drift, connecting=self.connecting)
            if not self.dry_run:
                with history.transaction():
                    record(history, comparison, self.inventory.drift.keep_days)
                    if outbox.is_due(drift, self.alert_on, has_destinations=bool(self.destinations)):
                        outbox.add(alert_for(report), drift.time)
            for failure in deliver(outbox, self.destinations, drift.time):
                log.warning("%s", failure)
            yield replace(report, nights=history.recent_nights(), undelivered=len(outbox.waiting())), drift
