"""The manual's worked examples, as steps to carry out.

A code block belongs to a guide if its opening fence names one, as in "```sh guide=first-survey". A guide's blocks are
taken from top to bottom, and from its pages in the order of their names.
"""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def _marked_blocks():
    """Each as its language, its guide and its text."""
    for page in sorted(DOCS.rglob("*.md")):
        yield from re.findall(r"^```(\w+) guide=(\S+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def names():
    return sorted({guide for _, guide, _ in _marked_blocks()})


def blocks(name):
    return [(kind, text) for kind, guide, text in _marked_blocks() if guide == name]


def files(name):
    """A block that is not shell is a file, named in its first line."""
    return {text.partition("\n")[0].removeprefix("# "): text for kind, text in blocks(name) if kind != "sh"}


def commands(name):
    """Each line, with the exit code that its comment promises."""
    lines = [line for kind, text in blocks(name) if kind == "sh" for line in text.splitlines()]
    return [(line, int((re.search(r"#.*exits with (\d+)", line) or [0, 0])[1])) for line in lines]
