"""The user's keys and certificates, from files and the agent, each loaded once."""

import asyncio
import copy
import os
from contextlib import suppress
from pathlib import Path

import asyncssh
from asyncssh import SSHAgentClient, SSHKeyPair

from fleetcuda.remote.credentials import Credentials
from fleetcuda.remote.routes import Route
from fleetcuda.remote.settings import AskSecret

_DEFAULT_FILES = ("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk")
_AGENT_SECONDS = 5
_PASSPHRASE_TRIES = 3
_UNREADABLE = (OSError, ValueError)


class Keyring:
    """Finds the keys to offer to each host. `files` keeps those that have been loaded, by their path."""

    def __init__(self, ask_passphrase: AskSecret | None, files: dict[Path, Credentials]) -> None:
        self._ask_passphrase = ask_passphrase
        self._agents: list[SSHAgentClient] = []
        self._agent_keys: dict[str, list[SSHKeyPair]] = {}
        self._files = files
        #: Those that were right, for Fabric, which loads the keys again.
        self.passphrases: dict[Path, str] = {}

    async def credentials(self, route: Route) -> Credentials:
        """Return the keys to offer, named ones first: sshd allows six tries, which a full agent would use up."""
        in_agent = await self._keys_in_agent(route)
        others = [] if route.setting("IdentitiesOnly") else in_agent
        found = Credentials()
        for path in key_files(route):
            worth_asking = path in route.identity_files or not (others or found.keys)
            loaded = self._identity(path, in_agent, worth_asking)
            certificates = [f"{path}-cert.pub", *route.setting("CertificateFile", [])]
            found.keys += _certified(loaded.keys, certificates) + loaded.keys
            found.problems += loaded.problems
        others = _certified(others, route.setting("CertificateFile", [])) + others
        ordered = found.keys + others if route.identity_files else others + found.keys
        found.keys = list({key.public_data: key for key in ordered}.values())
        return found

    async def close(self) -> None:
        for agent in self._agents:
            agent.close()
            await agent.wait_closed()

    async def _keys_in_agent(self, route: Route) -> list[SSHKeyPair]:
        socket = agent_socket(route)
        if socket not in self._agent_keys:
            self._agent_keys[socket] = []
            if socket:
                agent = SSHAgentClient(socket)
                self._agents.append(agent)
                with suppress(*_UNREADABLE):
                    self._agent_keys[socket] = list(await asyncio.wait_for(agent.get_keys(), _AGENT_SECONDS))
        return self._agent_keys[socket]

    def _identity(self, path: Path, in_agent: list[SSHKeyPair], worth_asking: bool) -> Credentials:
        public = _public_half(path) if in_agent else None
        if held := [key for key in in_agent if key.key_public_data == public]:
            return Credentials(held)
        if path not in self._files:
            self._files[path] = self._load(path, self._ask_passphrase if worth_asking else None)
        return self._files[path]

    def _load(self, path: Path, ask: AskSecret | None) -> Credentials:
        passphrase = None
        for tries_left in range(_PASSPHRASE_TRIES, -1, -1):
            try:
                keys = asyncssh.load_keypairs(asyncssh.read_private_key(path, passphrase))
                self.passphrases |= {path: passphrase} if passphrase else {}
                return Credentials(list(keys))
            except OSError as error:
                return Credentials(problems=[f"{path}: {error.strerror}"])
            except ValueError as error:
                if passphrase is None and "passphrase" not in str(error).lower():
                    return Credentials(problems=[f"{path} is not a private key"])
            if not (ask and tries_left and (passphrase := ask(f"Passphrase for {path} (Enter to skip): "))):
                break
        return Credentials(problems=[f"{path} is encrypted and not in the agent (ssh-add it)"])


def agent_socket(route: Route) -> str:
    """Return the path of the SSH agent's socket, or an empty string where there is no agent."""
    socket = route.setting("IdentityAgent", "SSH_AUTH_SOCK") or ""
    if socket == "SSH_AUTH_SOCK" or socket.startswith("$"):
        socket = os.environ.get(socket.lstrip("$"), "")
    return str(_home_expanded(socket)) if socket else ""


def key_files(route: Route) -> list[Path]:
    """Return the named key files, or else the default ones. A jump host gets both, as it may take only the latter."""
    if route.setting("IdentityFile") or (route.identity_files and not route.is_jump):
        return list(route.identity_files)
    return [*route.identity_files, *filter(os.path.exists, (Path.home() / ".ssh" / name for name in _DEFAULT_FILES))]


def _public_half(path: Path) -> bytes | None:
    for candidate in (f"{path}.pub", path):
        with suppress(*_UNREADABLE):
            return asyncssh.read_public_key(candidate).public_data
    return None


def _certified(keys: list[SSHKeyPair], certificate_files: list[str]) -> list[SSHKeyPair]:
    certified = []
    for name in certificate_files:
        with suppress(*_UNREADABLE):
            certificate = asyncssh.read_certificate(_home_expanded(name))
            for key in keys:
                if key.public_data == certificate.key.public_data:
                    certified.append(copy.copy(key))
                    certified[-1].set_certificate(certificate)
    return certified


def _home_expanded(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 - unlike Path.expanduser, it never raises
