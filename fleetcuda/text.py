"""Small helpers for text that people read."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """Show control characters as escapes, so that a host cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def decode(data: bytes) -> str:
    return data.decode("utf-8", errors="replace")


def last_line(text: str, limit: int = 200) -> str:
    """What a failing program said last, which is usually why."""
    return text.strip().rpartition("\n")[2].strip()[:limit]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(items: Iterable[str], limit: int | None = None) -> str:
    """`a, b and c`, or `a, b and 3 more`."""
    words = list(dict.fromkeys(items))
    if limit is not None and len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
