"""A run as a textfile for the node exporter of Prometheus."""

from collections import Counter, defaultdict

from fleetcuda.history.versions import Versions
from fleetcuda.report.content import Report
from fleetcuda.results import Status
from fleetcuda.text import printable

_INFO = ("driver", "kernel", "nvcc")


class _Gauges:
    """Collects samples. Each names its inventory and command, so that several files can share a folder."""

    def __init__(self, report: Report) -> None:
        self._common = {"inventory": report.inventory.name, "command": "drift" if report.drift else "survey"}
        self._samples: dict[tuple[str, str], list[tuple[dict[str, str], float]]] = defaultdict(list)

    def set(self, name: str, description: str, value: float, **labels: str) -> None:
        self._samples[name, description].append((self._common | labels, value))

    def text(self) -> str:
        from prometheus_client import CollectorRegistry, Gauge, generate_latest  # slow to load, and seldom needed

        registry = CollectorRegistry()
        for (name, description), samples in self._samples.items():
            gauge = Gauge(f"fleetcuda_{name}", description, list(samples[0][0]), registry=registry)
            for labels, value in samples:
                gauge.labels(*map(printable, labels.values())).set(value)
        return generate_latest(registry).decode()


def prometheus_text(report: Report) -> str:
    gauges = _Gauges(report)
    gauges.set("last_run_timestamp_seconds", "When the run ended.", report.time.timestamp())
    statuses = Counter(result.status for result in report.results)
    for status in Status:
        gauges.set("targets", "Targets with this status.", statuses[status], status=status.value)
    for result in report.results:
        target, versions = result.target.name, Versions.of(result).by_name()
        info = {name: versions.get(name, "") for name in _INFO}
        gauges.set("target_status", "1 for the target's status.", 1, target=target, status=result.status.value)
        gauges.set("target_info", "Always 1.", 1, target=target, rack=result.target.rack or "", **info)
        for name, findings in (("findings", result.findings), ("accepted_findings", result.accepted)):
            for (code, severity), number in Counter((each.code, each.severity.value) for each in findings).items():
                description = f"The target's {name.replace('_', ' ')} with this code."
                gauges.set(name, description, number, target=target, code=code, severity=severity)
    if drift := report.drift:
        changes = Counter(change.target for change in drift.changes)
        gauges.set("changed_targets", "Targets that changed since the run before.", len(changes))
        gauges.set("unseen_targets", "Targets that were not seen, or not whole.", len(drift.unseen))
        gauges.set("undelivered_alerts", "Alerts that wait for the next run.", report.undelivered)
        for target, number in changes.items():
            gauges.set("changes", "The target's changes since the run before.", number, target=target)
        for each in drift.unseen:
            since = each.since.timestamp() if each.since else 0
            gauges.set("unseen_since_timestamp_seconds", "When it was last seen, or 0.", since, target=each.target)
    return gauges.text()
