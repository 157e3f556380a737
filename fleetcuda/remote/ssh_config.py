"""Reads the user's SSH config for one host, through asyncssh's parser.

That parser has no public way to be extended, so pyproject.toml admits only the versions that this module works with.
"""

import getpass
import heapq
import os
import re
import tempfile
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import cast

from asyncssh.config import ConfigParseError, SSHClientConfig

from fleetcuda.inventory import Host

#: Keywords that can be what makes `ssh HOST` work, and that asyncssh, as we use it, passes over.
UNHONOURED = (
    *("ControlPath", "ProxyUseFdpass", "BindInterface", "KnownHostsCommand", "VerifyHostKeyDNS", "RevokedHostKeys"),
    *("PKCS11Provider", "SecurityKeyProvider", "UseKeychain"),
)
_BLOCK_START = re.compile(rb"""^(?=[ \t]*["']?(?:host|match)["']?[\s=])""", re.IGNORECASE | re.MULTILINE)
_PLAIN_NAMES = re.compile(rb"[ \t]*host[ \t=]+([\w.:@ \t-]+?)(?:[ \t]#.*)?\n", re.IGNORECASE)


def read_config(host: Host, files: list[Path]) -> SSHClientConfig:
    """Return the settings that the files give a host. Raises OSError, ConfigParseError or UnicodeDecodeError."""
    try:
        return _Abridged.for_host(host, files)
    except (OSError, ConfigParseError):  # to name the right file and line, or for lack of a temporary folder
        return _Config.for_host(host, files)


def _note(self: SSHClientConfig, option: str, args: list[str]) -> None:
    self._options.setdefault(f"unhonoured {option}", args[0].lower() not in ("no", "none", "internal"))
    args.clear()


class _Config(SSHClientConfig):
    """Adds the Match conditions of newer OpenSSH, on which asyncssh would refuse the whole file."""

    _handlers = {**SSHClientConfig._handlers, **{keyword.lower(): (keyword, _note) for keyword in UNHONOURED}}

    @classmethod
    def for_host(cls, host: Host, files: list[Path]) -> SSHClientConfig:
        asked = (getpass.getuser(), host.user or (), host.address, host.port or ())
        config = cls.load(None, files, False, False, False, *asked)
        if config.has_match_final():
            config = cls.load(None, files, False, False, True, *asked)
        return cast(SSHClientConfig, config)

    def _match_val(self, match: str) -> object:
        newer = {"sessiontype": "exec", "command": "sh -s", "version": "fleetcuda"}
        return newer.get(match) or super()._match_val(match)


class _Abridged(_Config):
    """Parses each file without the blocks for other hosts, of which a large fleet may have thousands."""

    def parse(self, path: Path) -> None:
        status = path.stat()
        blocks = _blocks_of(path, status.st_mtime_ns, status.st_size)
        if not blocks.by_name:
            return super().parse(path)
        with tempfile.NamedTemporaryFile(prefix="fleetcuda-") as file:  # asyncssh parses only files
            file.write(blocks.text_for(self._orig_host))
            file.flush()
            return super().parse(Path(file.name))


class _Blocks:
    """The `Host` and `Match` blocks of one file, each with its place in it."""

    def __init__(self, text: bytes) -> None:
        #: Blocks whose `Host` line has only plain names, and so can apply to no other host.
        self.by_name: dict[bytes, list[tuple[int, bytes]]] = defaultdict(list)
        self._general: list[tuple[int, bytes]] = []
        for place, block in enumerate(_BLOCK_START.split(text.replace(b"\r", b"\n"))):
            if names := _PLAIN_NAMES.match(block):
                for name in set(names[1].lower().split()):
                    self.by_name[name].append((place, block))
            else:
                self._general.append((place, block))

    def text_for(self, name: str) -> bytes:
        own = self.by_name.get(os.fsencode(name.lower()), [])
        return b"".join(block for _, block in heapq.merge(self._general, own))


@lru_cache(maxsize=1024)
def _blocks_of(path: Path, changed: int, size: int) -> _Blocks:
    """Index a file once. Its time and size are part of the cache's key, so that an edited file is read again."""
    return _Blocks(path.read_bytes())
