"""Starts one master connection, and sees it through its login."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleetcuda.files import end_last_line
from fleetcuda.remote import refusals, shell
from fleetcuda.remote.base_dialer import DEFAULT_CONNECT_SECONDS, KEEPALIVE_SECONDS
from fleetcuda.remote.children import Child
from fleetcuda.remote.openssh.config import SshRoute, quoted
from fleetcuda.remote.openssh.master import Master
from fleetcuda.remote.openssh.questions import Questions, is_passphrase
from fleetcuda.remote.openssh.transcript import Transcript
from fleetcuda.remote.settings import Settings
from fleetcuda.text import decode, printable

_ASKPASS = Path(__file__).with_name("askpass.sh")
# A master must end with us, even if we are killed: it may hold a target's lock. Its input is our pipe.
_TIED_TO_US = 'exec 3<&0; { read -r _ <&3; kill 0; } >/dev/null 2>&1 & exec "$@" </dev/null'
_ALWAYS = (
    "NoHostAuthenticationForLocalhost=no",
    "UpdateHostKeys=no",
    "ClearAllForwardings=yes",
    "Tunnel=no",
    "RemoteCommand=none",
    "LogLevel=DEBUG1",
    "PermitLocalCommand=yes",
)

log = logging.getLogger(__name__)


class MasterLogin:
    def __init__(self, route: SshRoute, settings: Settings, questions: Questions, place: Path) -> None:
        """`place` is a free name in a private folder."""
        self.transcript = Transcript()
        self._route = route
        self._settings = settings
        self._questions = questions
        self._socket = route.users_socket if route.persists else str(place)
        self._answers = place.with_suffix(".answers")
        # A host's banner arrives on the same stream as our own lines, and must not pass for them.
        self._marker = shell.new_marker()
        self._given: dict[str, str] = {}
        self._seconds = settings.connect_seconds or int(route.setting("connecttimeout") or 0) or DEFAULT_CONNECT_SECONDS

    async def run(self, tunnel: Master | None) -> Master:
        """Start ssh, and return its master connection once it has logged in. Raises UnreachableError."""
        command = ["ssh", "-N", "-T", *(f"-o{each}" for each in self._options(tunnel)), *self._route.arguments]
        command += ["--", self._route.alias]
        log.debug("%s", shell.join(command))
        asking = {"SSH_ASKPASS": str(_ASKPASS), "SSH_ASKPASS_REQUIRE": "force"}
        asking |= {"FLEETCUDA_MARKER": self._marker, "FLEETCUDA_ANSWERS": str(self._answers)}
        tie = () if self._route.persists else ("/bin/sh", "-c", _TIED_TO_US, "sh")
        with self._pipe_for_answers() as answers:
            child = await Child.start(*tie, *command, variables=asking)
            try:
                await self._follow(child, answers)
            except BaseException:
                await child.end()
                raise
        if self._route.persists:
            await child.end()
            return Master(self._socket)
        return Master(self._socket, child, needed_a_person=not all(map(is_passphrase, self._given)))

    def _options(self, tunnel: Master | None) -> list[str]:
        """Return our own options. They come first, and so win over the inventory's and the user's."""
        route = self._route
        options = [*_ALWAYS, f"StrictHostKeyChecking={'accept-new' if self._can_record_key() else 'yes'}"]
        options += [f"ControlPath={quoted(self._socket)}", "ControlMaster=auto"]
        options.append(f"LocalCommand=/bin/sh -c 'echo {self._marker} >&2'")
        if not route.persists:
            options += ["ControlPersist=no", "ForwardAgent=no", "ForwardX11=no"]
        if route.setting("forkafterauthentication") == "yes":
            options.append("ForkAfterAuthentication=no")
        if not self._settings.ask_passphrase:
            options.append("BatchMode=yes")
        if route.setting("serveraliveinterval") == "0":
            options.append(f"ServerAliveInterval={KEEPALIVE_SECONDS}")
        if tunnel:
            options.append(f"ProxyCommand={tunnel.proxy_command}")
        return options

    def _can_record_key(self) -> bool:
        """Tell whether a new host key may and can be recorded. ssh would accept one that it fails to record."""
        path = self._route.record_new_keys_in
        if not (self._settings.accept_new_host_keys and path):
            return False
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            end_last_line(path)
        except OSError:
            return False
        return os.access(path if path.exists() else path.parent, os.W_OK)

    async def _follow(self, child: Child, answers: int) -> None:
        """Read what ssh says until it has logged in, and pause the deadline while a person is asked.

        Our marker alone on a line says that ssh is in. With more words after it, the line is a question.
        """
        try:
            async with asyncio.timeout(self._seconds) as deadline:
                while data := await _next_line(child.stderr):
                    line = decode(data).rstrip("\r\n")
                    if line == self._marker:
                        return await self._settle(child)
                    if line.startswith(self._marker):
                        deadline.reschedule(None)
                        await self._answer(*line.split(" ", 2)[1:], answers=answers)
                        deadline.reschedule(asyncio.get_running_loop().time() + self._seconds)
                    else:
                        self.transcript.add(line)
        except TimeoutError:
            raise refusals.timed_out(self._seconds, began_login=self.transcript.began_login) from None
        accept_new, can_ask = self._settings.accept_new_host_keys, bool(self._settings.ask_passphrase)
        raise self.transcript.failure(self._route.user, self._route.hostname, accept_new=accept_new, can_ask=can_ask)

    async def _settle(self, child: Child) -> None:
        """Wait for a master that persists to go to the background."""
        if self._route.persists:
            await child.ended.wait()

    async def _answer(self, kind: str, question: str = "", *, answers: int) -> None:
        whose = f"{self._route.user}@{self._route.hostname}"
        if kind == "none":
            log.warning("%s: %s", whose, question)  # such as "Confirm user presence"
        else:
            answer = await self._questions.answer(printable(question), whose, self._given)
            os.write(answers, f"{answer}\n".encode())

    @contextmanager
    def _pipe_for_answers(self) -> Iterator[int]:
        try:
            os.mkfifo(self._answers, 0o600)
        except OSError as error:
            raise refusals.no_room_for_sockets(error) from None
        descriptor = os.open(self._answers, os.O_RDWR)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
            self._answers.unlink()


async def _next_line(stream: asyncio.StreamReader) -> bytes:
    try:
        return await stream.readline()
    except ValueError:  # a banner without line breaks
        return b"\n"
