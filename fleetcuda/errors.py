"""The error for bad input, which ends a command with exit code 2."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Arguments or a file are wrong. The message is complete and meant for the user."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing where no choice is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""
