"""What ssh said while it logged in, and what that means."""

import re
from collections import deque

from fleetcuda.remote import refusals
from fleetcuda.remote.transport import UnreachableError

_LINES_KEPT = 500
# The first match wins.
_CAUSES = {
    r"REVOKED HOST KEY|revoked by file": refusals.REVOKED_KEY,
    r"Too many authentication failures": refusals.TOO_MANY_KEYS,
    r"Could not resolve hostname": refusals.NO_SUCH_NAME,
    r"Stdio forwarding request failed": "the jump host cannot reach it",
    r"^ssh: connect to host .*: Connection refused": refusals.CLOSED_PORT,
    r"^ssh: connect to host .*: (.+)": "cannot connect: {0}",
}


class Transcript:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)

    def add(self, line: str) -> None:
        self._lines.append(line)

    @property
    def began_login(self) -> bool:
        return bool(self._find(r"^debug1: (SSH2_MSG_SERVICE_ACCEPT|Authentications that can continue)"))

    @property
    def recorded_keys(self) -> dict[str, str]:
        added = self._find(r"^Warning: Permanently added '([^']+)'")
        return {added[1]: self._offered_key.rpartition(" ")[2]} if added else {}

    def failure(self, user: str, name: str, *, accept_new: bool, can_ask: bool) -> UnreachableError:
        for pattern, reason in _CAUSES.items():
            if found := self._find(pattern):
                return UnreachableError(reason.format(*map(str.lower, found.groups())))
        if changed := self._find(r"[Hh]ost key for (\S+) has changed"):
            return refusals.changed_key(changed[1], f"{changed[1]} offers {self._offered_key}")
        if self._find(r"^Host key verification failed"):
            reason = refusals.NOWHERE_TO_RECORD if accept_new else refusals.UNKNOWN_KEY
            return UnreachableError(reason, f"{name} offers {self._offered_key}")
        if denied := self._find(r"Permission denied \((.*)\)"):
            return UnreachableError(f"login as {user} refused: {self._why_denied(denied[1], can_ask)}")
        said = [line for line in self._lines if line.strip() and not line.startswith(("debug", "OpenSSH_"))]
        if self._find(r"Connection (closed|reset)|Broken pipe"):
            if self.began_login:
                return UnreachableError(refusals.CLOSED_DURING_LOGIN)
            # Anything else that was said comes from a ProxyCommand, and is why.
            said = [line for line in said if not re.match(r"kex_|banner |Connection |ssh_dispatch", line)]
            if not said:
                return refusals.DroppedError()
        return UnreachableError(f"ssh failed: {said[-1][:200] if said else 'it said nothing'}")

    @property
    def _offered_key(self) -> str:
        found = self._find(r"^debug1: Server host (?:key|certificate): (\S+ [^\s,]+)")
        return found[1] if found else "a key"

    def _why_denied(self, methods: str, can_ask: bool) -> str:
        if "keyboard-interactive" in methods or "password" in methods:
            asked = "the answer was not accepted" if can_ask else "there is no terminal to ask on"
            return f"it wants a password or a second factor, and {asked}"
        # ssh gives up silently on a key that it cannot decrypt.
        locked = self._find(r"^debug1: Server accepts key: (\S+)")
        return f"{locked[1]} is encrypted and not in the agent (ssh-add it)" if locked else "no key was accepted"

    def _find(self, pattern: str) -> re.Match[str] | None:
        return next(filter(None, (re.search(pattern, line) for line in self._lines)), None)
