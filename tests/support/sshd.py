"""SSH servers on loopback that run commands as the current user, and need no root."""

import asyncio
import base64
import getpass
import hmac
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import asyncssh

from fleetcuda.inventory import Host

SSH = shutil.which("ssh")
SSHD = shutil.which("sshd", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))


def ssh_at_home(home, system_config=os.devnull):
    """A PATH on which the real ssh takes `home` for the user's. It goes by the password file, not by HOME."""
    (home / "bin").mkdir()
    includes = "".join(f"Include {path}\n" for path in (home / ".ssh/config", system_config) if path != os.devnull)
    files = f"IdentityFile {home}/.ssh/id_ed25519\nUserKnownHostsFile {home}/.ssh/known_hosts\n"
    (home / "ssh_config").write_text(includes + files)
    (home / "bin/ssh").write_text(f'#!/bin/sh\nexec {SSH} -F {home}/ssh_config "$@"\n')
    (home / "bin/ssh").chmod(0o755)
    return f"{home}/bin{os.pathsep}{os.environ['PATH']}"


def new_key(path, algorithm="ssh-ed25519", passphrase=None):
    key = asyncssh.generate_private_key(algorithm)
    key.write_private_key(
        path, passphrase=passphrase, **({"rounds": 2, "ignore_few_rounds": True} if passphrase else {})
    )
    path.chmod(0o600)
    key.write_public_key(f"{path}.pub")
    return key


def public(key):
    return key.export_public_key().decode().strip()


def hashed(name):
    """As `ssh-keygen -H` writes a name in the known hosts."""
    salt = os.urandom(20)
    parts = (base64.b64encode(each).decode() for each in (salt, hmac.new(salt, name.encode(), "sha1").digest()))
    return "|".join(["|1", *parts])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Server:
    """Has its own host key, and accepts `identity_file`."""

    def __init__(self, folder, transport="ssh"):
        folder.mkdir()
        self.folder, self.port, self.transport = folder, free_port(), transport
        self.host_key = new_key(folder / "host_key")
        self.identity_file, self.known_hosts = folder / "id", folder / "known_hosts"
        self.authorized_keys = folder / "authorized_keys"
        self.authorized_keys.write_text(public(new_key(self.identity_file)) + "\n")
        self.known_hosts_line = f"[127.0.0.1]:{self.port} {public(self.host_key)}\n"
        self.known_hosts.write_text(self.known_hosts_line)

    def host(self, name="gpu01", **keys):
        usual = {"port": self.port, "identity_file": self.identity_file, "known_hosts": self.known_hosts}
        return Host(
            name, **{"address": "127.0.0.1", "user": getpass.getuser(), "transport": self.transport, **usual, **keys}
        )


class OpenSsh(Server):
    async def start(self, *settings):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self._log, pid_file = self.folder / "log", self.folder / "pid"
        lines = [
            *settings,
            *(f"ListenAddress 127.0.0.1:{self.port}", f"HostKey {self.folder}/host_key", f"PidFile {pid_file}"),
            *(f"AuthorizedKeysFile {self.authorized_keys}", "StrictModes no", "PasswordAuthentication no"),
            *("KbdInteractiveAuthentication no", f"SetEnv HOME={self.folder}"),
        ]
        (self.folder / "config").write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen([SSHD, "-D", "-f", self.folder / "config", "-E", self._log])
        deadline = time.monotonic() + 30
        while not pid_file.exists():
            assert self._process.poll() is None and time.monotonic() < deadline, self.log()
            await asyncio.sleep(0.01)
        return self

    def log(self):
        return self._log.read_text()

    async def stop(self):
        self._process.terminate()
        self._process.wait()


class _Doorman(asyncssh.SSHServer):
    def __init__(self, server, code):
        self._server, self._code = server, code

    def connection_made(self, connection):
        self._connection = connection

    def begin_auth(self, username):
        if not self._code:
            self._connection.set_authorized_keys(str(self._server.authorized_keys))
        return True

    def auth_completed(self):
        self._server.logins += 1

    def kbdint_auth_supported(self):
        return bool(self._code)

    def get_kbdint_challenge(self, *_):
        return "", "", "", [("Verification code: ", False)]

    def validate_kbdint_response(self, username, responses):
        return list(responses) == [self._code]


class LibrarySsh(Server):
    """The real protocol, for machines without OpenSSH."""

    async def start(self, code=None):
        """With a `code`, a login needs that, typed by a person, in place of the key."""
        self.logins = 0
        self._server = await asyncssh.listen(
            "127.0.0.1",
            self.port,
            server_host_keys=[self.host_key],
            server_factory=lambda: _Doorman(self, code),
            process_factory=self._run,
            encoding=None,
        )
        return self

    async def _run(self, session):
        child = await asyncio.create_subprocess_shell(session.command, stdin=-1, stdout=-1, stderr=-1)
        stdout, stderr = await child.communicate(await session.stdin.read())
        session.stdout.write(stdout)
        session.stderr.write(stderr)
        session.exit(child.returncode)

    async def stop(self):
        self._server.close()
