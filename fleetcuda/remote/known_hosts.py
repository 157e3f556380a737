"""One known hosts file, indexed so that a large fleet does not search it once for each host.

Every hashed line has a salt of its own, so finding a name means hashing it once for each line. The key that a host
offers is in the clear, though, and leads straight to its line. Only a host that is not found that way costs a search.
"""

import base64
import hmac
import itertools
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from asyncssh import SSHKey, SSHKnownHosts, import_public_key

_HASHED = re.compile(r"\s*\|1\|([^|\s]+)\|([^|\s]+)\s+(\S+)\s+(\S+)")


class Entries(NamedTuple):
    keys: list[SSHKey]
    authorities: list[SSHKey]
    revoked: list[SSHKey]


class _HashedLine(NamedTuple):
    salt: bytes
    digest: bytes
    kind: str


class KnownHostsFile:
    def __init__(self, text: str) -> None:
        """Index the lines of a file. As in OpenSSH, a malformed one is skipped."""
        #: Lines with plain names or patterns, and all that name an authority or revoke a key.
        self._plain = SSHKnownHosts()
        #: Hashed lines whose name has not come up yet, by their key in base64.
        self._hashed: dict[str, list[_HashedLine]] = defaultdict(list)
        self._unhashed: dict[str, list[SSHKey]] = defaultdict(list)
        self._searched: set[str] = set()
        self._lock = threading.Lock()  # Fabric gives each connection a thread
        for line in text.splitlines():
            with suppress(ValueError):
                self.add(line)
        kinds = Counter(line.kind for lines in self._hashed.values() for line in lines)
        #: The kinds of key in the hashed lines, the most common first.
        self.hashed_kinds = [kind for kind, _ in kinds.most_common()]

    def add(self, line: str) -> None:
        """Index one more line. Raises ValueError."""
        if hashed := _HASHED.match(line):
            salt, digest, kind, key = hashed.groups()
            self._hashed[key].append(_HashedLine(base64.b64decode(salt), base64.b64decode(digest), kind))
        else:
            self._plain.load(line)

    def entries(self, name: str) -> Entries:
        """Return what is listed under a name. Hashed keys count once `find` or `search` has come across them."""
        keys, authorities, revoked, *_ = self._plain.match(name, "", None)
        return Entries([*keys, *self._unhashed.get(name.lower(), ())], list(authorities), list(revoked))

    def find(self, name: str, key: SSHKey) -> None:
        """Look for a hashed line that has this name and this key."""
        with self._lock:
            if key not in self._unhashed.get(name.lower(), ()):
                self._unhash(name, [base64.b64encode(key.public_data).decode()])

    def search(self, name: str) -> None:
        """Look for every hashed line that has this name."""
        with self._lock:
            if name not in self._searched:
                self._searched.add(name)
                self._unhash(name, self._hashed)

    def _unhash(self, name: str, keys: Iterable[str]) -> None:
        """File each key's line under the name. It leaves later searches, which helps where clones share one key."""
        for spelling, key in itertools.product({name.encode(), name.lower().encode()}, keys):
            for line in self._hashed.get(key, ()):
                if hmac.digest(line.salt, spelling, "sha1") == line.digest:
                    self._hashed[key].remove(line)
                    with suppress(ValueError):
                        self._unhashed[name.lower()].append(import_public_key(f"{line.kind} {key}"))
                    break
