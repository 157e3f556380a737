"""The fleet table's content, shared by the terminal, Markdown and CSV."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fleetcuda import hostsets
from fleetcuda.cuda.picks import Tool
from fleetcuda.cuda.releases import release
from fleetcuda.facts import Facts
from fleetcuda.probe import Probe
from fleetcuda.results import Status, TargetResult
from fleetcuda.rules import Severity

HEADINGS = ("GPUs", "Driver", "Toolkits", "nvcc", "Torch")
UNKNOWN, NONE = "?", "-"

_MARKETING = re.compile(r"^(NVIDIA|Tesla) (?!device)|GeForce | Blackwell.*| Generation| (Workstation|Server) Edition")


@dataclass(frozen=True)
class Row:
    """Targets that look alike. `cause` is their finding codes, and what is unseen, unjudged or accepted."""

    names: tuple[str, ...]
    status: Status
    cells: tuple[str, ...]
    cause: str

    @cached_property
    def targets(self) -> str:
        return hostsets.fold(self.names)


def headings(probes: Sequence[Probe]) -> list[str]:
    return [*HEADINGS, *(probe.column for probe in probes if probe.column)]


def cells(result: TargetResult, probes: Sequence[Probe]) -> tuple[str, ...]:
    facts = result.facts
    if facts is None:
        return ("",) * len(headings(probes))
    custom = [facts.custom.get(probe.name) for probe in probes if probe.column]
    toolkits = (each.parts["nvcc"] for each in facts.toolkits or () if "nvcc" in each.parts)
    torches = (env.torch.cuda or "cpu" for env in facts.python or () if env.torch)
    return (
        _gpus(facts),
        facts.driver or (NONE if facts.gpus == () else UNKNOWN),
        UNKNOWN if facts.toolkits is None else _releases(toolkits),
        _active_nvcc(result, facts),
        UNKNOWN if facts.python is None else _releases(torches),
        *(UNKNOWN if value is None else " ".join(value.split()) or NONE for value in custom),
    )


def fold_rows(results: Iterable[TargetResult], probes: Sequence[Probe]) -> list[Row]:
    """Give targets that look alike one row. The worst status comes first, and within it the smallest rows."""
    alike: dict[tuple[Status, tuple[str, ...], str], list[str]] = {}
    for result in results:
        codes = dict.fromkeys(each.code for each in result.findings if each.severity is not Severity.INFO)
        unjudged = f"{len(result.unchecked):,} not judged" if result.unchecked else ""
        accepted = f"{len(result.accepted):,} accepted" if result.accepted else ""
        cause = "; ".join(filter(None, [", ".join(codes), result.reason, unjudged, accepted]))
        alike.setdefault((result.status, cells(result, probes), cause), []).append(result.target.name)
    rows = [Row(tuple(names), *key) for key, names in alike.items()]
    return sorted(rows, key=lambda row: (list(Status).index(row.status), len(row.names)))


def summary(results: Sequence[TargetResult]) -> list[tuple[Status, int]]:
    counts = Counter(result.status for result in results)
    return [(status, counts[status]) for status in Status if counts[status]]


def _gpus(facts: Facts) -> str:
    if facts.gpus is None:
        return UNKNOWN
    counts = Counter(_MARKETING.sub("", gpu.name) for gpu in facts.gpus)
    return ", ".join(f"{number}x {name}" for name, number in counts.items()) or NONE


def _active_nvcc(result: TargetResult, facts: Facts) -> str:
    """Name every release of nvcc that some tool in some workload would run."""
    picks = [
        pick
        for toolchain in result.toolchains
        for pick in toolchain.picks.values()
        if toolchain.workload.definite and toolchain.uses(pick.tool)
    ]
    versions = [pick.nvcc.version for pick in picks if pick.nvcc]
    unknown = (
        facts.logins is None or not picks or any(Tool.SHELL in toolchain.unknown for toolchain in result.toolchains)
    )
    return _releases(versions) if versions or not unknown else UNKNOWN


def _releases(versions: Iterable[str | None]) -> str:
    known = {(release(version) or (0, 0), str(release(version) or version or UNKNOWN)) for version in versions}
    return " ".join(text for _, text in sorted(known)) or NONE
