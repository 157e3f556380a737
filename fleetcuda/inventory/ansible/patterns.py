"""Ansible's way to write hosts: `gpu[01:16]`, `rack-[a:f]`, `gpu01:2222`."""

import itertools
import math
import re
from collections.abc import Sequence
from string import ascii_letters

from fleetcuda import hostsets

_RANGE = re.compile(r"\[([^\[\]]*)\]")
_BOUNDS = re.compile(r"(\d{0,18}|[a-zA-Z]):(\d{1,18}|[a-zA-Z])(?::([1-9]\d{0,17}))?", re.ASCII)
_WITH_PORT = re.compile(
    r"(?:\[(?P<ipv6>[\w.%]*:[\w.%]*:[\w:.%]*)\]|(?P<host>(?:\[[^\]]*\]|[^:\[\]])+)):(?P<port>\d{1,5})"
)


def hosts_and_port(pattern: str) -> tuple[list[str], int | None]:
    """Raises ValueError."""
    if parts := _WITH_PORT.fullmatch(pattern):
        return ansible_ranges(parts["ipv6"] or parts["host"]), int(parts["port"])
    return ansible_ranges(pattern), None


def ansible_ranges(pattern: str) -> list[str]:
    """Raises ValueError."""
    pieces = _RANGE.split(pattern)
    if any(set("[],") & set(piece) for piece in pieces[::2]):
        raise ValueError(f'"{pattern[:80]}" is not a host name, or has an unmatched bracket')
    choices = [_members(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
    if math.prod(map(len, choices)) > hostsets.MAX_TARGETS:
        raise ValueError(f'"{pattern[:80]}" stands for more names than the limit of {hostsets.MAX_TARGETS:,}')
    return list(map("".join, itertools.product(*choices)))


def _members(span: str) -> Sequence[str]:
    if ":" not in span:
        return hostsets.expand(f"[{span}]")  # our own [01-16], which Ansible refuses
    bounds = _BOUNDS.fullmatch(span)
    if not bounds or bounds[1].isalpha() != bounds[2].isalpha():
        raise ValueError(f'"[{span}]" is not a range; write it like [01:16] or [a:f]')
    first, last, step = bounds[1] or "0", bounds[2], int(bounds[3] or 1)
    if not first.isalpha():
        padded = first if first.startswith("0") else str(int(first))
        return hostsets.expand(f"[{padded}-{last}/{step}]")
    if not (letters := ascii_letters[ascii_letters.index(first) : ascii_letters.index(last) + 1 : step]):
        raise ValueError(f'the range "[{span}]" runs backwards')
    return letters
