"""The numbers behind the HTML report's rack map, version spread and trend."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from fleetcuda import hostsets
from fleetcuda.history.events import TREND_NIGHTS, Night
from fleetcuda.history.state import torch_cuda
from fleetcuda.history.versions import Versions
from fleetcuda.results import Status, TargetResult

_VERSIONS_SHOWN = 6


@dataclass(frozen=True)
class Segment:
    label: str
    number: int
    percent: float
    targets: str = ""


@dataclass(frozen=True)
class Day:
    """One day of the trend. `shares` is empty without a run, and `changed` is relative to the busiest day."""

    day: date
    shares: Sequence[Segment]
    changed: Segment


def natural(text: str) -> list[tuple[str, int]]:
    """Return a sort key under which r2 comes before r10."""
    return [(word, int(number or 0)) for word, number in re.findall(r"(\D*)(\d{0,18})", text)]


def racks(results: Iterable[TargetResult]) -> dict[str, list[TargetResult]]:
    by_rack: dict[str, list[TargetResult]] = {}
    for result in results:
        by_rack.setdefault(result.target.rack or "", []).append(result)
    return {name: by_rack[name] for name in sorted(by_rack, key=lambda name: (not name, natural(name)))}


def version_spread(results: Iterable[TargetResult]) -> dict[str, list[Segment]]:
    """Count the commonest versions of the driver, nvcc and the rest. A target with two versions counts for both."""
    spread: dict[str, dict[str, list[str]]] = {}
    for result in results:
        versions = Versions.of(result)
        found_by_title: dict[str, Iterable[str | None]] = {
            "Driver": [versions.driver],
            "nvcc in use": versions.nvcc or (),
            "Toolkits installed": versions.toolkits or (),
            "torch": (env.packages.get("torch") for env in versions.python),
            "torch's CUDA": map(torch_cuda, versions.python),
            "Kernel": [versions.kernel],
        }
        for title, found in found_by_title.items():
            by_version = spread.setdefault(title, {})
            for version in dict.fromkeys(filter(None, found)):
                by_version.setdefault(version, []).append(result.target.name)
    return {title: _shares(by_version) for title, by_version in spread.items() if by_version}


def _shares(by_version: dict[str, list[str]]) -> list[Segment]:
    ranked = sorted(by_version.items(), key=lambda entry: -len(entry[1]))
    if len(rest := ranked[_VERSIONS_SHOWN:]) > 1:
        ranked[_VERSIONS_SHOWN:] = [(f"{len(rest):,} others", [name for _, names in rest for name in names])]
    total = sum(len(names) for _, names in ranked)
    return [Segment(label, len(names), 100 * len(names) / total, hostsets.fold(names)) for label, names in ranked]


def trend(nights: Iterable[Night], today: date) -> list[Day]:
    """List the recent days. Each has the statuses of its last run, and the changed targets of all its runs."""
    last: dict[date, Night] = {}
    changed: Counter[date] = Counter()
    days = [today - timedelta(days=back) for back in reversed(range(TREND_NIGHTS))]
    for night in nights:
        if (day := night.time.astimezone().date()) in days:
            last[day] = night
            changed[day] += night.changed
    if not last:
        return []
    tallest = max(1, *(sum(night.statuses.values()) for night in last.values()))
    busiest = max(1, *changed.values())
    return [
        Day(
            day,
            [
                Segment(status, number, 100 * number / tallest)
                for status in Status
                if day in last and (number := last[day].statuses.get(status))
            ],
            Segment("changed", changed[day], 100 * changed[day] / busiest),
        )
        for day in days
    ]
