"""Drift from peers: the odd one out in a rack or a group."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fleetcuda.facts import Fact
from fleetcuda.history.versions import Versions
from fleetcuda.results import TargetResult
from fleetcuda.rules import Severity

_FEWEST_PEERS = 3
_ONE_ODD_IN = 5


class Outlier(Fact):
    """Odd ones out: `targets` have `value` for `key`, where `agreeing` of the `peers` in `among` have `usual`."""

    targets: tuple[str, ...]
    key: str
    value: str
    usual: str
    among: str
    agreeing: int
    peers: int


def find_outliers(results: Sequence[TargetResult]) -> list[Outlier]:
    """Find the targets that differ from most of their peers. Each is named once for a key, among its closest peers.

    A majority is no norm for a target if most of it has an error that the target lacks.
    """
    versions = {result.target.name: Versions.of(result).by_name() for result in results}
    errors = {
        result.target.name: {
            each.code for each in (*result.findings, *result.accepted) if each.severity is Severity.ERROR
        }
        for result in results
    }
    named: set[tuple[str, str]] = set()
    outliers = []
    for among, names in sorted(_peer_groups(results), key=lambda group: len(group[1])):
        for key in dict.fromkeys(key for name in names for key in versions[name]):
            values = {name: versions[name][key] for name in names if key in versions[name]}
            usual, agreeing = Counter(values.values()).most_common(1)[0]
            if len(values) < _FEWEST_PEERS or len(values) - agreeing > max(1, len(values) // _ONE_ODD_IN):
                continue
            odd: dict[str, list[str]] = {}
            errors_of_majority = Counter(frozenset(errors[name]) for name, value in values.items() if value == usual)
            for name, value in values.items():
                if value == usual or (name, key) in named:
                    continue
                worse_off = sum(number for codes, number in errors_of_majority.items() if not codes <= errors[name])
                if 2 * worse_off <= agreeing:
                    named.add((name, key))
                    odd.setdefault(value, []).append(name)
            outliers += [
                Outlier(
                    targets=tuple(targets),
                    key=key,
                    value=value,
                    usual=usual,
                    among=among,
                    agreeing=agreeing,
                    peers=len(values),
                )
                for value, targets in odd.items()
            ]
    return sorted(outliers, key=lambda outlier: outlier.targets)


def _peer_groups(results: Sequence[TargetResult]) -> Iterator[tuple[str, list[str]]]:
    """Yield each rack and group with its targets. Hosts, nodes and containers do different work, so are kept apart."""
    nodes = {result.target.host.name for result in results if result.target.container is not None}
    groups: dict[tuple[str, str], list[str]] = {}
    for target in (result.target for result in results):
        if target.guest:
            continue  # images differ on purpose
        kind = "container" if target.container is not None else "node" if target.name in nodes else "host"
        places = [f"group {group}" for group in target.groups] + ([f"rack {target.rack}"] if target.rack else [])
        for place in places or ["the fleet"]:
            groups.setdefault((place, kind), []).append(target.name)
    return ((place, names) for (place, _), names in groups.items())
