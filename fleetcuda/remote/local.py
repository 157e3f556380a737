"""Runs scripts on the controller itself."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fleetcuda.remote.children import Child, run_on_terminal
from fleetcuda.remote.transport import Streams, feed


class LocalTransport:
    @asynccontextmanager
    async def shell(self, script: bytes, upload: Path | None = None) -> AsyncIterator[Streams]:
        child = await Child.start("/bin/sh", "-s")
        try:
            await feed(child.stdin, script, upload)
            yield Streams(child.stdout, child.stderr)
        finally:
            await child.end()

    async def terminal(self, command: str) -> int:
        return await run_on_terminal("/bin/sh", "-c", command)
