"""`gpu[01-64]`: expanding ranges to names, and folding names back into valid input."""

import itertools
import math
import re
from collections.abc import Iterable

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

MAX_TARGETS = 100_000

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?:/([1-9]\d{0,17}))?)?", re.ASCII)
_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^,])+")


def split(patterns: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    return [term.strip() for term in _TERM.findall(patterns) if term.strip()]


def size(patterns: str) -> int:
    """How many names the patterns stand for, without building them. Raises ValueError."""
    total = 0
    for pattern in split(patterns):
        if set("[]") & set(_BRACKETS.sub("", pattern)):
            raise ValueError(f'"{pattern}" has an unmatched bracket')
        total += math.prod(sum(len(_range(span)) for span in _spans(spans)) for spans in _BRACKETS.findall(pattern))
    if total > MAX_TARGETS:
        raise ValueError(f'"{patterns[:80]}" stands for {total:,} names; the limit is {MAX_TARGETS:,}')
    return total


def expand(patterns: str) -> list[str]:
    """The names in the order written, so that two ranges can be paired. Raises ValueError."""
    size(patterns)
    names: list[str] = []
    for pattern in split(patterns):
        pieces = _BRACKETS.split(pattern)
        choices = [_numbers(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        names += map("".join, itertools.product(*choices))
    return names


def fold(names: Iterable[str]) -> str:
    """A name with another script's digits stands alone: ClusterShell would rewrite them."""
    names = set(names)
    apart = {name for name in names if not name.isascii() and re.search(r"(?![0-9])\d", name)}
    folded = str(NodeSet.fromlist(sorted(names - apart), resolver=RESOLVER_NOGROUP))
    return ",".join(filter(None, [folded, *sorted(apart)]))


def _spans(spans: str) -> list[str]:
    return spans.replace(" ", "").split(",")


def _range(span: str) -> range:
    match = _SPAN.fullmatch(span)
    if not match:
        raise ValueError(f'"[{span}]" is not a range; write it like [01-16] or [1,3,5-8]')
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first:
        raise ValueError(f'the range "[{span}]" runs backwards')
    return range(first, last + 1, step)


def _numbers(spans: str) -> list[str]:
    """Padded like the first number, so that [01-100] works, which ClusterShell refuses."""
    return [str(number).zfill(len(span.partition("-")[0])) for span in _spans(spans) for number in _range(span)]
