"""One command on many targets."""

import asyncio
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from fleetcuda.errors import InputError
from fleetcuda.facts import Facts
from fleetcuda.inventory import Target
from fleetcuda.operations.workload_command import WorkloadCommand
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.prober import Prober, unreachable
from fleetcuda.remote import ContainerStoppedError, Limits, Node, UnreachableError, shell
from fleetcuda.remote.sinks import Lines
from fleetcuda.results import TargetResult
from fleetcuda.text import last_line

DEFAULT_SECONDS = 600
_WORKLOAD_SECONDS = 86400
_QUICK_SECONDS = 1.5
_NOT_FOUND = 127


class Reached(StrEnum):
    FINISHED = "finished"
    INCOMPLETE = "incomplete"
    UNREACHABLE = "unreachable"
    STOPPED = "stopped"


@dataclass(frozen=True)
class Execution:
    """How a command went on one target. `output` has both streams, and only a finished command has an `exit_code`."""

    name: str
    status: Reached
    exit_code: int | None = None
    output: str = ""
    reason: str | None = None


class _LiveOutput:
    """Holds a command's lines back at first, so that the answers of a quick one can be folded."""

    def __init__(self, show: Callable[[str], None], marker: str | None) -> None:
        self._show = show
        self._awaited = marker
        self._held: list[str] = []
        self.is_showing = False
        self.timer = asyncio.get_running_loop().call_later(_QUICK_SECONDS, self._start_showing)

    def add(self, line: str) -> None:
        if self._awaited:
            self._awaited = None if line == self._awaited else self._awaited
        elif self.is_showing:
            self._show(line)
        else:
            self._held.append(line)

    def _start_showing(self) -> None:
        self.is_showing = True
        for line in self._held:
            self._show(line)


@dataclass(frozen=True)
class CommandRunner(Prober):
    """Runs a command where a survey would probe, so that selections and containers work alike."""

    script: ProbeScript = field(default_factory=lambda: ProbeScript(load_probes()[:1]))
    is_read_only: bool = False
    command: Sequence[str] = ()
    in_workload: WorkloadCommand | None = None
    #: Takes a target's name and a line, for the output of a long command. That output is then not kept.
    show: Callable[[str, str], None] | None = None
    _done: dict[str, Execution] = field(default_factory=dict)
    #: One copy of each, however many targets print it.
    _outputs: dict[str, str] = field(default_factory=dict)

    async def probe(self, node: Node, target: Target, node_facts: Facts | None = None) -> TargetResult:
        try:
            self._done[target.name] = await self._execute(node, target)
        except InputError as error:
            reason = str(error).replace(f"{target.name} has", "it has").replace(f" on {target.name}", "")
            self._done[target.name] = Execution(target.name, Reached.INCOMPLETE, reason=reason)
        except UnreachableError as error:
            return unreachable(target, error)
        except ContainerStoppedError:
            return TargetResult(target)
        return TargetResult(target, Facts())

    async def _execute(self, node: Node, target: Target) -> Execution:
        seconds = self.seconds or (_WORKLOAD_SECONDS if self.in_workload else DEFAULT_SECONDS)
        command = await self.in_workload.wrapped(node, target, self.command) if self.in_workload else self.command
        marker = self.in_workload.marker if self.in_workload else None
        live = _LiveOutput(partial(self.show, target.name), marker) if self.show else None
        try:
            reply = await node.run(
                # Across a partition the target cannot learn that we gave up, so it keeps the time too.
                shell.tethered(command, math.ceil(seconds) + 2),
                Limits(seconds, seconds + 1),
                target.container,
                target.guest,
                what=shell.join(self.command),
                sink=Lines(live.add) if live else None,
            )
        finally:
            if live:
                live.timer.cancel()
        _, started, text = reply.text.partition(f"\n{marker}\n") if marker else ("", "yes", reply.text)
        if not started:
            why = reply.cut_short or last_line(reply.text) or "its login ended first"
            return Execution(target.name, Reached.INCOMPLETE, reason=f"it did not start: {why}")
        output = "" if live and live.is_showing else self._outputs.setdefault(text, text)
        status = Reached.INCOMPLETE if reply.cut_short else Reached.FINISHED
        return Execution(target.name, status, reply.exit_status, output, reply.cut_short)

    @property
    def hint(self) -> str | None:
        """Advice for the user, where a line of shell was taken for the name of a program."""
        not_found = any(each.exit_code == _NOT_FOUND for each in self._done.values())
        if not_found and re.search(r"[\s|&;<>$=]", self.command[0]):
            return f"no shell reads the command; for one, write -- {shell.join(['sh', '-c', ' '.join(self.command)])}"
        return None

    def conclude(self, results: Sequence[TargetResult]) -> list[Execution]:
        """Return how the command went on each target of the survey, including those that it never reached."""
        executions = []
        for result in results:
            name, status = result.target.name, Reached.UNREACHABLE if result.reason else Reached.STOPPED
            executions.append(self._done.get(name) or Execution(name, status, reason=result.reason))
            # A node that could not list its containers has this one gap.
            gaps = result.facts.gaps if result.facts else ()
            executions += [Execution(f"{name}/*", Reached.UNREACHABLE, reason=gap.reason) for gap in gaps]
        return executions
