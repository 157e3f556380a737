"""A live progress bar that names the targets it is waiting for."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.report.console import plain

SLOW_SECONDS = 2


class SurveyProgress(ProgressColumn):
    """A survey's progress bar. It is shown only on a terminal, and erased at the end."""

    def __init__(self, console: Console) -> None:
        super().__init__(Column(no_wrap=True, overflow="ellipsis", ratio=1))
        self._since: dict[str, float] = {}
        self._total = 0
        columns = ("surveying", BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), self)
        self.bar = Progress(*columns, console=console, transient=True, expand=True, disable=not console.is_terminal)
        self._task = self.bar.add_task("", total=None)

    def expect(self, targets: int) -> None:
        self._total += targets
        self.bar.update(self._task, total=self._total)

    def advance(self, targets: int) -> None:
        self.bar.advance(self._task, targets)

    @contextmanager
    def waiting_for(self, name: str) -> Iterator[None]:
        self._since[name] = time.monotonic()
        try:
            yield
        finally:
            del self._since[name]

    def render(self, task: Task) -> Text:
        now = time.monotonic()
        slow = {name: now - since for name, since in self._since.copy().items() if now - since >= SLOW_SECONDS}
        return plain(f"slow ({max(slow.values()):.0f} s): {hostsets.fold(slow)}" if slow else "", "yellow")
