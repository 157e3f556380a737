"""What the rack needs from the machine that it runs on."""

import os
import platform
import shutil
import sys
from pathlib import Path

from tests.lab.shell import capture

TOOLS = ("mmdebstrap", "micromamba", "dpkg-deb", "unshare", "nsenter", "pivot_root", "ssh-keygen")


def cache():
    """The folder of built layers."""
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("FLEETCUDA_LAB_CACHE") or users_cache / "fleetcuda-lab").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def own_cgroup():
    """This process's folder in the cgroup2 tree, or None where that tree is not mounted."""
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    tree = next((point for _, point, kind, *_ in mounts if kind == "cgroup2"), None)
    if tree is None:
        return None
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return Path(tree, next(line.removeprefix("0::/") for line in lines if line.startswith("0::")))


def obstacle():
    """Why the rack cannot run here, or None if it can."""
    if missing := _missing():
        return f"the rack needs {', '.join(missing)}; `make lab-tools`, as root, installs its tools"
    return None


def _missing():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return ["Linux on x86_64"]
    if os.geteuid() != 0:
        return ["root"]
    if tools := [tool for tool in TOOLS if not shutil.which(tool)]:
        return tools
    if capture(["unshare", "--mount", "--pid", "--fork", "true"]).returncode != 0:
        return ["the right to make namespaces"]
    if (cgroup := own_cgroup()) is None or not os.access(cgroup, os.W_OK):
        return ["a writable cgroup2 tree"]
    return []
