"""Splits the script's output into sections, and a section into records."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from fleetcuda.text import last_line

_BEGIN = re.compile(r"^(fleetcuda-[0-9a-f]+) begin ", re.MULTILINE)
_FLOODED = "printed too much"
_OUT_OF_MEMORY = re.compile("out of (space|memory)|cannot allocate", re.IGNORECASE)


@dataclass(frozen=True)
class Section:
    text: str = ""
    failure: str | None = None

    def records(self, kind: str, *key: str, fields: int) -> list[list[str]]:
        """What follows the key in the records of one kind. Output is untrusted: another shape is skipped."""
        if not (candidates := self._by_kind.get(kind)):
            return []
        wanted, start = list(key), len(key)
        return [record[start:] for record in candidates if len(record) == start + fields and record[:start] == wanted]

    def values(self, kind: str, *key: str) -> list[str]:
        return [record[0] for record in self.records(kind, *key, fields=1)]

    def first(self, kind: str, *key: str) -> str | None:
        return next(iter(self.values(kind, *key)), None)

    def number(self, kind: str, *key: str) -> int | None:
        return as_number(self.first(kind, *key) or "")

    def pairs(self, kind: str, *key: str) -> dict[str, str]:
        return {record[0]: record[1] for record in self.records(kind, *key, fields=2)}

    @cached_property
    def _by_kind(self) -> dict[str, list[list[str]]]:
        by_kind = defaultdict(list)
        for line in self.text.split("\n"):
            kind, *fields = line.split("\t")
            by_kind[kind].append(fields)
        return by_kind


def as_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def split_sections(output: str) -> dict[str, Section]:
    """A section that the output breaks off in is left out."""
    if not (first := _BEGIN.search(output)):
        return {}
    marker = first[1]
    _, *chunks = f"\n{output}".split(f"\n{marker} begin ")
    if chunks and f"\n{marker} end\n" not in f"{chunks[-1]}\n" and f"\n{marker} done" not in chunks[-1]:
        chunks.pop()
    return {name: _section(rest, marker) for name, _, rest in (chunk.partition("\n") for chunk in chunks)}


def _section(chunk: str, marker: str) -> Section:
    chunk = f"\n{chunk}".partition(f"\n{marker} done")[0]
    if f"{marker} flood" in chunk:
        return Section(failure=_FLOODED)
    text, ended, ending = chunk.partition(f"\n{marker} ending\n")
    if not ended:
        return Section(failure=_why_unended(chunk.strip()))
    said, _, status = ending.strip().rpartition("\n")
    if status == "0":
        return Section(text.strip("\n"))
    return Section(failure=": ".join(filter(None, [f"failed with exit status {status[:8]}", last_line(said)])))


def _why_unended(words: str) -> str:
    """The words are those of the shell that gathered the output, which says nothing when it is killed."""
    if _OUT_OF_MEMORY.search(words):
        return _FLOODED
    return f"could not be run: {last_line(words)}" if words else "timed out"
