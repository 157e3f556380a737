"""Host key verification, which no setting can turn off."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from asyncssh import SSHKey, SSHKnownHosts
from asyncssh.public_key import get_default_certificate_algs, get_default_public_key_algs

from fleetcuda.files import end_last_line
from fleetcuda.remote import refusals
from fleetcuda.remote.routes import Route
from fleetcuda.remote.transport import UnreachableError
from fleetcuda.text import decode


@dataclass(frozen=True)
class KnownKeys:
    """What the known hosts files say about one sshd."""

    name: str
    own: list[SSHKey]
    trusted: list[SSHKey]
    authorities: list[SSHKey]
    revoked: list[SSHKey]

    def algorithms(self) -> list[str]:
        """Known kinds first, then all others, so that a new kind of key shows up as a changed key."""
        known = [algorithm for key in self.trusted for algorithm in key.sig_algorithms]
        plain = get_default_public_key_algs()
        certificates = get_default_certificate_algs() if self.authorities else []
        ordered = [*certificates, *(each for each in known if each in plain), *plain]
        return [algorithm.decode() for algorithm in dict.fromkeys(ordered)]


class HostKeys:
    def __init__(self, *, accept_new: bool) -> None:
        self._accept_new = accept_new
        self._parsed: dict[Path, SSHKnownHosts] = {}
        self.accepted: dict[str, str] = {}

    def known(self, route: Route) -> KnownKeys:
        alias = route.setting("HostKeyAlias")
        bare = alias or route.hostname.lower()
        name = bare if alias or route.port == 22 else f"[{bare}]:{route.port}"
        own, authorities, revoked = self._lookup(route, name)
        trusted = own
        if name != bare and not own:
            # As in OpenSSH, an entry without the port can vouch for a key but cannot make it "changed".
            trusted, more_authorities, more_revoked = self._lookup(route, bare)
            authorities, revoked = authorities + more_authorities, revoked + more_revoked
        return KnownKeys(name, own, trusted, authorities, revoked)

    def admit(self, route: Route, key: SSHKey) -> None:
        """Decide on a key that was not trusted when the handshake began. Raises UnreachableError."""
        known = self.known(route)
        if key in known.revoked:
            raise UnreachableError(refusals.REVOKED_KEY)
        if key in known.trusted:
            return
        offered = f"{known.name} offers {key.get_algorithm()} {key.get_fingerprint()}"
        if known.own:
            raise refusals.changed_key(known.name, offered)
        if not self._accept_new:
            raise UnreachableError(refusals.UNKNOWN_KEY, offered)
        self._record(route, known.name, key)

    def _record(self, route: Route, name: str, key: SSHKey) -> None:
        path = route.record_new_keys_in
        if path is None:
            raise UnreachableError(refusals.NOWHERE_TO_RECORD)
        line = f"{name} {' '.join(key.export_public_key().decode().split()[:2])}\n"
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            end_last_line(path)
            with path.open("a") as file:
                file.write(line)
        except OSError as error:
            raise UnreachableError(f"cannot record the new host key in {path}: {error.strerror}") from None
        self._file(path).load(line)
        self.accepted[name] = key.get_fingerprint()

    def _lookup(self, route: Route, name: str) -> tuple[list[SSHKey], list[SSHKey], list[SSHKey]]:
        matches = [self._file(path).match(name, "", None) for path in route.known_hosts]
        return (
            [key for match in matches for key in match[0]],
            [key for match in matches for key in match[1]],
            [key for match in matches for key in match[2]],
        )

    def _file(self, path: Path) -> SSHKnownHosts:
        """Parsed once. As in OpenSSH, a missing file is empty and a malformed line is skipped."""
        if path not in self._parsed:
            try:
                lines = decode(path.read_bytes()).removeprefix("\ufeff").splitlines()
            except FileNotFoundError:
                lines = []
            except OSError as error:
                raise UnreachableError(f"cannot read {path}: {error.strerror}") from None
            self._parsed[path] = SSHKnownHosts()
            for line in lines:
                with suppress(ValueError):
                    self._parsed[path].load(line)
        return self._parsed[path]
