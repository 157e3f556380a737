"""Joins the user's terminal to an SSH channel. Fabric's own relay keeps Ctrl-Z, and holds all output in memory."""

import asyncio
import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from fleetcuda.remote.transport import UnreachableError

if TYPE_CHECKING:
    from paramiko import Channel

_CHUNK = 1 << 15
_KEYBOARD = 0


async def relay(channel: "Channel", command: str) -> int:
    """Run a command on a channel with the user's terminal, and return its exit status. Raises UnreachableError."""
    loop = asyncio.get_running_loop()

    def send_keys() -> None:
        with suppress(OSError):
            if keys := os.read(_KEYBOARD, _CHUNK):
                channel.sendall(keys)
                return
        loop.remove_reader(_KEYBOARD)
        channel.close()

    def resize() -> None:
        with suppress(OSError):
            channel.resize_pty(*os.get_terminal_size(_KEYBOARD))

    def show_output() -> int:
        while data := channel.recv(_CHUNK):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        return channel.recv_exit_status()

    channel.get_pty(os.environ.get("TERM", "dumb"), *os.get_terminal_size(_KEYBOARD))
    channel.exec_command(command)
    with _raw_keyboard():
        loop.add_reader(_KEYBOARD, send_keys)
        loop.add_signal_handler(signal.SIGWINCH, resize)
        try:
            status = await asyncio.to_thread(show_output)
        finally:
            loop.remove_reader(_KEYBOARD)
            loop.remove_signal_handler(signal.SIGWINCH)
            channel.close()
    if status < 0:
        raise UnreachableError("the connection was lost, or the shell was killed")
    return status


@contextmanager
def _raw_keyboard() -> Iterator[None]:
    before = termios.tcgetattr(_KEYBOARD)
    tty.setraw(_KEYBOARD, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(_KEYBOARD, termios.TCSADRAIN, before)
