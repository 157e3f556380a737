"""The rules' signs, as patterns that match however a line was wrapped.

A sign's weight says how strongly it points to its rule: 3 for the usual cause, 2 for a likely one and 1 for a possible
one. Several rules may have the same sign. Blanks, line breaks and the kind of quote do not matter. `#` is a number or
a version, and `*` is a name or a path: anything short that has no quote or colon in it. Where one sign lies within
another, only the longer one counts.

The texts are those of the tools themselves: from builds on the test rack, from the strings in torch, FlashInfer and
libcudart, and for the driver, Triton's ptxas and glibc from logs in public reports.
"""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from fleetcuda.rules import RULES

# A line with one of these is no error of a build, whatever else it says.
_HARMLESS = (
    *(
        "cannot remove",
        "cannot access",
        "cannot stat '",
        "cannot stat \u2018",
        "grep:",
        "cat:",
        "find:",
        "sed: can't read",
    ),
    *("-- Looking for", "-- Performing Test"),
)
_QUOTES = "'\"`\u2018\u2019"
# What a wrap puts between any two characters: blanks, uv's and rich's bars, or JSON's backslash.
_BREAK = r"[\s\\\u2502\u2503]*+"
_WILDCARDS = {"#": rf"[0-9](?:{_BREAK}[0-9.])*", "*": rf"[^:{_QUOTES}]{{0,200}}?"}
_NOT_IN_SKELETON = b" \t\n\r\v\f\\'\"`"


@dataclass(frozen=True)
class Sign:
    """`weights` has the codes that it points to."""

    text: str
    weights: dict[str, int]

    @cached_property
    def parts(self) -> list[bytes]:
        """What the skeleton of a text must hold for the pattern to be worth trying, the rarest first."""
        return sorted((skeleton(part) for part in re.split("[#*]", self.text)), key=len, reverse=True)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Whole words only. The look back follows the first letter, so that the search can skip to that."""
        characters = self.text.replace(" ", "")
        first, *rest = (_WILDCARDS.get(c) or (f"[{_QUOTES}]" if c in _QUOTES else re.escape(c)) for c in characters)
        start = rf"{first}(?<![\w.+-].)" if characters[0].isalnum() else first
        end = r"(?!\w)" if characters[-1].isalnum() else ""
        return re.compile(_BREAK.join([start, *rest]) + end)


def skeleton(text: str) -> bytes:
    """Without all that a wrap, or the style of quotes, could change."""
    return text.encode("ascii", "ignore").translate(None, _NOT_IN_SKELETON)


@cache
def signs() -> list[Sign]:
    weights: dict[str, dict[str, int]] = {}
    for rule in RULES.values():
        for text, weight in rule.signs.items():
            weights.setdefault(text, {})[rule.code] = weight
    return [Sign(text, each) for text, each in weights.items()]


@cache
def harmless() -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, _HARMLESS))})")


@cache
def as_extended_regex() -> str:
    """All signs for `grep -E`. Its wildcards take only a short name or a path, so that no other words leave a host."""
    wildcards = {"#": "[0-9][0-9.]*", "*": "[-A-Za-z0-9_.+/]{0,100}", " ": " *", "'": "[^ ]{1,3}"}
    return "|".join(
        "".join(wildcards.get(c) or (f"\\{c}" if c in ".[()+?{|^$\\" else c) for c in sign.text) for sign in signs()
    )
