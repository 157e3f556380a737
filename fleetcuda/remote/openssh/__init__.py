"""The system's ssh as a transport: one master connection per host, and a session through it for each script."""

import asyncio
import itertools
import shutil
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from fleetcuda.inventory import Host
from fleetcuda.remote.base_dialer import BaseDialer, hang_up
from fleetcuda.remote.openssh.config import SshRoute, SshRoutes
from fleetcuda.remote.openssh.login import MasterLogin
from fleetcuda.remote.openssh.master import Master
from fleetcuda.remote.openssh.questions import Questions
from fleetcuda.remote.refusals import no_room_for_sockets
from fleetcuda.remote.settings import Settings
from fleetcuda.remote.transport import Transport


class OpenSshDialer(BaseDialer[SshRoute, Master]):
    """Connects to hosts with the system's ssh."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.accepted_host_keys: dict[str, str] = {}
        self._settings = settings
        self._routes = SshRoutes()
        self._questions = Questions(settings.ask_passphrase, settings.passphrases)
        self._folder: Path | None = None
        self._numbers = itertools.count()
        self._socket_turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._kept: dict[Host, Master] = {}

    @asynccontextmanager
    async def connect(self, host: Host) -> AsyncIterator[Transport]:
        """Hold a connection to a host. One that a person had to answer for is kept. Raises UnreachableError."""
        master = self._kept.get(host)
        if master is None or master.is_closed():
            master = await self.dial(await self._routes.find(host))
            if master.needed_a_person and (host not in self._kept or self._kept[host].is_closed()):
                self._kept[host] = master
        try:
            yield master
        finally:
            if self._kept.get(host) is not master:
                await hang_up(master)

    async def close(self) -> None:
        await asyncio.gather(*map(hang_up, self._kept.values()))
        await super().close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _attempt(self, route: SshRoute) -> Master:
        """Use the user's own master where one runs: it has passed every jump host and second factor."""
        socket = route.users_socket
        async with self._socket_turns[socket] if socket and route.persists else nullcontext():
            if socket and await Master(socket).answers():
                return Master(socket)
            return await super()._attempt(route)

    async def _log_in(self, route: SshRoute, tunnel: Master | None) -> Master:
        try:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="fleetcuda-"))
        except OSError as error:
            raise no_room_for_sockets(error) from None
        login = MasterLogin(route, self._settings, self._questions, self._folder / str(next(self._numbers)))
        try:
            return await login.run(tunnel)
        finally:
            self.accepted_host_keys |= login.transcript.recorded_keys
