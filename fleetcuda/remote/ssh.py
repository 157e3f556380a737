"""Runs scripts over an open SSH connection."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import asyncssh

from fleetcuda.remote.transport import SessionTurns, Streams, UnreachableError, feed


class SshTransport:
    def __init__(self, connection: asyncssh.SSHClientConnection, terminal: Callable[[str], Awaitable[int]]) -> None:
        self._connection = connection
        self._terminal = terminal
        self._turns = SessionTurns()

    @asynccontextmanager
    async def shell(self, script: bytes, upload: Path | None = None) -> AsyncIterator[Streams]:
        process = await self._open_session()
        try:
            with self._turns.open():
                await feed(process.stdin, script, upload)
                yield Streams(process.stdout, process.stderr)
            if self._connection.is_closed():
                raise ConnectionResetError
        except asyncssh.Error as error:
            raise ConnectionResetError from error
        finally:
            process.close()
            process.collect_output()  # or what was not read stays until Python's collector finds the connection

    async def terminal(self, command: str) -> int:
        return await self._terminal(command)

    async def _open_session(self) -> asyncssh.SSHClientProcess[bytes]:
        async for _ in self._turns.tries():
            try:
                # Bytes, because asyncssh drops all output at the first invalid UTF-8.
                return await self._connection.create_process(
                    "sh -s", encoding=None, request_pty=False, x11_forwarding=False
                )
            except (asyncssh.Error, OSError) as error:
                if self._connection.is_closed() or not isinstance(error, asyncssh.ChannelOpenError):
                    raise UnreachableError("the connection was lost") from None
                refusal = error.reason
        raise UnreachableError(f"sshd refused a session: {refusal}")
