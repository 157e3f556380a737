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
    """A file that notes its first failed write, and drops all output from then on."""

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
    """Keep a failed write from ending the command. Lost output has its own exit code, unless its reader left."""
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
    """Stand in for a closed stream. Its number must be taken, or a file or connection would get it."""
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    return open(descriptor, "w", encoding="utf-8", closefd=False)


def _steady(stream: TextIO) -> tuple[TextIO, _Outlet]:
    """Wrap a stream so that neither a failed write nor a character outside its encoding raises."""
    outlet = _Outlet(stream.fileno(), "w", closefd=False)
    by_line = bool(stream.line_buffering or getattr(stream, "write_through", False))
    text = io.TextIOWrapper(io.BufferedWriter(outlet), stream.encoding, "backslashreplace", line_buffering=by_line)
    return text, outlet
