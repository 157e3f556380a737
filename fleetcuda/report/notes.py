"""Sentences about targets, such as why they are unseen. Targets with the same sentence share it."""

from collections.abc import Iterable
from typing import NamedTuple

from fleetcuda import hostsets
from fleetcuda.history.events import Unseen
from fleetcuda.history.peers import Outlier
from fleetcuda.history.times import format_time
from fleetcuda.results import TargetResult
from fleetcuda.text import count, listing

_LONGEST_NAMES = 40

# What the sections of the probe collect, where their names do not say it.
_SECTION_WORDS = {
    "system": "system facts",
    "driver": "driver state",
    "gpus": "GPUs",
    "guests": "Docker or Podman containers",
    "node": "node's driver",
    "runs": "journal of runs",
    "found-logins": "logins",
    "gpu-holders": "GPU processes",
    "python": "Python environments",
    "python-search": "Python environments",
    "folders": "toolkit folders",
    "loader": "loader settings",
    "job-settings": "job settings",
    "gpu-binaries": "GPU binaries",
    "from-outside": "files",
}


class Note(NamedTuple):
    targets: str
    sentence: str


#: Notes under their titles.
Notes = dict[str, list[Note]]


def fold_notes(sentences: Iterable[tuple[str, str]]) -> list[Note]:
    """Turn pairs of a target's name and a sentence into one note for each sentence."""
    names: dict[str, list[str]] = {}
    for name, sentence in sentences:
        names.setdefault(sentence, []).append(name)
    return [Note(hostsets.fold(group), sentence) for sentence, group in names.items()]


def brief_names(names: Iterable[str], longest: int = _LONGEST_NAMES) -> str:
    """Fold the names, or count them where they would not fit a headline. One name is always given."""
    distinct = set(names)
    folded = hostsets.fold(distinct)
    return folded if len(folded) <= longest or len(distinct) == 1 else count(len(distinct), "target")


def accepted_notes(results: Iterable[TargetResult]) -> list[Note]:
    sentences = []
    for result in results:
        for each in result.accepted:
            is_partial = any((other.code, other.subject) == (each.code, each.subject) for other in result.findings)
            where = f" in {listing(each.workloads, 4)}" if is_partial else ""
            until = f" until {each.expires}" if each.expires else ""
            sentences.append((result.target.name, f"{each.code} is accepted{where}{until}: {each.reason}"))
    return fold_notes(sentences)


def unchecked_notes(results: Iterable[TargetResult]) -> list[Note]:
    return fold_notes((result.target.name, note) for result in results for note in result.unchecked)


def outlier_notes(outliers: Iterable[Outlier]) -> list[Note]:
    return [
        Note(
            hostsets.fold(each.targets),
            f"{each.key}: {each.value}, where {each.agreeing:,} of {each.peers:,} in {each.among} have {each.usual}",
        )
        for each in outliers
    ]


def unseen_notes(unseen: Iterable[Unseen]) -> list[Note]:
    """List the newly unseen first."""
    return fold_notes((each.target, describe_unseen(each)) for each in sorted(unseen, key=lambda each: not each.new))


def describe_unseen(unseen: Unseen) -> str:
    when = f"unseen since {format_time(unseen.since)}" if unseen.since else "never seen"
    if not unseen.sections:
        return f"{when}: {unseen.reason}"
    reason = unseen.reason.removeprefix(f"{', '.join(unseen.sections)}: ")
    return f"answered, but with its {unseen_parts(unseen)} {when}: {reason}"


def unseen_parts(unseen: Unseen) -> str:
    return listing((_SECTION_WORDS.get(section, section) for section in unseen.sections), 2)
