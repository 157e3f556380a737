"""An open master connection, and the sessions that run through its socket."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from fleetcuda.remote import shell
from fleetcuda.remote.children import Child, run_on_terminal
from fleetcuda.remote.transport import Reader, SessionTurns, Streams, UnreachableError, feed

_SSH_FAILED = 255
_CHECK_SECONDS = 5
_MORE_THAN_SSH_SAYS = 4096


@dataclass
class _Resumed:
    """A stream whose first bytes have been read already."""

    first: bytes
    rest: Reader

    async def read(self, n: int = -1, /) -> bytes:
        first, self.first = self.first, b""
        return first or await self.rest.read(n)


class Master:
    """An ssh master connection. One without a `process` is the user's, and outlives us."""

    def __init__(self, socket: str, process: Child | None = None, *, needed_a_person: bool = False) -> None:
        self.needed_a_person = needed_a_person
        self._process = process
        self._turns = SessionTurns()
        # No config, so nothing meant for interactive use applies. Where the socket fails, ssh would
        # log in anew; the ProxyCommand stops that.
        self._ssh = ("ssh", f"-F{os.devnull}", f"-S{socket.replace('%', '%%')}", "-oProxyCommand=false")
        self._draining = asyncio.create_task(_drain(process.stderr)) if process else None

    @property
    def proxy_command(self) -> str:
        """The ProxyCommand that reaches another host through this one."""
        return f"{shell.join(self._ssh).replace('%', '%%')} -W '[%h]:%p' master"

    async def answers(self) -> bool:
        child = await Child.start(*self._ssh, "-Ocheck", "master")
        try:
            await asyncio.wait_for(child.ended.wait(), _CHECK_SECONDS)
        except TimeoutError:
            return False
        finally:
            await child.end()
        return child.status == 0

    def is_closed(self) -> bool:
        return self._process is not None and self._process.status is not None

    def close(self) -> None:
        if self._draining:
            self._draining.cancel()

    async def wait_closed(self) -> None:
        if self._process:
            await self._process.end()

    @asynccontextmanager
    async def shell(self, script: bytes, upload: Path | None = None) -> AsyncIterator[Streams]:
        session, streams = await self._open_session(script, upload)
        try:
            with self._turns.open():
                yield streams
                if session.stdout.at_eof():
                    await session.ended.wait()
                    if session.status == _SSH_FAILED and not await self.answers():
                        raise ConnectionResetError
        finally:
            await session.end()

    async def terminal(self, command: str) -> int:
        return await run_on_terminal(*self._ssh, "-tt", "-q", "master", command)

    async def _open_session(self, script: bytes, upload: Path | None) -> tuple[Child, Streams]:
        """Start a script, and wait for its first output: only that shows that sshd has granted the session."""
        async for _ in self._turns.tries():
            session = await Child.start(*self._ssh, "-T", "master", "sh -s")
            try:
                await feed(session.stdin, script, upload)
                first, errors = await _first_words(session)
                if first or len(errors) == _MORE_THAN_SSH_SAYS:
                    return session, Streams(_Resumed(first, session.stdout), _Resumed(errors, session.stderr))
                errors = errors or await session.stderr.read(1 << 16)
            except BaseException:
                await session.end()
                raise
            if b"Control socket connect" in errors or not await self.answers():
                await session.end()
                raise UnreachableError("the connection was lost")
            if b"Session open refused" not in errors:
                return session, Streams(session.stdout, _Resumed(errors, session.stderr))
            await session.end()
        raise UnreachableError("sshd refused a session")


async def _first_words(session: Child) -> tuple[bytes, bytes]:
    """Wait for the first output on either stream. A login that fills standard error would block before the other."""
    printed = asyncio.create_task(session.stdout.read(1))
    said = asyncio.create_task(session.stderr.readexactly(_MORE_THAN_SSH_SAYS))
    try:
        await asyncio.wait([printed, said], return_when=asyncio.FIRST_COMPLETED)
        if not said.done() or said.exception():
            await printed
    finally:
        printed.cancel()
        said.cancel()
        first, errors = await asyncio.gather(printed, said, return_exceptions=True)
    if isinstance(errors, asyncio.IncompleteReadError):
        errors = errors.partial
    return first if isinstance(first, bytes) else b"", errors if isinstance(errors, bytes) else b""


async def _drain(stream: Reader) -> None:
    while await stream.read(1 << 16):
        pass
