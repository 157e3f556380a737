"""Commands for the driver's packages, in each family of distributions. A line that starts with `$ ` is a command."""

import re
from collections.abc import Sequence
from shlex import quote

from fleetcuda.cuda.driver_moves import OPEN_ONLY_SINCE
from fleetcuda.cuda.drivers import branch, name_of
from fleetcuda.facts.driver import Flavour, PciDevice
from fleetcuda.package_managers import APT, DNF
from fleetcuda.rules.driver.owner import Owner, own_libraries
from fleetcuda.rules.finding import Call, Remedy

#: From this branch on, the names of NVIDIA's own packages do not hold the branch. Ubuntu's still do.
NAMED_WITHOUT_BRANCH_SINCE = 590
REBOOT = ("when its work allows, reboot:", "$ systemctl reboot")
KERNEL_LOG = "$ journalctl -k -b --grep 'NVRM|nvidia'"


def describe(gpu: PciDevice) -> str:
    return f"{gpu.address}: {name_of(gpu)}, " + (f"held by {gpu.driver}" if gpu.driver else "held by no driver")


def uses_dnf(owner: Owner) -> bool:
    return not {"rhel", "fedora", "centos"}.isdisjoint(owner.family)


def install(owner: Owner, *packages: str) -> str:
    return (DNF if uses_dnf(owner) else APT).command(packages)


def list_packages(owner: Owner) -> str:
    return "$ rpm -qa '*nvidia*'" if uses_dnf(owner) else "$ dpkg -l '*nvidia*' | grep ^ii"


def headers_for(owner: Owner, kernel: str) -> str:
    if uses_dnf(owner):
        version, _, variant = kernel.partition("+")
        return "-".join(filter(None, ["kernel", variant, "devel", version]))
    return f"proxmox-headers-{kernel}" if kernel.endswith("-pve") else f"linux-headers-{kernel}"


def build_module(owner: Owner, kernel: str) -> list[str]:
    if package := prebuilt_package(owner, kernel):
        return [install(owner, package)]
    build = f"$ dkms autoinstall -k {quote(kernel)}"
    if log := owner.state.kernels and owner.state.kernels.failed_builds.get(kernel):
        return [
            "DKMS tried to build the module for this kernel, and failed. Its log says why:",
            f"$ tail -n 30 {quote(log)}",
            "a kernel that is too new needs a newer driver. When the cause is mended:",
            build,
        ]
    return [install(owner, headers_for(owner, kernel)), build]


def repair(advice: Sequence[str], *calls: Call | None) -> list[Remedy]:
    """Make the remedies of a finding that `fix` plans only under --driver. With no call, it is only advice."""
    planned = tuple(filter(None, calls))
    return [Remedy(tuple(advice), planned, option="--driver" if planned else "")]


def fabric_manager_for(version: str) -> Call:
    return Call("install-driver-package", {"package": "nvidia-fabricmanager", "version": version})


def reload(owner: Owner, version: str) -> list[Call]:
    """Return the calls that load the module on the disk. Fabric Manager starts only beside its own version."""
    is_behind = owner.state.fabric_manager.version not in (None, version)
    return [*[fabric_manager_for(version)] * is_behind, Call("reload-driver", {"version": version})]


def module_for(owner: Owner, kernel: str) -> Call | None:
    """Return the call that gives a kernel the module of the libraries' version, as the other kernels got theirs."""
    versions = {each.version for each in own_libraries(owner.state)} or {owner.version}
    if not owner.is_target or owner.state.place == "container" or len(versions) > 1 or not (version := versions.pop()):
        return None
    if package := prebuilt_package(owner, kernel):
        return Call("install-driver-package", {"package": package, "version": version})
    return Call("build-driver-module", {"kernel": kernel, "version": version, "headers": [headers_for(owner, kernel)]})


def prebuilt_package(owner: Owner, kernel: str) -> str | None:
    """Name Ubuntu's package of modules for that kernel, if another kernel has one."""
    files = owner.state.kernels.modules.values() if owner.state.kernels else ()
    folders = (re.search(r"/kernel/nvidia-(\d{3})(srv)?(-open)?/", file or "") for file in files)
    if folder := next(filter(None, folders), None):
        return f"linux-modules-nvidia-{folder[1]}{'-server' * bool(folder[2])}{folder[3] or ''}-{kernel}"
    return None


def install_driver(owner: Owner, flavour: Flavour | None, version: str | None = None) -> list[str]:
    """Return the commands for the branch of `version`, or else the newest. Ubuntu has its own packages."""
    number = branch(version) if version else None
    # From branch 615 there is no proprietary module, and its package would leave a host with no driver at all.
    is_open = flavour != "proprietary" or not number or number >= OPEN_ONLY_SINCE
    package = "nvidia-open" if is_open else "cuda-drivers"
    if uses_dnf(owner):
        if not _has_module_streams(owner):
            return [install(owner, "--allowerasing", f"{package}-{number}.*" if number else package)]
        stream = f"{number}-{'open' if is_open else 'dkms'}" if number else "open-dkms"
        return [
            f"$ dnf module switch-to --allowerasing nvidia-driver:{stream}",
            install(owner, "--allowerasing", package),
        ]
    if not number:
        return [install(owner, package)]
    if "ubuntu" in owner.family:
        return [install(owner, f"nvidia-driver-{number}" + ("-open" if is_open else ""))]
    if number < NAMED_WITHOUT_BRANCH_SINCE:
        return [install(owner, f"{package}-{number}")]
    # apt reads its pins before it plans, so the pin needs a command of its own.
    return [install(owner, f"nvidia-driver-pinning-{number}"), install(owner, package)]


def _has_module_streams(owner: Owner) -> bool:
    """RHEL 8 and 9 and their rebuilds have them. RHEL 10 and Fedora have none."""
    return owner.family != ("fedora",) and not re.search(r"(?<![\d.])[1-9]\d\b", owner.os)


def rebuild_initramfs(owner: Owner) -> str:
    return "$ dracut --force" if uses_dnf(owner) else "$ update-initramfs -u"
