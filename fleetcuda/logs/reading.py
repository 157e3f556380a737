"""A log as lines of bounded length, whatever its size and encoding."""

import gzip
import io
import json
import select
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, cast

from fleetcuda.errors import InputError
from fleetcuda.logs.scanning import lines_of

STANDARD_INPUT = Path("-")
_GZIP = b"\x1f\x8b"


def read_log(path: Path) -> Iterator[str]:
    """Yield the lines of a log, which may be compressed. The path `-` is standard input. Raises InputError."""
    try:
        with nullcontext(_standard_input()) if path == STANDARD_INPUT else path.open("rb") as file:
            yield from _decoded(file)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def is_piped(seconds: float) -> bool:
    """Does standard input have something to read? A script may leave it open and idle, so this does not wait long."""
    try:
        file = _standard_input()
        return not file.isatty() and bool(select.select([file], [], [], seconds)[0] and file.peek(1))
    except (OSError, InputError):
        return False


def _standard_input() -> io.BufferedReader:
    if sys.stdin is None:
        raise InputError("standard input is closed")
    return cast(io.BufferedReader, sys.stdin.buffer)


def _decoded(file: io.BufferedReader) -> Iterator[str]:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    # A log that was truncated under its writer begins with zeros, which say nothing of its encoding.
    encoding = json.detect_encoding(stream.peek(4)[:4].removeprefix(bytes(4)))
    text = io.TextIOWrapper(cast(IO[bytes], stream), encoding, errors="replace", newline="")
    yield from lines_of(text)
    text.detach()  # or it would close standard input
