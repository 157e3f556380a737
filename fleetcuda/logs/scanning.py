"""Finds signs in a stream of lines, a window at a time, and ranks the causes that they point to."""

import io
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from typing import TextIO

from fleetcuda.logs.cleaning import clean
from fleetcuda.logs.signs import Sign, harmless, signs, skeleton

# A longer line is taken in pieces, which is no different from a wrap.
_LINE_CHARACTERS = 2000
_WINDOW_LINES = 1000
# No sign is wrapped over more lines than this.
_OVERLAP_LINES = 40
_SHOWN_CHARACTERS = 300
_SERVICE_START = re.compile(r"systemd\[\d+\]: Start(?:ed|ing) ")


@dataclass(frozen=True)
class Clue:
    """Why a log points to a finding. `run` is the line at which a service was last started before it, or 0."""

    code: str
    weight: int
    line_number: int
    line: str
    run: int = 0

    @property
    def rank(self) -> tuple[int, int, int]:
        """A service's latest run matters most, and within a run the first error: later ones follow from it."""
        return -self.weight, -self.run, self.line_number


def lines_of(file: TextIO) -> Iterator[str]:
    """The file must leave line endings as they are."""
    return iter(lambda: file.readline(_LINE_CHARACTERS), "")


def clues_in(text: str) -> list[Clue]:
    return scan(lines_of(io.StringIO(text, newline="")))


def scan(lines: Iterable[str]) -> list[Clue]:
    """The best clue to each cause, and the best cause first."""
    best: dict[str, Clue] = {}
    run = 0
    for window in _windows(iter(lines)):
        starts = [run, *window.service_starts()]
        for sign, match in window.matches():
            number = window.line_number(match.start())
            run = starts[bisect_right(starts, number) - 1]
            for code, weight in sign.weights.items():
                if code not in best or (-weight, -run, number) < best[code].rank:
                    best[code] = Clue(code, weight, number, window.excerpt(match), run)
        run = starts[-1]
    return sorted(best.values(), key=lambda clue: clue.rank)


class _Window:
    """Only what starts in `own` lines is reported. The others are there for what is wrapped across the edges."""

    def __init__(self, lines: list[str], own: range, first_number: int) -> None:
        self._lines, self._own, self._first_number = lines, own, first_number
        self._text = clean("\n".join([line.rstrip("\r\n") for line in lines]))

    def matches(self) -> Iterator[tuple[Sign, re.Match[str]]]:
        bones = skeleton(self._text)
        candidates = (sign for sign in signs() if all(part in bones for part in sign.parts))
        found = [(sign, match) for sign in candidates for match in sign.pattern.finditer(self._text)]
        covered = 0
        # A sign within another is less specific, and so is one that needs a wildcard for the same words.
        for sign, match in sorted(found, key=lambda each: (each[1].start(), -each[1].end(), -len(each[0].text))):
            inside, covered = match.end() <= covered, max(covered, match.end())
            if not inside and self._index(match.start()) in self._own and not harmless().search(self._around(match)):
                yield sign, match

    def service_starts(self) -> list[int]:
        places = (match.start() for match in _SERVICE_START.finditer(self._text))
        return [self.line_number(place) for place in places if self._index(place) in self._own]

    def line_number(self, place: int) -> int:
        return self._numbers[self._index(place)]

    def excerpt(self, match: re.Match[str]) -> str:
        """The lines of the match, less as much of their start as it takes to show it."""
        before = self._text[self._offsets[self._index(match.start())] : match.start()]
        lead = f"...{before[-100:]}" if len(before) > _SHOWN_CHARACTERS // 2 else before
        return " ".join((lead + self._around(match)[len(before) :]).replace("\u2502", " ").split())[:_SHOWN_CHARACTERS]

    def _around(self, match: re.Match[str]) -> str:
        return self._text[self._offsets[self._index(match.start())] : self._offsets[self._index(match.end()) + 1]]

    def _index(self, place: int) -> int:
        return bisect_right(self._offsets, place) - 1

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self._text.split("\n")), initial=0))

    @cached_property
    def _numbers(self) -> list[int]:
        """As grep counts: a progress bar's carriage returns start no new line."""
        return list(accumulate((line.endswith("\n") for line in self._lines), initial=self._first_number))


def _windows(lines: Iterator[str]) -> Iterator[_Window]:
    window: list[str] = []
    start, number = 0, 1
    while True:
        fresh = list(islice(lines, _WINDOW_LINES))
        window += fresh
        if len(fresh) < _WINDOW_LINES:
            yield _Window(window, range(start, len(window)), number)
            return
        yield _Window(window, range(start, len(window) - _OVERLAP_LINES), number)
        number += "".join(window[: -2 * _OVERLAP_LINES]).count("\n")
        window, start = window[-2 * _OVERLAP_LINES :], _OVERLAP_LINES
