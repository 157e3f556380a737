"""Runs one build on one target, follows it through lost connections, and fetches its wheel."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Callable
from pathlib import Path

from fleetcuda.building.kinds import Recipient
from fleetcuda.building.sources import Source
from fleetcuda.building.store import KeptWheel, read_wheel
from fleetcuda.cuda.exports import interpreter_of
from fleetcuda.files import sha256_of
from fleetcuda.probe.sections import Section
from fleetcuda.remote import Fleet, UnreachableError, shell
from fleetcuda.remote.sinks import Download
from fleetcuda.remote.target_shell import LostError, TargetShell
from fleetcuda.resources import source as text_of
from fleetcuda.text import last_line, without_secrets

_TRANSFER_SECONDS = 3600
#: The seconds to wait before each new connection, until one finds the build still at work.
_RECONNECT_AFTER = (1, 2, 4, 8, 15, 30, 60)


class RefusedError(Exception):
    """The build did not start, so another target may try."""


class BuildFailedError(Exception):
    def __init__(self, log: str) -> None:
        super().__init__(last_line(log))
        self.log = log


class BuildJob:
    """`folder` is where the store keeps this kind of wheel."""

    def __init__(self, builder: Recipient, source: Source, folder: Path) -> None:
        self.builder = builder
        self._source = source
        self._folder = folder
        self._losses = 0
        self._has_answered = False
        self._has_started = False

    async def is_joinable(self, target_shell: TargetShell) -> bool:
        """Raises LostError."""
        return bool((await self._ask(target_shell, "look")).records("joinable", fields=0))

    async def run(self, fleet: Fleet, tell: Callable[[str], None]) -> KeptWheel:
        """Raises RefusedError, BuildFailedError or LostError."""
        while True:
            try:
                async with fleet.connect(self.builder.target.host) as node:
                    return await self._follow(TargetShell(node, self.builder.target), tell)
            except (LostError, UnreachableError) as error:
                if not self._has_answered:
                    raise RefusedError(str(error)) from None
                if self._losses == len(_RECONNECT_AFTER):
                    raise LostError(f"{error}. The build goes on there, and the same command joins it") from None
                tell(f"{error}; connecting again")
                await asyncio.sleep(_RECONNECT_AFTER[self._losses])
                self._losses += 1

    async def _follow(self, target_shell: TargetShell, tell: Callable[[str], None]) -> KeptWheel:
        if await self.is_joinable(target_shell):
            tell("joining its build")
        elif not self._has_started:
            await self._start(target_shell)
        self._has_started = True
        while progress := (seen := await self._ask(target_shell, "watch")).values("running"):
            self._losses = 0
            words = progress[0].strip().removeprefix("fleetcuda: ")
            tell(f"compiling {words}" if words.startswith("[") else words or "starting")
        for name, size, digest in seen.records("built", fields=3):
            tell("fetching the wheel")
            wheel = await self._fetch(target_shell, name, size, digest)
            await self._ask(target_shell, "forget")
            return wheel
        log = without_secrets((await target_shell.call(self._script("send_log"))).text)
        await self._ask(target_shell, "forget")
        raise BuildFailedError(log)

    async def _start(self, target_shell: TargetShell) -> None:
        requirement, archive = self._source.requirement, self._source.archive
        python = [
            interpreter_of(self.builder.env),
            "-B",
            "-c",
            text_of("building/on_the_host.py"),
            str(requirement or ""),
        ]
        script = f"printf %s {shell.quote(text_of('building/compiler.sh'))} >compiler\n{shell.call('exec', *python)}"
        inputs = {
            "PYTHON": python[0],
            "SITE": next(iter(self.builder.env.sites), ""),
            "A_BYTES": str(archive.stat().st_size) if archive else "",
        }
        body = f"{shell.assignments(inputs)}{self.builder.command(script).definitions()}start"
        reply = await target_shell.call(self._script(body), _TRANSFER_SECONDS, upload=archive)
        if refusal := Section(reply.text).first("refuse") or (reply.exit_status and last_line(reply.text)):
            await self._ask(target_shell, "forget")
            raise RefusedError(refusal)

    async def _fetch(self, target_shell: TargetShell, name: str, size: str, digest: str) -> KeptWheel:
        """Its name, size and hash are a host's words, so they are checked before they name a file."""
        if not re.fullmatch(r"\w[\w.+!-]*\.whl [0-9]{1,12} [0-9a-f]{64}", f"{name} {size} {digest}", re.ASCII):
            raise BuildFailedError(f"error: the build left a file that is no wheel: {name}")
        path, part = self._folder / digest / name, self._folder / f"{secrets.token_hex(4)}.part"
        try:
            self._folder.mkdir(exist_ok=True)
            with part.open("wb") as file:
                await target_shell.call(self._script("send_wheel"), _TRANSFER_SECONDS, sink=Download(file, int(size)))
            if await asyncio.to_thread(sha256_of, part) != digest:
                raise LostError("the wheel did not arrive whole")
            path.parent.mkdir(exist_ok=True)
            return read_wheel(part.replace(path))
        except OSError as error:
            raise BuildFailedError(f"error: the wheel cannot be kept in {self._folder}: {error.strerror}") from None
        except ValueError as error:
            raise BuildFailedError(f"error: {name} is no wheel: {error}") from None
        finally:
            part.unlink(missing_ok=True)

    async def _ask(self, target_shell: TargetShell, function: str) -> Section:
        answer = Section((await target_shell.call(self._script(function))).text)
        self._has_answered = True
        return answer

    def _script(self, body: str) -> str:
        key = hashlib.sha256(f"{self._folder.name} {self._source.requirement}".encode()).hexdigest()[:32]
        inputs = {"A_KEY": key, "A_USER": self.builder.env.owner, "A_PREFIX": self.builder.env.prefix}
        scripts = text_of("package_managers/pip.sh", "package_managers/uv.sh", "building/job.sh")
        return f"{shell.assignments(inputs)}{scripts}\n{body}"
