"""Version ranges as people write them, held against versions as drivers, kernels and wheels spell them."""

import re
from contextlib import suppress
from functools import lru_cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

# A number after a dash is a kernel's build only after three others: "12.8-13.0" is meant as a span.
_BARE = re.compile(r"\d+(\.\d+)*([-+.]?[a-z][\w.+-]*)?|\d+\.\d+\.\d+-\d[\w.+-]*|cpu")


def parse_range(text: str) -> str:
    """Normalise a range to `*`, the beginning of a version, or comparisons with commas. Raises ValueError."""
    tidy = re.sub(r"\.[x*]$", "", text.strip().lower().removeprefix("v")) if text.strip()[:1] not in "=!" else text
    if tidy == "*" or _BARE.fullmatch(tidy):
        return tidy
    comparisons = re.sub(r"(?<=[\w*])\s*,?\s*(?=[<>!~]|==)", ",", text.strip()).replace(" ", "")
    with suppress(InvalidSpecifier):
        if len(SpecifierSet(comparisons)):
            return comparisons
    raise ValueError(f'"{text}" is not a version range; write it like "13.0" or ">=580.65, <591"')


@lru_cache(maxsize=4096)
def allows(wanted: str, version: str) -> bool:
    """Tell whether a parsed range allows a version. "13.0" allows 13.0.88, and "13.1" does not allow 13.10."""
    if wanted == "*" or re.match(rf"{re.escape(wanted)}($|[-+._])", version.lower()):
        return True
    try:
        return SpecifierSet(specifier(wanted)).contains(_comparable(version), prereleases=True)
    except (InvalidSpecifier, InvalidVersion):
        return False


def specifier(wanted: str) -> str:
    """Spell the range as pip reads it."""
    if wanted == "*" or not _BARE.fullmatch(wanted):
        return wanted.removeprefix("*")
    return f"=={wanted}.*" if re.fullmatch(r"[\d.]+", wanted) else f"=={wanted}"


def _comparable(version: str) -> Version:
    """Parse a version leniently. A kernel such as 6.8.0-45-generic counts as 6.8.0-45."""
    try:
        return Version(version)
    except InvalidVersion:
        numbers = re.match(r"\d+(\.\d+)*(-\d+)?", version)
        return Version(numbers[0] if numbers else "")
