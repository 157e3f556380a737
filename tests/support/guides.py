"""The guides in docs/guides, as steps to carry out."""

import re
from pathlib import Path

GUIDES = Path(__file__).parents[2] / "docs/guides"


def blocks(name):
    return re.findall(r"^```(\w+)\n(.*?)^```", (GUIDES / f"{name}.md").read_text(), re.MULTILINE | re.DOTALL)


def files(name):
    """A block that is not shell is a file, named in its first line."""
    return {text.partition("\n")[0].removeprefix("# "): text for kind, text in blocks(name) if kind != "sh"}


def commands(name):
    """Each line, with the exit code that its comment promises."""
    lines = [line for kind, text in blocks(name) if kind == "sh" for line in text.splitlines()]
    return [(line, int((re.search(r"#.*exits with (\d+)", line) or [0, 0])[1])) for line in lines]
