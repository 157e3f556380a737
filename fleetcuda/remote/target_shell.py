"""Runs one script after another on a target, over a connection that is already open."""

from pathlib import Path

from fleetcuda.inventory import Target
from fleetcuda.remote.node import Node, Reply
from fleetcuda.remote.sinks import Sink
from fleetcuda.remote.transport import CONTAINER_STOPPED, ContainerStoppedError, Limits, UnreachableError
from fleetcuda.resources import source

QUICK_SECONDS = 120


class LostError(Exception):
    """The target stopped answering, so the outcome of what was sent is unknown."""


class TargetShell:
    def __init__(self, node: Node, target: Target) -> None:
        self.node = node
        self.target = target

    async def call(
        self,
        body: str,
        seconds: float = QUICK_SECONDS,
        *,
        queued: bool = True,
        upload: Path | None = None,
        sink: Sink | None = None,
    ) -> Reply:
        """Run shell text with the helper functions at hand. Raises LostError."""
        try:
            limits = Limits(seconds, seconds)
            reply = await self.node.run(
                self.script(body),
                limits,
                self.target.container,
                self.target.guest,
                queued=queued,
                upload=upload,
                sink=sink,
            )
        except UnreachableError as error:
            raise LostError(error.reason) from None
        except ContainerStoppedError:
            raise LostError(CONTAINER_STOPPED) from None
        if reply.cut_short:
            raise LostError(reply.cut_short)
        return reply

    def script(self, body: str) -> str:
        return f"exec 2>&1\n{source('probe/setup.sh', 'probe/helpers.sh', 'remote/trust.sh')}\n{body}"
