"""Runs scripts on the controller itself."""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fleetcuda.remote.transport import Streams, UnreachableError

_REAP_TRIES = 200


class LocalTransport:
    @asynccontextmanager
    async def shell(self, script: bytes) -> AsyncIterator[Streams]:
        loop = asyncio.get_running_loop()
        try:
            # In a session of its own, nothing in the script can reach the user's terminal.
            child, pipes = await loop.subprocess_exec(
                lambda: asyncio.subprocess.SubprocessStreamProtocol(1 << 16, loop),
                *("/bin/sh", "-s"),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise UnreachableError(f"cannot start a shell: {error.strerror}") from None
        assert pipes.stdin and pipes.stdout and pipes.stderr
        try:
            pipes.stdin.write(script)
            pipes.stdin.close()
            yield Streams(pipes.stdout, pipes.stderr)
        finally:
            if child.get_returncode() is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.get_pid(), signal.SIGKILL)
            # Closing before asyncio has reaped the child makes it log a warning. Under sudo it may outlive us.
            for _ in range(_REAP_TRIES):
                if child.get_returncode() is None:
                    await asyncio.sleep(0.01)
            with suppress(PermissionError):
                child.close()
