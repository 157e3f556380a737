"""Can a container use the GPUs that it was given?"""

import re
from collections.abc import Iterator
from itertools import count
from shlex import quote

from fleetcuda.cuda.drivers import branch
from fleetcuda.cuda.toolchains import ProbedTarget
from fleetcuda.facts import CannotTellError
from fleetcuda.facts.driver import DriverState, Passthrough
from fleetcuda.package_managers import DNF, system_manager
from fleetcuda.rules.driver import steps
from fleetcuda.rules.driver.libraries import MISMATCH_SYMPTOM, shares_upgrade
from fleetcuda.rules.driver.owner import (
    Owner,
    config_of,
    driver_of,
    family_of,
    mismatched_libraries,
    own_libraries,
    owner_of,
    passed_devices,
)
from fleetcuda.rules.finding import Call, Finding, Remedy, Severity, error_if
from fleetcuda.rules.rule import FRESH_FACTS, Rule
from fleetcuda.text import listing

MAKE_DEVICES = "nvidia-smi -L && nvidia-modprobe -u -c 0"
_DROP_IN = "/etc/systemd/system/pve-guests.service.d/nvidia-devices.conf"
_AT_BOOT = f'[Service]\nExecStartPre=-/bin/sh -c "{MAKE_DEVICES}"\n'

CONTAINER_DRIVER_MISMATCH = Rule(
    "container-driver-mismatch",
    "A container's driver libraries are not those of its node",
    "A container uses its node's kernel module with its own copy of libcuda and libnvidia-ml, and the two must have "
    "exactly the same version. So each upgrade of the node's driver breaks its containers, at the node's next boot.",
    "Install the libraries of the node's driver in the container, without a kernel module.",
    needs=("driver_state", "gpus", "logins", "python"),
    proof=FRESH_FACTS,
    signs={
        "Driver/library version mismatch": 2,
        "NVMLError_LibRmVersionMismatch": 2,
        "API mismatch: the client": 2,
        "system has unsupported display driver": 2,
        "forward compatibility was attempted on non supported HW": 1,
        "Found no NVIDIA driver on your system": 2,
        "libcuda.so.1: cannot open shared object": 2,
    },
    for_guests=(
        "take the driver's packages and libraries out of its Dockerfile: the toolkit mounts the host's.",
        "Make it anew with --gpus or CDI, and with compute and utility in any NVIDIA_DRIVER_CAPABILITIES",
    ),
)
CONTAINER_DEVICE_MISSING = Rule(
    "container-device-missing",
    "A container lacks a device file",
    "CUDA needs /dev/nvidiactl, /dev/nvidia-uvm and a /dev/nvidiaN. The node makes these on first use, so a container "
    "that starts at boot can be too early, and an optional mount then leaves an empty plain file. nvidia-smi does "
    "not need /dev/nvidia-uvm, and looks fine.",
    "Have the node make the files before its containers start, pass each one, and restart the container.",
    needs=("driver_state",),
    proof=FRESH_FACTS,
    signs={
        "CUDA unknown error - this may be due to an incorrectly set up environment": 2,
        "cuInit*: CUDA_ERROR_UNKNOWN": 2,
        "No CUDA GPUs are available": 1,
        "no CUDA-capable device is detected": 1,
        "couldn't communicate with the NVIDIA driver": 1,
    },
    for_guests=(
        "on the host, make the device files:",
        f"$ {MAKE_DEVICES}",
        "then make the container anew with --gpus or CDI, or with a --device for each of them",
    ),
)
CONTAINER_CGROUP_STALE = Rule(
    "container-cgroup-stale",
    "A container's config does not allow its devices",
    "A privileged container may open only the devices that its config allows, and on cgroup2 the key "
    "lxc.cgroup.devices.allow has no effect. The kernel picks nvidia-uvm's major number anew at each boot. A "
    "hand-written lxc.cgroup2.devices.allow line keeps the old one, so the container sees /dev/nvidia-uvm and may not "
    "open it. Proxmox's own devN keys look the number up at each start.",
    "Pass the device with a devN key, and restart the container.",
    needs=("driver_state",),
    proof=FRESH_FACTS,
    signs={
        "CUDA unknown error - this may be due to an incorrectly set up environment": 2,
        "cuInit*: CUDA_ERROR_UNKNOWN": 2,
        "Failed to initialize NVML: Unknown Error": 2,
    },
)

_CONTROL, _UVM = "/dev/nvidiactl", "/dev/nvidia-uvm"
_FIXED_MAJOR = "195"
_DEVICE = re.compile(r"/dev/nvidia(ctl|-uvm|[0-9]+)")
_CUDA_SYMPTOM = "CUDA unknown error - this may be due to an incorrectly set up environment"


def _with_gpu(target: ProbedTarget) -> tuple[DriverState, Owner] | None:
    """Return the driver's state for a container with a GPU, unless its node has no module loaded."""
    state, owner = driver_of(target), owner_of(target)
    if state.place != "container" or not owner:
        return None
    return (state, owner) if owner.state.loaded or not owner.gpus else None


@CONTAINER_DRIVER_MISMATCH.per_target
def container_driver_mismatch(target: ProbedTarget) -> Iterator[Finding]:
    if not (found := _with_gpu(target)):
        return
    state, owner = found
    if not owner.version or shares_upgrade(state, owner):
        return
    coming = owner.state.on_disk.version if owner.awaits_reboot and owner.state.on_disk else None
    severity, symptom = Severity.ERROR, None
    has_own_libraries = not target.facts.as_guest and not ((config := config_of(state)) and config.has_hook)
    if (wrong := mismatched_libraries(state, owner.version)) or (state.smi and state.smi.version_mismatch):
        versions = listing(each.version for each in wrong if each.version) or "of another version"
        message = f"The node's module is {owner.version} but the container's libraries are {versions}"
        message, symptom = f"{message}, so no GPU program starts.", MISMATCH_SYMPTOM
    elif state.libraries is None:
        raise CannotTellError("the driver's libraries were not examined: there is no ldconfig")
    elif not any(each.path.endswith("/libcuda.so.1") for each in state.libraries):
        # LD_LIBRARY_PATH could lead to one.
        needy = [each.workload for each in target.toolchains if not each.workload.get("LD_LIBRARY_PATH")]
        if not any(each.torch_cuda and each.definite for each in needy):
            return
        message = f"The container has no libcuda for the node's module, {owner.version}, so torch finds no GPU."
        symptom = "Found no NVIDIA driver on your system"
    elif coming:
        severity = Severity.WARNING
        message = f"The container's libraries are {owner.version}, and the node will load {coming} at its next boot."
    else:
        return
    yield CONTAINER_DRIVER_MISMATCH.finding(
        severity,
        None,
        "nvidia",
        message,
        evidence=[each.real for each in own_libraries(state)],
        symptom=symptom,
        remedies=steps.repair(
            [
                *([f"the node awaits a reboot into {coming}. Together with that:"] if coming else []),
                *_install_libraries(target, coming or owner.version),
            ],
            Call("match-driver-libraries", {"version": owner.version}) if has_own_libraries and not coming else None,
        ),
    )


def _install_libraries(target: ProbedTarget, version: str) -> list[str]:
    system, family = target.facts.system, family_of(target.facts)
    runfile = f"NVIDIA-Linux-{(system and system.machine) or 'x86_64'}-{version}.run"
    if system_manager(target.facts) is DNF:
        packages = f"dnf install nvidia-driver-cuda-libs-{version} libnvidia-ml-{version}"
    elif "ubuntu" in family:
        packages = f"apt-get install 'libnvidia-compute-{branch(version)}={version}-*'"
        if branch(version) >= steps.NAMED_WITHOUT_BRANCH_SINCE:
            packages += "  # libnvidia-compute, if they are NVIDIA's"
    else:
        packages = f"apt-get install 'libcuda1={version}-*' 'libnvidia-ml1={version}-*'"
    return [
        f"in the container, install the libraries of {version} and no module, from NVIDIA's runfile:",
        f"$ sh {quote(runfile)} --silent --no-kernel-modules",
        "or, if its libraries came from packages:",
        f"$ {packages}",
    ]


@CONTAINER_DEVICE_MISSING.per_target
def container_device_missing(target: ProbedTarget) -> Iterator[Finding]:
    if not (found := _with_gpu(target)):
        return
    state, _ = found
    config = config_of(state)
    gpus = sorted(
        path for path in {*state.devices, *passed_devices(config)} if re.fullmatch(r"/dev/nvidia[0-9]+", path)
    )
    faults = {path: fault for path in (_CONTROL, _UVM, *(gpus or ["/dev/nvidia0"])) if (fault := _fault(state, path))}
    if not faults:
        return
    fatal = _CONTROL in faults or _UVM in faults or faults.keys() >= set(gpus)
    consequence = "so no CUDA program runs" if fatal else "so it has fewer GPUs than it was given"
    yield CONTAINER_DEVICE_MISSING.finding(
        error_if(fatal),
        None,
        "/dev",
        f"The container has no working {listing(faults)}, {consequence}.",
        evidence=[f"{path} {fault}" for path, fault in faults.items()],
        symptom=_CUDA_SYMPTOM if list(faults) == [_UVM] else None,
        remedies=_on_the_node(_pass_devices(config, list(faults)), config, list(faults)),
    )


def _fault(state: DriverState, path: str) -> str | None:
    if state.devices.get(path) != "device":
        return "is a plain file, not a device" if path in state.devices else "is absent"
    major = (state.node or state).uvm_major
    if path == _UVM and major and state.uvm_file_major not in (None, major):
        return f"has major {state.uvm_file_major}, but the kernel gives nvidia-uvm {major}"
    return None


def _on_the_node(advice: list[str], config: Passthrough | None, paths: list[str]) -> list[Remedy]:
    if config is None or config.has_hook:
        return [Remedy(tuple(advice))]
    params = {"container": config.container, "devices": paths, "drop_in": _DROP_IN, "at_boot": _AT_BOOT}
    return [Remedy(tuple(advice), (Call("pass-devices", params),), option="--driver", is_on_the_node=True)]


def _pass_devices(config: Passthrough | None, paths: list[str]) -> list[str]:
    if config is None:
        return [*_make_devices(), f"then pass {listing(paths)} to the container, and restart it"]
    unpassed = [path for path in paths if path not in passed_devices(config)]
    return [*_make_devices(), *_set_devices(config, unpassed), f"$ pct reboot {config.container}"]


def _make_devices() -> list[str]:
    """Proxmox refuses to start a container with a devN key whose file does not exist, as after a boot."""
    escaped = _AT_BOOT.replace("\n", r"\n")
    return [
        "on the node, make the device files now, and at each boot before the containers start:",
        f"$ {MAKE_DEVICES}",
        f"$ printf {quote(escaped)} | install -D -m 644 /dev/stdin {_DROP_IN}",
    ]


def _set_devices(config: Passthrough, paths: list[str]) -> list[str]:
    """Return the command that passes the devices. Without a mode, only root's group could open them."""
    free = (key for number in count() if (key := f"dev{number}") not in config.managed)
    options = " ".join(f"--{key} {quote(path)},mode=0666" for path, key in zip(paths, free, strict=False))
    return [f"$ pct set {config.container} {options}"] if paths else []


@CONTAINER_CGROUP_STALE.per_target
def container_cgroup_stale(target: ProbedTarget) -> Iterator[Finding]:
    if not (found := _with_gpu(target)):
        return
    state, owner = found
    config, major = config_of(state), owner.state.uvm_major
    if not config or config.is_unprivileged or not major:
        return
    # "a" allows every device. Proxmox itself allows those that it passes.
    allowed = [match[1] or "*" for rule in config.allowed if (match := re.match(r"a\b|c +([0-9]+|\*):", rule))]
    by_hand = [path for path in config.mounted if _DEVICE.fullmatch(path) and path not in config.managed.values()]
    majors = {path: str(major) if path.startswith(_UVM) else _FIXED_MAJOR for path in by_hand}
    if not (forbidden := [path for path, number in majors.items() if not {"*", number} & set(allowed)]):
        return
    if config.has_includes and not state.forbidden:
        raise CannotTellError("the container's device rules were not judged: its config includes another file")
    file = f"/etc/pve/lxc/{config.container}.conf"
    if _FIXED_MAJOR in allowed:
        message = (
            f"The kernel gives nvidia-uvm major {major}, but the container's config allows only {listing(allowed)}"
        )
    else:
        message = f"The container is privileged, and its config does not allow it {listing(forbidden, 2)}"
    advice = [
        *_make_devices(),
        f"remove the lxc.mount.entry line for {listing(forbidden)} from {file}, and let Proxmox pass it:",
        *_set_devices(config, forbidden),
        f"$ pct reboot {config.container}",
    ]
    yield CONTAINER_CGROUP_STALE.finding(
        Severity.ERROR,
        None,
        _UVM if _UVM in forbidden else forbidden[0],
        f"{message}, so no CUDA program runs.",
        evidence=[
            *(f"{file}: devices.allow: {rule}" for rule in config.allowed),
            *(f"{file}: ignored, since it is for the other version of cgroups: {rule}" for rule in config.ignored),
        ],
        symptom=_CUDA_SYMPTOM if _FIXED_MAJOR in allowed else "Failed to initialize NVML: Unknown Error",
        remedies=_on_the_node(advice, config, forbidden),
    )
