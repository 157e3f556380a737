"""One command on many targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from fleetcuda.remote import ContainerStoppedError, Limits, Node, UnreachableError, shell
from fleetcuda.results import TargetResult

DEFAULT_SECONDS = 600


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


class Executing:
    """Give a survey `run` to follow each probe with, and then hand its results to `conclude`."""

    def __init__(self, command: Sequence[str], seconds: int | None) -> None:
        seconds = seconds or DEFAULT_SECONDS
        self._limits = Limits(seconds, seconds + 1)
        # Closing the channel leaves a command running, so the target must end it too, just after we give up.
        self._script = (
            f"exec 2>&1\n{shell.call('set', '--', *command)}"
            f'if command -v timeout >/dev/null; then set -- timeout -k 5 {seconds + 2} "$@"; fi\n'
            'exec "$@"'
        )
        self._what = shell.join(command)
        self._done: dict[str, Execution] = {}

    async def run(self, node: Node, probed: TargetResult) -> TargetResult:
        target = probed.target
        try:
            reply = await node.run(self._script, self._limits, target.container, what=self._what)
        except UnreachableError as error:
            return TargetResult(target, reason=error.reason)
        except ContainerStoppedError:
            return TargetResult(target)
        status = Reached.INCOMPLETE if reply.cut_short else Reached.FINISHED
        self._done[target.name] = Execution(target.name, status, reply.exit_status, reply.text, reply.cut_short)
        return probed

    def conclude(self, results: Sequence[TargetResult]) -> list[Execution]:
        executions = []
        for result in results:
            name, status = result.target.name, Reached.UNREACHABLE if result.reason else Reached.STOPPED
            executions.append(self._done.get(name) or Execution(name, status, reason=result.reason))
            for gap in result.facts.gaps if result.facts else ():
                if gap.section == "containers":
                    executions.append(Execution(f"{name}/*", Reached.UNREACHABLE, reason=gap.reason))
        return executions
