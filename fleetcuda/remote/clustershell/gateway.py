"""A gateway at the end of one chain: started when first needed, and given up for good once it fails."""

import asyncio
import logging
import os
import sys

from fleetcuda.remote import shell
from fleetcuda.remote.children import Child
from fleetcuda.remote.clustershell import wire
from fleetcuda.remote.clustershell.channel import Channel
from fleetcuda.remote.clustershell.config import Clush, Ssh, why_no_gateway
from fleetcuda.remote.clustershell.topology import Chain
from fleetcuda.remote.transport import UnreachableError

# ClusterShell keeps two files open for each command that it has ever run, and three more while one runs.
_FILES_PER_ORDER = 8
_START_SECONDS = 10

log = logging.getLogger(__name__)


class Gateway:
    """The last gateway of a chain. With an empty chain it runs on the controller, for the hosts right below that."""

    def __init__(self, chain: Chain, ssh: Ssh, clush: Clush, handshakes: asyncio.Semaphore) -> None:
        self.name = " > ".join(chain) or "localhost"
        self.hosts_served = 0
        #: Follows the gateway's name in a sentence.
        self.failure: str | None = None
        self._chain = chain
        self._ssh = ssh
        self._clush = clush
        self._python = clush.python if chain else sys.executable
        self._handshakes = handshakes
        self._turn = asyncio.Lock()
        self._channels: list[Channel] = []
        self._orders_allowed = 0

    async def channel(self) -> Channel | None:
        """Return the open channel, or None once the gateway has failed. One that is short of files is replaced."""
        async with self._turn:
            if not self.failure and (not self._channels or self._channels[-1].orders_sent >= self._orders_allowed):
                try:
                    await self._start()
                except UnreachableError as error:
                    self._fail(f": {error.reason}")
        return None if self.failure else self._channels[-1]

    async def close(self) -> None:
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def _start(self) -> None:
        """Start a gateway process, and retire the one before it. Raises UnreachableError."""
        async with self._handshakes:
            log.info("starting ClusterShell on gateway %s", self.name)
            channel = Channel(await Child.start(*self._command()), self._python, self._settings(), self._lose)
            seconds = self._clush.connect_seconds * len(self._chain) + _START_SECONDS
            try:
                async with asyncio.timeout(seconds):
                    open_files = await channel.open(wire.greeting(self._chain or (self.name,)))
            except TimeoutError:
                open_files = None
                channel.note(f"ClusterShell did not answer within {seconds} s")
            except BaseException:
                await channel.close()
                raise
        if open_files is None:
            await channel.close()
            raise why_no_gateway(channel.last_words, self._python, self._clush.user, self._chain)
        if self._channels:
            self._channels[-1].retire()
        self._channels.append(channel)
        self._orders_allowed = open_files // _FILES_PER_ORDER

    def _command(self) -> list[str]:
        start = self._clush.start_gateway(self._python)
        if not self._chain:
            return ["/bin/sh", "-c", start]
        ssh = map(os.path.expanduser, self._ssh)
        return [*ssh, "--", self._chain[0], shell.as_command(start)]

    def _settings(self) -> dict[str, object]:
        """Turn off ClusterShell's pacing, which the controller does, and its grooming, which holds all output."""
        return {
            "fanout": sys.maxsize,
            "grooming_delay": 0,
            "ssh_path": shell.quote(self._ssh[0]),
            "ssh_options": shell.join(self._ssh[1:]),
        }

    def _lose(self) -> None:
        self._fail(" was lost")

    def _fail(self, how: str) -> None:
        if not self.failure:
            self.failure = how
            log.warning("gateway %s%s", self.name, how)
