"""Local processes that a transport starts, and never leaves behind."""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from fleetcuda.remote.refusals import unless_out_of_files

_REAP_SECONDS = 2


class Child(asyncio.subprocess.SubprocessStreamProtocol):
    """A local process in its own session, so that neither it nor Ctrl-C reaches the other through the terminal."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    _process: asyncio.SubprocessTransport

    def __init__(self) -> None:
        super().__init__(1 << 16, asyncio.get_running_loop())
        #: Set when it has ended, even if its own children still hold the pipes.
        self.ended = asyncio.Event()

    @classmethod
    async def start(cls, *command: str, variables: Mapping[str, str] | None = None) -> Self:
        """Start a program with pipes for all three streams. Raises UnreachableError."""
        environment = {**os.environ, **(variables or {})}
        try:
            process, child = await asyncio.get_running_loop().subprocess_exec(
                cls, *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment, start_new_session=True
            )
        except OSError as error:
            raise unless_out_of_files(error, f"cannot start {command[0]}: {error.strerror}") from None
        child._process = process
        return child

    @property
    def status(self) -> int | None:
        return self._process.get_returncode()

    def process_exited(self) -> None:
        super().process_exited()
        self.ended.set()

    async def end(self) -> None:
        """Kill the process and its children, and close the pipes."""
        if self.status is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), signal.SIGKILL)
        # Closing before asyncio has reaped the child makes it log a warning. Under sudo it may outlive us.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.ended.wait(), _REAP_SECONDS)
        with suppress(PermissionError):
            self._process.close()


async def run_on_terminal(*command: str) -> int:
    """Hands the user's terminal to a program, and returns its exit status as a shell would."""
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, lambda: None)
    try:
        status = await (await asyncio.create_subprocess_exec(*command)).wait()
    finally:
        loop.remove_signal_handler(signal.SIGINT)
    return status if status >= 0 else 128 - status
