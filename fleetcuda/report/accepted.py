"""Accepted findings in words."""

from collections.abc import Iterable

from fleetcuda import hostsets
from fleetcuda.results import TargetResult
from fleetcuda.text import listing


def tell_accepted(results: Iterable[TargetResult]) -> list[tuple[str, str]]:
    """Folded names, and a sentence."""
    alike: dict[str, dict[str, None]] = {}
    for result in results:
        for each in result.accepted:
            is_partial = any((other.code, other.subject) == (each.code, each.subject) for other in result.findings)
            where = f" in {listing(each.workloads, 4)}" if is_partial else ""
            until = f" until {each.expires}" if each.expires else ""
            alike.setdefault(f"{each.code} is accepted{where}{until}: {each.reason}", {})[result.target.name] = None
    return [(hostsets.fold(names), sentence) for sentence, names in alike.items()]
