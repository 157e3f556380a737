"""Ways to take a script's output while it is still running."""

from collections.abc import Callable
from typing import BinaryIO, Protocol

from fleetcuda.text import decode


class Sink(Protocol):
    def take(self, output: bytearray, start: int, end_marker: bytes) -> None:
        """Look at all the output so far. The script's own begins at `start`."""


class Lines:
    """Passes on each line once it is whole, and leaves it in the output."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._taken = 0

    def take(self, output: bytearray, start: int, end_marker: bytes) -> None:
        start = max(start, self._taken)
        self._taken = max(start, output.rfind(b"\n", start) + 1)
        own, ended, _ = bytes(output[start : self._taken]).partition(end_marker)
        # The marker brings a line break of its own.
        lines = own.split(b"\n")[:-1]
        for line in lines[:-1] if ended and lines[-1:] == [b""] else lines:
            self._on_line(decode(line))


class Download:
    """Moves the first `size` bytes to a file, so that they are never all in memory."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._left = size

    def take(self, output: bytearray, start: int, end_marker: bytes) -> None:
        taken = self._file.write(output[start : start + self._left])
        del output[start : start + taken]
        self._left -= taken
