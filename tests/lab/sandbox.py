"""An overlay of layers in its own namespaces, which ends when its owner closes it or dies."""

import secrets
import subprocess
from pathlib import Path

from tests.lab import machine
from tests.lab.shell import LabError

BOOT = Path(__file__).with_name("boot.sh")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CLEAN_ENV = ("env", "-i", f"PATH={PATH}", "HOME=/root")
UNSHARE = ("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child")

# Cgroups, which LXC makes freely, are all that would outlast the namespaces. So each sandbox gets its own
# subtree, and a supervisor that survives a killed owner removes it.
SUPERVISE = """
mkdir "$0" || exit
"$@"
for _ in $(seq 50); do find "$0" -depth -type d -delete 2>/dev/null && break; sleep 0.1; done
"""
JOIN_CGROUP = 'echo 0 >"$0/cgroup.procs" && exec "$@"'


def overlay_options(folders, scratch):
    """Mount options, relative to the cache folder, that stack `folders` (bottom first) under `scratch`."""
    lower = ":".join(folder.name for folder in reversed(folders))
    # With these features off, an upper folder can later serve as a layer in any stack.
    features = "index=off,metacopy=off,redirect_dir=off,xino=off"
    return f"lowerdir={lower},upperdir={scratch}/upper,workdir={scratch}/work,{features}"


class Sandbox:
    """Writes go to memory, or to `scratch`/upper if given. `cache_mount` is where to show the cache."""

    def __init__(self, folders, *, scratch=None, cache_mount=""):
        cache = machine.cache()
        scratch = scratch or cache / "memory"
        scratch.mkdir(exist_ok=True)
        cgroup = str(machine.own_cgroup() / f"fleetcuda-lab-{secrets.token_hex(4)}")
        self.cgroup = cgroup
        in_cgroup = ["sh", "-c", JOIN_CGROUP, cgroup]
        boot = ["sh", BOOT, scratch.name, overlay_options(folders, scratch.name), cache_mount]
        self._supervisor = subprocess.Popen(
            ["sh", "-c", SUPERVISE, cgroup, *in_cgroup, *UNSHARE, *CLEAN_ENV, *boot],
            cwd=cache,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            umask=0o022,
            start_new_session=True,
        )
        pid = self._supervisor.stdout.readline().strip()
        if not pid:
            raise LabError(f"a sandbox did not start:\n{self._supervisor.communicate()[1]}")
        #: Put before a command to run it inside, as root.
        self.enter = [*in_cgroup, "nsenter", "--all", "--target", pid, *CLEAN_ENV]

    def close(self):
        self._supervisor.communicate()
