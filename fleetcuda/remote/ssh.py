"""Runs scripts over an open SSH connection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncssh

from fleetcuda.remote.transport import Streams, UnreachableError

_SESSION_RETRY_SECONDS = 0.2
_SESSION_RETRIES = 5


class SshTransport:
    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        self._connection = connection
        self._open_sessions = 0

    @asynccontextmanager
    async def shell(self, script: bytes) -> AsyncIterator[Streams]:
        process = await self._open_session()
        self._open_sessions += 1
        try:
            process.stdin.write(script)
            process.stdin.write_eof()
            yield Streams(process.stdout, process.stderr)
            if self._connection.is_closed():
                raise ConnectionResetError
        except asyncssh.Error as error:
            raise ConnectionResetError from error
        finally:
            self._open_sessions -= 1
            process.close()

    async def _open_session(self) -> asyncssh.SSHClientProcess[bytes]:
        """Where sshd's MaxSessions is lower than our own limit, wait for one of our sessions to end."""
        retries = _SESSION_RETRIES
        while True:
            try:
                # Bytes, because asyncssh drops all output at the first invalid UTF-8.
                return await self._connection.create_process(
                    "sh -s", encoding=None, request_pty=False, x11_forwarding=False
                )
            except (asyncssh.Error, OSError) as error:
                if self._connection.is_closed() or not isinstance(error, asyncssh.ChannelOpenError):
                    raise UnreachableError("the connection was lost") from None
                retries = _SESSION_RETRIES if self._open_sessions else retries - 1
                if not retries:
                    raise UnreachableError(f"sshd refused a session: {error.reason}") from None
            await asyncio.sleep(_SESSION_RETRY_SECONDS)
