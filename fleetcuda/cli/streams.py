"""Standard output and error that cannot break off the work: a rollout, or the report files still to be written."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from fleetcuda.cli.exits import Exit

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Outlet(io.FileIO):
    """After a failed write, it drops the rest."""

    failure: OSError | None = None

    def write(self, data: "ReadableBuffer", /) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return memoryview(data).nbytes


@contextmanager
def steady_streams() -> Iterator[None]:
    """A reader that leaves, like `head`, is no failure. Output that was lost otherwise has its own exit code."""
    if (sys.stdout, sys.stderr) != (sys.__stdout__, sys.__stderr__):
        yield  # whoever replaced them is in charge of them
        return
    sys.stdout, outlet = _steady(sys.stdout or _nowhere(1))
    sys.stderr, _ = _steady(sys.stderr or _nowhere(2))
    try:
        yield
    finally:
        sys.stdout.flush()
        if outlet.failure and outlet.failure.errno != errno.EPIPE:
            print(f"error: standard output is incomplete: {outlet.failure.strerror}", file=sys.stderr)
            sys.exit(Exit.OUTPUT_LOST)


def _nowhere(descriptor: int) -> TextIO:
    """For a stream that was closed. Its number must be taken, or a file or connection would get it."""
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    return open(descriptor, "w", encoding="utf-8", closefd=False)


def _steady(stream: TextIO) -> tuple[TextIO, _Outlet]:
    """What a host sends need not fit the terminal's encoding."""
    outlet = _Outlet(stream.fileno(), "w", closefd=False)
    by_line = bool(stream.line_buffering or getattr(stream, "write_through", False))
    text = io.TextIOWrapper(io.BufferedWriter(outlet), stream.encoding, "backslashreplace", line_buffering=by_line)
    return text, outlet
