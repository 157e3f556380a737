"""Accepted findings in words."""

from collections.abc import Iterable

from fleetcuda import hostsets
from fleetcuda.results import TargetResult


def tell_accepted(results: Iterable[TargetResult]) -> list[tuple[str, str]]:
    """Folded names, and a sentence."""
    alike: dict[str, dict[str, None]] = {}
    for result in results:
        for each in result.accepted:
            until = f" until {each.expires}" if each.expires else ""
            alike.setdefault(f"{each.code} is accepted{until}: {each.reason}", {})[result.target.name] = None
    return [(hostsets.fold(names), sentence) for sentence, names in alike.items()]
