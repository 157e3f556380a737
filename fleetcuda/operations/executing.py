"""One command on many targets."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from fleetcuda.facts import Facts
from fleetcuda.inventory import Target
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.remote import ContainerStoppedError, Limits, Node, UnreachableError, shell
from fleetcuda.results import TargetResult
from fleetcuda.survey import Prober, unreachable

DEFAULT_SECONDS = 600
_NOT_FOUND = 127


class Reached(StrEnum):
    FINISHED = "finished"
    INCOMPLETE = "incomplete"
    UNREACHABLE = "unreachable"
    STOPPED = "stopped"


@dataclass(frozen=True)
class Execution:
    """`output` is standard output and error together. Only a command that has finished has an `exit_code`."""

    name: str
    status: Reached
    exit_code: int | None = None
    output: str = ""
    reason: str | None = None


@dataclass(frozen=True)
class Executing(Prober):
    """Runs a command where a survey would probe, so that selections and containers work alike."""

    script: ProbeScript = field(default_factory=lambda: ProbeScript(load_probes()[:1]))
    is_read_only: bool = False
    command: Sequence[str] = ()
    _done: dict[str, Execution] = field(default_factory=dict)
    #: One copy of each, however many targets print it.
    _outputs: dict[str, str] = field(default_factory=dict)

    async def probe(self, node: Node, target: Target, node_facts: Facts | None = None) -> TargetResult:
        seconds = self.seconds or DEFAULT_SECONDS
        # Across a partition the target cannot learn that we gave up, so it keeps the time too.
        script = shell.tethered(self.command, math.ceil(seconds) + 2)
        try:
            reply = await node.run(
                script, Limits(seconds, seconds + 1), target.container, what=shell.join(self.command)
            )
        except UnreachableError as error:
            return unreachable(target, error)
        except ContainerStoppedError:
            return TargetResult(target)
        status = Reached.INCOMPLETE if reply.cut_short else Reached.FINISHED
        output = self._outputs.setdefault(reply.text, reply.text)
        self._done[target.name] = Execution(target.name, status, reply.exit_status, output, reply.cut_short)
        return TargetResult(target, Facts())

    @property
    def hint(self) -> str | None:
        """For a line of shell that was taken for the name of a program."""
        not_found = any(each.exit_code == _NOT_FOUND for each in self._done.values())
        if not_found and re.search(r"[\s|&;<>$=]", self.command[0]):
            return f"no shell reads the command; for one, write -- {shell.join(['sh', '-c', ' '.join(self.command)])}"
        return None

    def conclude(self, results: Sequence[TargetResult]) -> list[Execution]:
        executions = []
        for result in results:
            name, status = result.target.name, Reached.UNREACHABLE if result.reason else Reached.STOPPED
            executions.append(self._done.get(name) or Execution(name, status, reason=result.reason))
            # A node that could not list its containers has this one gap.
            gaps = result.facts.gaps if result.facts else ()
            executions += [Execution(f"{name}/*", Reached.UNREACHABLE, reason=gap.reason) for gap in gaps]
        return executions
