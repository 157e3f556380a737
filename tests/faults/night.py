"""Runs the real command against a rack, and holds every run to the same bounds on time, memory and leftovers."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from tests.support.cli import command_environment

#: Outlasts every test, so that whatever ends a hang is the product.
FOREVER = "sleep 3600"
HANG = f"touch /tmp/hanging; {FOREVER}"
ANN = "useradd -m -s /bin/bash ann\n"
SUDOER = f"{ANN}echo 'ann ALL=NOPASSWD: ALL' >>/etc/sudoers\n"
ONLY_BUSYBOX = """
mkdir /bin.new /sbin.new
cp /usr/bin/busybox /usr/bin/nvidia-smi /bin.new
cp /usr/sbin/sshd /sbin.new
for applet in $(busybox --list); do [ -e /bin.new/$applet ] || ln -s busybox /bin.new/$applet; done
sed -i 's|/bin/bash$|/bin/sh|' /etc/passwd
/bin.new/mount --bind /bin.new /usr/bin
/bin.new/mount --bind /sbin.new /usr/sbin
"""

_PATIENCE_SECONDS = 120
_MAX_MIB = 400
_MAX_HOST_MIB = 100
# Only builtins, so that it starts nothing that it would list, and needs nothing of the host.
_PROCESSES = """
for file in /proc/[0-9]*/stat; do
    read -r line <"$file" && case $line in "$$ "* | *") Z "*) ;; *) echo "${line%%) *})" ;; esac
done 2>/dev/null; :
"""


def eventually(look, expected=True):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (seen := look()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert seen == expected, seen


def exists(target, path):
    return target.run(f"test -e {path}").returncode == 0


def sshd_setting(line):
    return f"echo '{line}' >>/etc/ssh/sshd_config.d/night.conf\n"


def wait_for_hang(*targets):
    eventually(lambda: all(exists(target, "/tmp/hanging") for target in targets))


@dataclass
class Ended:
    code: int
    stdout: str
    stderr: str

    @property
    def targets(self):
        return {target["name"]: target for target in json.loads(self.stdout)["targets"]}

    @property
    def rows(self):
        return {name: (target["status"], target["reason"]) for name, target in self.targets.items()}


class Running:
    def __init__(self, command, folder, stdin, stdout, variables):
        self._stdout, self._stderr = (folder / f"{secrets.token_hex(4)}.{name}" for name in ("out", "err"))
        with self._stdout.open("w") as out, self._stderr.open("w") as errors:
            self._process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=stdout or out,
                stderr=errors,
                env=command_environment(**variables),
                start_new_session=True,
            )
        with self._process.stdin as pipe:
            pipe.write(stdin.encode())

    def signal(self, number):
        """To its process group, as from a terminal."""
        os.killpg(self._process.pid, number)

    def wait(self):
        """It ends by itself, within its memory, and with no traceback."""
        eventually(self._has_ended)
        ended = Ended(self._process.returncode, self._stdout.read_text(), self._stderr.read_text())
        assert "Traceback" not in ended.stderr and "Exception ignored" not in ended.stderr, ended.stderr
        return ended

    def close(self):
        if self._process.returncode is None:
            self.signal(signal.SIGKILL)
            self._process.wait()

    def _has_ended(self):
        """The peak that wait4 gives would start from that of this process."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        for kibibytes in re.findall(r"VmHWM:\s*(\d+)", status):
            assert int(kibibytes) >> 10 < _MAX_MIB
        return self._process.poll() is not None


class Night:
    def __init__(self, rack, folder):
        self.rack, self.folder = rack, folder
        #: Put before the command, to run it in other namespaces.
        self.enter = []
        self._token = secrets.token_hex(8)
        self._processes_before = {}
        rack.add_host("healthy")

    def add_aliases(self, count):
        """More names for the healthy host, from gpu001."""
        with self.rack.inventory.open("a") as inventory:
            inventory.write(f'[[hosts]]\nname = "gpu[001-{count:03}]"\nport = {self.rack["healthy"].port}\n')

    def start(self, command, *arguments, stdin="", stdout=None):
        """`fleetcuda COMMAND INVENTORY ARGUMENTS`."""
        self._note_processes()
        words = [*self.enter, sys.executable, "-m", "fleetcuda", command, self.rack.inventory, *arguments]
        running = Running(words, self.folder, stdin, stdout, {"FLEETCUDA_TEST_NIGHT": self._token})
        self.rack.callback(running.close)
        return running

    def run(self, command, *arguments, **options):
        return self.start(command, *arguments, **options).wait()

    def survey(self, *arguments, meanwhile=lambda: None, **options):
        """Whatever befalls the others, the healthy host is seen whole."""
        running = self.start("survey", "--format", "json", *arguments, **options)
        meanwhile()
        ended = running.wait()
        assert ended.rows["healthy"] == ("ok", None)
        assert len(ended.targets["healthy"]["facts"]["gpus"]) == 2
        return ended

    def probe(self, script, **keys):
        """The arguments that add a probe named `site`, which does nothing on the healthy host."""
        probe = {"name": "site", "run": f'[ "$(uname -n)" != healthy ] || exit 0\n{script}', **keys}
        (self.folder / "site.toml").write_text(tomli_w.dumps({"probes": [probe]}))
        return "--playbook", self.folder / "site.toml"

    @contextmanager
    def watching_memory(self, *names):
        """No process on these hosts grows past the bound. A hard limit would hide that, by ending it."""
        watch = (
            "while [ ! -e /run/enough ]; do grep -hs VmHWM /proc/[0-9]*/status; sleep 0.1; done | sort -k2n | tail -1"
        )
        self._note_processes()
        with ThreadPoolExecutor(len(names)) as pool:
            peaks = [pool.submit(self.rack[name].run, watch) for name in names]
            try:
                yield
            finally:
                for name in names:
                    self.rack[name].check("touch /run/enough")
        mebibytes = {name: int(peak.result().stdout.split()[1]) >> 10 for name, peak in zip(names, peaks, strict=True)}
        assert max(mebibytes.values()) < _MAX_HOST_MIB, mebibytes

    def left_on(self, name):
        """The names of the processes that have come since before the first run."""
        left = self._processes_on(self.rack[name]) - self._processes_before[name]
        return sorted(line.partition(" ")[2].strip("()") for line in left)

    def check_nothing_is_left(self):
        eventually(self._left_on_controller, [])
        for name in self._processes_before:
            eventually(lambda name=name: (name, self.left_on(name)), (name, []))

    def _note_processes(self):
        for name, target in self.rack.targets.items():
            if "/" not in name and name not in self._processes_before:  # a node sees its containers' processes
                self._processes_before[name] = self._processes_on(target)

    def _processes_on(self, target):
        return set(target.check(_PROCESSES).splitlines())

    def _left_on_controller(self):
        left = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self._token.encode() in (process / "environ").read_bytes():
                    left.append((process / "cmdline").read_bytes())
        return left
