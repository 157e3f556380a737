"""One connected machine, and the containers behind it."""

import asyncio
import re
from dataclasses import dataclass

from fleetcuda.remote import shell
from fleetcuda.remote.transport import (
    ContainerStoppedError,
    Limits,
    Output,
    Transport,
    UnreachableError,
    collect,
)
from fleetcuda.text import decode, last_line

_LIST_CONTAINERS = 'PATH="$PATH:/usr/sbin:/sbin"; pct list 2>&1'

# What sudo, sudo-rs, pct and sshd say when they do not start the script. The first match wins.
_REFUSALS = {
    r"sudo: (command )?not found": "sudo is not installed",
    r"not in the sudoers|not allowed to (execute|run)|may not run sudo|I'm afraid I can't": (
        "this user may not use sudo"
    ),
    shell.SUDO_REFUSED: "sudo refused the password",
    r"password is required|authentication is required": "sudo wants a password: use --ask-sudo-password",
    r"must have a tty": "sudo insists on a terminal: turn requiretty off for this user",
    r"please run as root": "pct needs root: log in as root, or set sudo = true",
    r"pct: (command )?not found": "pct is not installed: this is not a Proxmox node",
    r"Configuration file .* does not exist": "no such container on this node; it may have migrated",
    r"[Pp]assword (has expired|change required)": "the account's password has expired",
}


@dataclass(frozen=True)
class Reply:
    """What a script printed. If it did not reach its end, `cut_short` says why and there is no status."""

    text: str
    exit_status: int | None
    cut_short: str | None = None


class Node:
    def __init__(self, transport: Transport, *, sudo: bool, sudo_password: str | None, slots: int) -> None:
        self._transport = transport
        self._sudo = sudo
        self._sudo_password = sudo_password
        self._slots = asyncio.Semaphore(slots)
        self._password_refused: UnreachableError | None = None
        self._password_accepted = False
        self._password_turn = asyncio.Lock()

    async def run(self, script: str, limits: Limits, container: int | None = None) -> Reply:
        """Run a script in one round trip. Raises UnreachableError or ContainerStoppedError if it never began."""
        if self._sudo and self._sudo_password is not None:
            # One script at a time until the password is known to be right: wrong ones lock accounts.
            async with self._password_turn:
                if self._password_refused:
                    raise self._password_refused
                if not self._password_accepted:
                    return await self._run(script, limits, container)
        async with self._slots:
            return await self._run(script, limits, container)

    async def containers(self, limits: Limits) -> dict[int, bool]:
        """The node's container ids, and whether each is running."""
        reply = await self.run(_LIST_CONTAINERS, limits)
        if reply.exit_status != 0:
            raise UnreachableError(reply.cut_short or _refusal(reply.text) or last_line(reply.text))
        rows = re.findall(r"^(\d{3,9}) +(\w+)", reply.text, re.MULTILINE)
        return {int(container): status == "running" for container, status in rows}

    async def _run(self, script: str, limits: Limits, container: int | None) -> Reply:
        marker = shell.new_marker()
        body = shell.framed(script, marker)
        if container is not None:
            body = shell.in_container(body, container)
        if self._sudo:
            body = shell.as_root(body, self._sudo_password)
        end = re.compile(rf"\n{marker}-end (\d+)\n".encode())
        output = await collect(self._transport, shell.for_standard_input(body).encode(), limits, end)

        _, begun, printed = output.stdout.partition(f"{marker}-begin\n".encode())
        if not begun:
            raise self._why_not_begun(output, container)
        self._password_accepted = True
        if ending := end.search(printed):
            return Reply(decode(bytes(printed[: ending.start()])), int(ending[1]))
        return Reply(decode(bytes(printed)), None, output.cut_short or "the session ended early")

    def _why_not_begun(self, output: Output, container: int | None) -> Exception:
        words = decode(bytes(output.stdout[-4096:] + b"\n" + output.stderr[-4096:]))
        if f"container '{container}' not running" in words:
            return ContainerStoppedError()
        reason = _refusal(words) or output.cut_short
        if self._sudo_password:
            words = words.replace(self._sudo_password, "********")
        said = last_line(words)
        error = UnreachableError(reason or f"the shell did not run the script: {said or 'it said nothing'}")
        if self._sudo and not self._password_accepted and shell.SUDO_REFUSED.encode() in output.stderr:
            self._password_refused = error
        return error


def _refusal(words: str) -> str | None:
    return next((reason for pattern, reason in _REFUSALS.items() if re.search(pattern, words)), None)
