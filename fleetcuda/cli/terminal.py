"""Questions to the user, and the log that -v turns on."""

import atexit
import getpass
import logging
import sys
import termios
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Protocol

import typer

from fleetcuda.text import printable

Verbose = Annotated[
    int,
    typer.Option("--verbose", "-v", count=True, show_default=False, help="Show what is run where; -vv: whole scripts."),
]


class Display(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


class Terminal:
    """Asks the user for secrets. ssh can ask at any time, so a live display steps aside for the question."""

    def __init__(self) -> None:
        self._display: Display | None = None

    @contextmanager
    def showing(self, display: Display) -> Iterator[None]:
        self._display = display
        display.start()
        try:
            yield
        finally:
            self._display = None
            display.stop()

    def ask(self, prompt: str) -> str:
        if self._display:
            self._display.stop()
        try:
            with _echo_restored_at_exit():
                return getpass.getpass(prompt)
        except EOFError:
            return ""
        finally:
            if self._display:
                self._display.start()


@contextmanager
def _echo_restored_at_exit() -> Iterator[None]:
    """Turn echo back on if the program ends meanwhile: Ctrl-C does not reach the thread that is asking."""
    before = termios.tcgetattr(sys.stdin)

    def restore() -> None:
        with suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

    atexit.register(restore)
    try:
        yield
    finally:
        atexit.unregister(restore)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Looks the stream up each time, since a live display replaces it."""
        lead = {logging.DEBUG: "    ", logging.INFO: "+ "}.get(record.levelno, "warning: ")
        text = record.getMessage()
        lines = text.expandtabs().split("\n") if record.levelno == logging.DEBUG else [text]
        print(*(lead + printable(line) for line in lines), sep="\n", file=sys.stderr)


def can_ask() -> bool:
    """Is standard input a terminal? It may also be closed."""
    return sys.stdin is not None and sys.stdin.isatty()


def tell_recorded_keys(fingerprints: Mapping[str, str]) -> None:
    for host, fingerprint in fingerprints.items():
        print(printable(f"recorded the host key of {host}: {fingerprint}"), file=sys.stderr)


def start_logging() -> None:
    logging.getLogger("fleetcuda").handlers = [_StandardError()]


def be_verbose(times: int) -> None:
    if times:
        logging.getLogger("fleetcuda").setLevel(logging.INFO if times == 1 else logging.DEBUG)
