"""What SSH and local execution have in common: feed `sh -s`, and read its output within limits."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

CONTAINER_STOPPED = "the container is stopped"

_BEAT = b"\0"  # from tether.sh, and no sign that the script is getting on
_CHUNK = 1 << 16
_UPLOAD_PIECE = 1 << 18
_MARKER_REACH = 128
_LAST_WORDS_SECONDS = 1
_SESSION_RETRY_SECONDS = 0.2
_SESSION_TRIES = 5


class UnreachableError(Exception):
    """Nothing ran on the target.

    The reason names no host, so that equal failures fold into one row. The detail may.
    """

    def __init__(self, reason: str, detail: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.detail = detail


class NoShellError(UnreachableError):
    """A container runs, and nothing can be run in it."""


class ContainerStoppedError(Exception):
    """The container exists and is not running, which is not a failure."""


@dataclass(frozen=True)
class Limits:
    """How long a script may run, how long it may be silent, and how much it may print."""

    seconds: float = 30
    silent_seconds: float = 30
    output_bytes: int = 16 << 20


class Reader(Protocol):
    async def read(self, n: int = ..., /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...

    async def drain(self) -> None: ...

    def write_eof(self) -> None: ...


async def feed(writer: Writer, script: bytes, upload: Path | None) -> None:
    """Send a script, and then a file piece by piece. A reader that has gone says why in its output."""
    with suppress(ConnectionError):
        writer.write(script)
        if upload:
            with upload.open("rb") as file:
                while piece := file.read(_UPLOAD_PIECE):
                    writer.write(piece)
                    await writer.drain()
        writer.write_eof()


@dataclass(frozen=True)
class Streams:
    stdout: Reader
    stderr: Reader


class Transport(Protocol):
    def shell(self, script: bytes, upload: Path | None = None) -> AbstractAsyncContextManager[Streams]:
        """Start `sh -s` on the script, with the file after it. Leaving the context closes the streams."""

    async def terminal(self, command: str) -> int:
        """Run a command on the user's terminal, and return its exit status. Raises UnreachableError."""


class SessionTurns:
    """Lets a session wait for another of ours to end, where sshd's MaxSessions is lower than our own limit."""

    def __init__(self) -> None:
        self._open = 0

    @contextmanager
    def open(self) -> Iterator[None]:
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1

    async def tries(self) -> AsyncIterator[None]:
        """Yield once for each try. There are five, and the count starts again while a session of ours is open."""
        failures = 0
        while True:
            yield
            failures = 0 if self._open else failures + 1
            if failures == _SESSION_TRIES:
                return
            await asyncio.sleep(_SESSION_RETRY_SECONDS)


@dataclass(frozen=True)
class Output:
    stdout: bytes
    stderr: bytes
    cut_short: str | None


class _FloodError(Exception):
    pass


async def collect(
    transport: Transport,
    script: bytes,
    limits: Limits,
    end: re.Pattern[bytes],
    *,
    upload: Path | None = None,
    watch: Callable[[bytearray], None] | None = None,
) -> Output:
    """Read until `end` or the end of output. Waiting for the latter alone would let a stray child hold us.

    `watch` sees standard output each time that it grows, and may take bytes out of it.
    """
    stdout, stderr, cut_short = bytearray(), bytearray(), None

    async def read(reader: Reader, buffer: bytearray) -> None:
        while chunk := await reader.read(_CHUNK):
            if buffer is stderr and not chunk.strip(_BEAT):
                continue
            buffer += chunk
            if watch and buffer is stdout:
                watch(buffer)
            if not silence.expired():
                silence.reschedule(asyncio.get_running_loop().time() + limits.silent_seconds)
            if len(stdout) + len(stderr) > limits.output_bytes:
                del buffer[limits.output_bytes :]  # so that equal floods fold
                raise _FloodError
            if end.search(buffer, max(0, len(buffer) - len(chunk) - _MARKER_REACH)):
                return

    try:
        async with (
            asyncio.timeout(limits.seconds) as deadline,
            asyncio.timeout(limits.silent_seconds) as silence,
            transport.shell(script, upload) as streams,
        ):
            await _read_both(read(streams.stdout, stdout), read(streams.stderr, stderr))
    except TimeoutError:
        cut_short = (
            f"did not finish within {limits.seconds:g} s"
            if deadline.expired()
            else f"hung: no output for {limits.silent_seconds:g} s"
        )
    except _FloodError:
        cut_short = f"flooded: sent more than {limits.output_bytes / (1 << 20):g} MiB"
    except ConnectionError:
        cut_short = "the connection was lost"
    return Output(_drained(stdout), _drained(stderr), cut_short)


def _drained(buffer: bytearray) -> bytes:
    """Empty a buffer and return its content. An exception's frames could otherwise hold it for many more targets."""
    content = bytes(buffer)
    buffer.clear()
    return content


async def _read_both(stdout: Coroutine[None, None, None], stderr: Coroutine[None, None, None]) -> None:
    """Read both streams until standard output ends, and allow the last words on standard error a moment more."""
    main, side = asyncio.create_task(stdout), asyncio.create_task(stderr)
    try:
        done, _ = await asyncio.wait([main, side], return_when=asyncio.FIRST_COMPLETED)
        if main not in done:
            side.result()
        await main
        await asyncio.wait([side], timeout=_LAST_WORDS_SECONDS)
    finally:
        main.cancel()
        side.cancel()
        await asyncio.gather(main, side, return_exceptions=True)
