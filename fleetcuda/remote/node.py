"""One connected machine, and the containers behind it."""

import asyncio
import logging
import re
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from fleetcuda.inventory import Guest
from fleetcuda.remote import shell
from fleetcuda.remote.sinks import Sink
from fleetcuda.remote.sudo import REFUSED, Sudo
from fleetcuda.remote.summary import summary
from fleetcuda.remote.transport import (
    ContainerStoppedError,
    Limits,
    NoShellError,
    Output,
    Transport,
    UnreachableError,
    collect,
)
from fleetcuda.text import decode, last_line

NO_SUCH_GUEST = "there is no such container"

_LIST_CONTAINERS = 'PATH="$PATH:/usr/sbin:/sbin"; pct list 2>&1'

# What sudo, sudo-rs, pct, the engines and sshd say when they do not start the script. The first match wins.
_REFUSALS = {
    r"sudo: (command )?not found": "sudo is not installed",
    r"not in the sudoers|not allowed to (execute|run)|may not run sudo|I'm afraid I can't": (
        "this user may not use sudo"
    ),
    r"Sorry, try again|incorrect password|[Aa]uthentication failed|no password was provided": REFUSED,
    r"password is required|authentication is required": "sudo wants a password: use --ask-sudo-password",
    r"must have a tty": "sudo insists on a terminal: turn requiretty off for this user",
    r"please run as root|access control list: Unknown error -1": "pct needs root: log in as root, or set sudo = true",
    r"pct: (command )?not found": "pct is not installed: this is not a Proxmox node",
    r"Configuration file .* does not exist": "there is no such container, on this node or another of its cluster",
    r"[Pp]assword (has expired|change required)": "the account's password has expired",
    r"[Nn]o such container|no container with name": NO_SUCH_GUEST,
    r"permission denied while trying to connect": "this user may not use Docker: set sudo = true",
    r"Cannot connect to the Docker daemon": "Docker's daemon does not answer",
    r"is paused": "the container is paused",
}
_GUEST_IS_STOPPED = r"is not running|is restarting|container state improper"
_GUEST_HAS_NO_SHELL = r"executable file .*not found"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply:
    """What a script printed. If it did not reach its end, `cut_short` says why and there is no status."""

    text: str
    exit_status: int | None
    cut_short: str | None = None


class Node:
    """Runs scripts on a connected host, or in a container on it."""

    def __init__(self, transport: Transport, *, sudo: Sudo | None, slots: int, name: str = "controller") -> None:
        self._name = name
        self._transport = transport
        self._sudo = sudo
        self._password: str | None = None
        self._slots = asyncio.Semaphore(slots)

    async def settle_sudo(self) -> None:
        """Find out whether sudo needs the password, and check it. Raises UnreachableError.

        A host that needs no password is never sent one, because sudo would log it as input.
        """
        if not self._sudo or self._sudo.password is None or not await self._try_sudo(None):
            return
        password = self._sudo.password
        await self._sudo.vet(lambda: self._try_sudo(password))
        self._password = password

    async def run(
        self,
        script: str,
        limits: Limits,
        container: int | None = None,
        guest: Guest | None = None,
        *,
        queued: bool = True,
        what: str = "",
        upload: Path | None = None,
        sink: Sink | None = None,
    ) -> Reply:
        """Run a script in one round trip. Raises UnreachableError or ContainerStoppedError if it never began.

        One that is not `queued` takes none of the node's slots, so it may last while others run.
        `what` stands for the script in the log. The script reads `upload` on its standard input.
        """
        async with self._slots if queued else nullcontext():
            if log.isEnabledFor(logging.INFO):
                self._announce(container, what or summary(script), guest, as_root=self._sudo is not None)
                log.debug("%s", script)
            as_root = self._sudo is not None
            return await self._run(script, limits, container, as_root=as_root, guest=guest, upload=upload, sink=sink)

    async def terminal(
        self, script: str, container: int | None = None, guest: Guest | None = None, *, as_root: bool
    ) -> int:
        """Run a script on the user's terminal, where sudo asks for itself. Raises UnreachableError."""
        as_root = self._sudo is not None and (as_root or container is not None or guest is not None)
        self._announce(container, "an interactive shell", guest, as_root=as_root)
        log.debug("%s", script)
        return await self._transport.terminal(shell.as_command(script, container, guest, sudo=as_root))

    async def containers(self, limits: Limits) -> dict[int, bool]:
        """Return the node's container ids, and whether each is running. Raises UnreachableError."""
        reply = await self.run(_LIST_CONTAINERS, limits, what="pct list")
        if reply.exit_status != 0:
            raise UnreachableError(reply.cut_short or _refusal(reply.text) or last_line(reply.text))
        rows = re.findall(r"^(\d{3,9}) +(\w+)", reply.text, re.MULTILINE)
        return {int(container): status == "running" for container, status in rows}

    def _announce(self, container: int | None, what: str, guest: Guest | None = None, *, as_root: bool) -> None:
        layers = [
            as_root and "sudo",
            container and f"pct exec {container}",
            guest and f"{guest.runtime} exec {guest.name}",
            "sh",
        ]
        name = "/".join(str(part) for part in (self._name, container, guest) if part)
        log.info("%s: %s: %s", name, " > ".join(str(layer) for layer in layers if layer), what)

    async def _try_sudo(self, password: str | None) -> str | None:
        self._announce(None, "true, with the password" if password else "true", as_root=True)
        reply = await self._run(shell.try_sudo(password), Limits(), None, as_root=False)
        return None if reply.exit_status == 0 else reply.cut_short or _refusal(reply.text) or REFUSED

    async def _run(
        self,
        script: str,
        limits: Limits,
        container: int | None,
        *,
        as_root: bool,
        guest: Guest | None = None,
        upload: Path | None = None,
        sink: Sink | None = None,
    ) -> Reply:
        marker = shell.new_marker()
        data = self._wrapped(script, marker, container, guest, as_root=as_root, has_input=upload is not None)
        begin, end = f"{marker}-begin\n".encode(), re.compile(rf"\n{marker}-end (\d+)\n".encode())

        def watch(so_far: bytearray) -> None:
            if sink and (at := so_far.find(begin)) >= 0:
                sink.take(so_far, at + len(begin), f"{marker}-end".encode())

        output = await collect(self._transport, data, limits, end, upload=upload, watch=watch)

        _, begun, printed = output.stdout.partition(begin)
        if not begun:
            raise self._why_not_begun(output, container)
        if ending := end.search(printed):
            return Reply(decode(printed[: ending.start()]), int(ending[1]))
        return Reply(decode(printed), None, output.cut_short or "the session ended early")

    def _wrapped(
        self, script: str, marker: str, container: int | None, guest: Guest | None, *, as_root: bool, has_input: bool
    ) -> bytes:
        """Return what to send to `sh -s`: the script between its markers, inside each layer that leads to it."""
        body = shell.framed(script, marker)
        if guest:
            body = shell.in_guest(body, guest, has_input=has_input)
        if container is not None:
            body = shell.in_container(body, container, has_input=has_input)
        if as_root:
            body = shell.as_root(body, self._password, has_input=has_input)
        return shell.for_standard_input(body, has_input=has_input).encode(errors="surrogateescape")

    def _why_not_begun(self, output: Output, container: int | None) -> Exception:
        words = decode(output.stdout[-4096:] + b"\n" + output.stderr[-4096:])
        if f"container '{container}' not running" in words or re.search(_GUEST_IS_STOPPED, words):
            return ContainerStoppedError()
        if re.search(_GUEST_HAS_NO_SHELL, words):
            return NoShellError("its image has no shell")
        if elsewhere := re.search(
            rf"^fleetcuda-elsewhere /etc/pve/nodes/([\w.-]+)/lxc/{container}\.conf$", words, re.M
        ):
            return UnreachableError(f"has moved to node {elsewhere[1]}")
        reason = _refusal(words) or output.cut_short
        if self._sudo and self._sudo.password:
            words = words.replace(self._sudo.password, "********")
        return UnreachableError(reason or f"the shell did not run the script: {last_line(words) or 'it said nothing'}")


def _refusal(words: str) -> str | None:
    return next((reason for pattern, reason in _REFUSALS.items() if re.search(pattern, words)), None)
