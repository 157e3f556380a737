"""Host key verification, which no setting can turn off."""

from dataclasses import dataclass
from pathlib import Path

from asyncssh import SSHKey
from asyncssh.public_key import get_default_certificate_algs, get_default_public_key_algs

from fleetcuda.files import end_last_line
from fleetcuda.remote import refusals
from fleetcuda.remote.known_hosts import Entries, KnownHostsFile
from fleetcuda.remote.routes import Route
from fleetcuda.remote.transport import UnreachableError

# Any other kind of key signs with the algorithm of its own name.
_SIGNATURES = {"ssh-rsa": [b"rsa-sha2-256", b"rsa-sha2-512"]}


@dataclass(frozen=True)
class KnownKeys:
    """What the known hosts files say about one sshd."""

    name: str
    own: list[SSHKey]
    trusted: list[SSHKey]
    authorities: list[SSHKey]
    revoked: list[SSHKey]
    #: The kinds of key that it is likely to have hashed lines for.
    likely_kinds: list[str]

    def algorithms(self) -> list[str]:
        """List known kinds first and then all others, so that a new kind of key shows up as a changed key."""
        known = [algorithm for key in self.trusted for algorithm in key.sig_algorithms]
        known += [algorithm for kind in self.likely_kinds for algorithm in _SIGNATURES.get(kind, [kind.encode()])]
        plain = get_default_public_key_algs()
        certificates = get_default_certificate_algs() if self.authorities else []
        ordered = [*certificates, *(each for each in known if each in plain), *plain]
        return [algorithm.decode() for algorithm in dict.fromkeys(ordered)]


class HostKeyTrust:
    """Decides whether to trust a host's key, and records new keys where that was asked for."""

    def __init__(self, *, accept_new: bool) -> None:
        self._accept_new = accept_new
        self._parsed: dict[Path, KnownHostsFile] = {}
        self.accepted: dict[str, str] = {}

    def known(self, route: Route) -> KnownKeys:
        """Return all that the files say about a host. This searches every hashed line."""
        for file in self._files(route):
            for name in _names(route):
                file.search(name)
        return self.known_so_far(route)

    def known_so_far(self, route: Route) -> KnownKeys:
        """Return what can be told without a search. It lacks no revoked key, but is not enough to refuse a host."""
        name, bare = _names(route)
        own, authorities, revoked = self._entries(route, name)
        trusted = own
        if name != bare and not own:
            # As in OpenSSH, an entry without the port can vouch for a key but cannot make it "changed".
            trusted, more_authorities, more_revoked = self._entries(route, bare)
            authorities, revoked = authorities + more_authorities, revoked + more_revoked
        kinds = [kind for file in self._files(route) for kind in file.hashed_kinds]
        return KnownKeys(name, own, trusted, authorities, revoked, kinds)

    def is_authority(self, route: Route, key: SSHKey) -> bool:
        """Tell whether this key may sign the host's certificate."""
        name, _ = _names(route)
        return key in self._entries(route, name).authorities or key in self.known(route).authorities

    def admit(self, route: Route, key: SSHKey) -> None:
        """Accept the key that a host offers, or raise UnreachableError."""
        name, _ = _names(route)
        for file in self._files(route):
            file.find(name, key)
        known = self.known_so_far(route)
        if key not in known.own:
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
        self._file(path).add(line)
        self.accepted[name] = key.get_fingerprint()

    def _entries(self, route: Route, name: str) -> Entries:
        found = [file.entries(name) for file in self._files(route)]
        return Entries(
            [key for each in found for key in each.keys],
            [key for each in found for key in each.authorities],
            [key for each in found for key in each.revoked],
        )

    def _files(self, route: Route) -> list[KnownHostsFile]:
        return [self._file(path) for path in route.known_hosts]

    def _file(self, path: Path) -> KnownHostsFile:
        """Parse a file once. As in OpenSSH, a missing one is empty."""
        if path not in self._parsed:
            try:
                text = path.read_text(encoding="utf-8-sig", errors="replace")
            except FileNotFoundError:
                text = ""
            except OSError as error:
                raise UnreachableError(f"cannot read {path}: {error.strerror}") from None
            self._parsed.setdefault(path, KnownHostsFile(text))  # another of Fabric's threads may have been faster
        return self._parsed[path]


def _names(route: Route) -> tuple[str, str]:
    """Return the name under which a host is listed, and the same without its port."""
    alias = route.setting("HostKeyAlias")
    bare = alias or route.hostname.lower()
    return bare if alias or route.port == 22 else f"[{bare}]:{route.port}", bare
