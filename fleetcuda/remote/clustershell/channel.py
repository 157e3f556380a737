"""One ClusterShell gateway process, and the commands that run through it."""

import asyncio
import binascii
import itertools
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from fleetcuda.remote import shell
from fleetcuda.remote.children import Child
from fleetcuda.remote.clustershell import wire
from fleetcuda.remote.clustershell.relay import HEARTBEAT_SECONDS
from fleetcuda.remote.transport import Limits, UnreachableError
from fleetcuda.resources import source
from fleetcuda.text import decode

# Shorter than a target may stay silent, so that the gateway gets the blame.
_BEATS_MISSED = 5
_CHUNK = 1 << 16
# Enough for the controller to see a flood, and a bound on what a gateway may have to hold.
_MAX_BYTES = Limits.output_bytes + (1 << 20)
_WORDS_KEPT = 4096
_LAST_WORDS_SECONDS = 2
_WATCH = 1


class GatewayProgram:
    """A program on the last gateway. If its streams end and it has no `status`, the gateway was lost."""

    def __init__(self) -> None:
        self.stdout, self.stderr = asyncio.StreamReader(), asyncio.StreamReader()
        self.has_printed = False
        self.last_words = b""
        self.status: int | None = None
        self.is_wanted = True
        self.tag = secrets.token_hex(8)
        self.pid: int | None = None

    def hear(self, line: bytes) -> None:
        """Take one line from the relay. Raises ValueError."""
        kind, _, encoded = line.partition(b" ")
        data = binascii.a2b_base64(encoded)
        if kind == b"0":
            self.pid = int(data)
        elif kind == b"1" and self.is_wanted:
            self.has_printed = True
            self.stdout.feed_data(data)
        elif self.is_wanted:
            self.complain(data)

    def complain(self, data: bytes) -> None:
        self.last_words = (self.last_words + data)[-_WORDS_KEPT:]
        self.stderr.feed_data(data)

    def end(self, status: int | None) -> None:
        self.status = status
        self.stdout.feed_eof()
        self.stderr.feed_eof()


class Channel:
    """Sends orders to a gateway process, and hands its answers to the commands that they belong to."""

    def __init__(self, child: Child, python: str, settings: Mapping[str, object], on_loss: Callable[[], None]) -> None:
        self.orders_sent = 0
        self._child = child
        self._relay = shell.join([python, "-IS", "-c", source("remote/clustershell/relay.py")])
        self._settings = settings
        self._on_loss = on_loss
        self._numbers = itertools.count(_WATCH + 1)
        self._commands: dict[int, GatewayProgram] = {}
        self._users = 0
        self._is_retired = False
        self._last_words = b""
        self._open_files: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._hearing = asyncio.create_task(self._hear_errors())
        self._reading = asyncio.create_task(self._read())

    @property
    def last_words(self) -> str:
        return decode(self._last_words)

    def note(self, line: str) -> None:
        self._keep(f"{line}\n".encode())

    async def open(self, greeting: bytes) -> int | None:
        """Greet the gateway. Return how many files the last one may open, or None if it did not start.

        This starts the relay's watch, which also keeps idle gateways in between from hanging up.
        """
        self._child.stdin.write(greeting)
        self._order(_WATCH, f"{self._relay} watch")
        return await self._open_files

    @contextmanager
    def running(self, argv: Sequence[str], stdin: bytes) -> Iterator[GatewayProgram]:
        """Run a program on the last gateway, until the context is left. Raises UnreachableError."""
        if self._reading.done():
            raise UnreachableError("the connection was lost")
        number, command = next(self._numbers), GatewayProgram()
        self._commands[number] = command
        # An ending gateway kills the shell. The relay outlives that by a moment, to end its program.
        arguments = shell.join([command.tag, str(_MAX_BYTES), *argv])
        self._order(number, f"{self._relay} {arguments}; exit", stdin)
        self._users += 1
        try:
            yield command
        finally:
            self._users -= 1
            command.is_wanted = False
            if number in self._commands:
                self._end_if_unwanted(number)
            self._hang_up_if_done()

    def retire(self) -> None:
        """Hang up once the last of the running commands has ended."""
        self._is_retired = True
        self._hang_up_if_done()

    async def close(self) -> None:
        """Hang up now. A gateway ends all that it started when its input ends."""
        self._reading.cancel()
        self._hearing.cancel()
        await asyncio.gather(self._reading, self._hearing, return_exceptions=True)
        await self._child.end()

    def _hang_up_if_done(self) -> None:
        if self._is_retired and not self._users:
            self._child.stdin.close()

    def _order(self, number: int, text: str, stdin: bytes = b"") -> None:
        self.orders_sent += 1
        if not self._child.stdin.is_closing():
            self._child.stdin.write(wire.order(number, text, stdin, self._settings))

    def _end_if_unwanted(self, number: int) -> None:
        """Kill an abandoned command with another, as ClusterShell cannot. The tag shows that the process is ours."""
        command = self._commands[number]
        if command.pid and not command.is_wanted:
            del self._commands[number]
            command_line = f"{{ cat /proc/{command.pid}/cmdline || ps -ww -o args= -p {command.pid}; }} 2>/dev/null"
            self._order(next(self._numbers), f"{command_line} | grep -q {command.tag} && kill {command.pid}")

    async def _read(self) -> None:
        inbox = wire.Inbox()
        try:
            while data := await self._next_data():
                for message in inbox.messages(data):
                    self._take(message)
            await asyncio.wait([self._hearing], timeout=_LAST_WORDS_SECONDS)
        except (wire.ProtocolError, ValueError) as error:
            self.note(str(error))
        if not self._open_files.done():
            self._open_files.set_result(None)
        elif self._users or not self._is_retired:
            self._on_loss()
        for command in self._commands.values():
            command.end(None)
        self._commands.clear()
        await self._child.end()

    async def _next_data(self) -> bytes:
        """Wait for output, counting missed heartbeats and not seconds, so that a pause of ours is no failure."""
        missed = 0
        while missed < _BEATS_MISSED:
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    return await self._child.stdout.read(_CHUNK)
            except TimeoutError:
                missed += self._open_files.done()
        raise wire.ProtocolError("it fell silent")

    def _take(self, message: Any) -> None:
        """Pass a message to the command that it is about. Raises ProtocolError or ValueError."""
        if message.type == "ERR":
            raise wire.ProtocolError(message.reason)
        number = getattr(message, "srcid", 0)
        if number == _WATCH:
            self._take_from_watch(message)
        elif not (command := self._commands.get(number)):
            return
        elif message.type == "OUT":
            command.hear(wire.line_of(message))
            self._end_if_unwanted(number)
        elif message.type == "SER":
            command.complain(wire.line_of(message)[:_WORDS_KEPT] + b"\n")
        elif message.type == "RET" and message.retcode == os.EX_PROTOCOL:
            raise wire.ProtocolError("a gateway on the way reports the next one lost")
        elif message.type == "RET":
            self._commands.pop(number).end(message.retcode)

    def _take_from_watch(self, message: Any) -> None:
        if message.type == "SER":
            self._keep(wire.line_of(message) + b"\n")
        elif message.type == "RET":
            raise wire.ProtocolError("")  # its last words say why
        elif message.type == "OUT" and not self._open_files.done():
            self._open_files.set_result(int(wire.line_of(message)))

    async def _hear_errors(self) -> None:
        while data := await self._child.stderr.read(_CHUNK):
            self._keep(data)

    def _keep(self, words: bytes) -> None:
        self._last_words = (self._last_words + words)[-_WORDS_KEPT:]
