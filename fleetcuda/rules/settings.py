"""Can the workload reach the GPUs?"""

from collections.abc import Iterator

from fleetcuda.cuda.toolchains import ProbedTarget, Toolchain
from fleetcuda.cuda.visible_devices import is_by_uuid, read_devices
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.facts.settings import JobSettings
from fleetcuda.rules.finding import Finding, Severity, error_if
from fleetcuda.rules.rule import FRESH_FACTS, Rule
from fleetcuda.stacks import stacks_in
from fleetcuda.text import count, listing
from fleetcuda.workloads import Workload
from fleetcuda.workloads.service import systemctl

_NO_DEVICE = {
    "No CUDA GPUs are available": 3,
    "no CUDA-capable device is detected": 3,
    "CUDA_ERROR_NO_DEVICE": 3,
    "cudaErrorNoDevice": 3,
}
NO_SUCH_DEVICE = "invalid device ordinal"
GPUS_HIDDEN = Rule(
    "gpus-hidden",
    "A setting keeps the workload from its GPUs",
    "CUDA reads CUDA_VISIBLE_DEVICES up to the first entry that names no GPU, and sees none if that is the first or if "
    "one comes twice. An empty list may be meant, so it is an error only where something needs a GPU. "
    "JAX_PLATFORMS=cpu, a service's PrivateDevices or DeviceAllow, and the compute mode Prohibited hide them too.",
    "Correct the setting, where the finding says that it is made.",
    needs=("gpus", "settings", "services", "python"),
    proof=FRESH_FACTS,
    signs={
        **_NO_DEVICE,
        NO_SUCH_DEVICE: 3,
        "CUDA_ERROR_INVALID_DEVICE": 3,
        "device(s) is/are busy or unavailable": 2,
        "but torch.cuda.is_available() is False": 2,
        "has found no GPU, and fell back to the CPU": 1,
    },
)
MIG_WITHOUT_INSTANCES = Rule(
    "mig-without-instances",
    "MIG is on, and has no instance",
    "A GPU in MIG mode is used only through its instances. The mode can outlive a reboot, and the instances never do. "
    "nvidia-smi lists the GPU as usual.",
    "Create the instances, or turn MIG off.",
    needs=("gpus", "driver_state"),
    proof=FRESH_FACTS,
    signs=dict.fromkeys(_NO_DEVICE, 2),
)
GPU_ACCESS_DENIED = Rule(
    "gpu-access-denied",
    "The user may not open the GPU's device files",
    "Some distributions and udev rules give /dev/nvidia* to the group video alone. For root, nvidia-smi then works. "
    "/dev/nvidia-uvm is made on first use, which an ordinary user can do only through a setuid nvidia-modprobe.",
    "Add the user to the group of the devices, or make the missing one at boot.",
    needs=("settings", "python", "gpus", "driver_state"),
    proof=FRESH_FACTS,
    signs={
        "NVML: Insufficient Permissions": 3,
        "NVMLError_NoPermission": 3,
        "CUDA unknown error": 2,
        **dict.fromkeys(_NO_DEVICE, 1),
    },
    for_guests=("make it anew with --group-add and the number of the devices' group (in Compose, group_add)",),
)

_TAKES_DEVICES = {
    "PrivateDevices": ("has PrivateDevices=yes, so its /dev has no GPU", "set PrivateDevices=no"),
    "DeviceAllow": (
        "may open only the devices in its DeviceAllow, and the driver's are not all among them",
        "add DeviceAllow= for char-nvidia*, with rw",
    ),
}


def settings_of(facts: Facts) -> JobSettings:
    if facts.settings is None:
        raise CannotTellError("the machine's settings could not be examined")
    return facts.settings


def computes(toolchain: Toolchain) -> bool:
    return bool(toolchain.facts.gpus and (toolchain.workload.stacks or toolchain.workload.binary))


@GPUS_HIDDEN.per_workload
def visible_devices(toolchain: Toolchain) -> Iterator[Finding]:
    workload, gpus, name = toolchain.workload, toolchain.facts.gpus or (), "CUDA_VISIBLE_DEVICES"
    if name not in workload.variables or not gpus:
        return
    value = workload.get(name)
    visible, wrong = read_devices(value, gpus, settings_of(toolchain.facts).gpu_uuids if is_by_uuid(value) else ())
    is_meant = wrong in ("", "-1")
    if len(set(visible)) < len(visible):
        yield _hidden(workload, Severity.ERROR, name, f"{name} names a GPU twice, so CUDA sees none.", NO_SUCH_DEVICE)
    elif is_meant and not visible and computes(toolchain):
        yield _hidden(workload, error_if(workload.needs_gpu), name, f"{name} hides every GPU.")
    elif wrong and not is_meant:
        fault = f'names "{wrong}", which is none of the {count(len(gpus), "GPU")}'
        if visible and is_by_uuid(wrong) != is_by_uuid(value):
            fault = "mixes numbers with UUIDs"
        yield _hidden(workload, error_if(not visible), name, f"{name} {fault}, so CUDA sees {len(visible) or 'none'}.")


@GPUS_HIDDEN.per_workload
def platform(toolchain: Toolchain) -> Iterator[Finding]:
    for stack in toolchain.workload.stacks if toolchain.facts.gpus else ():
        for name in stack.platform_variables:
            if toolchain.workload.get(name).partition(",")[0] == "cpu":
                yield _hidden(toolchain.workload, Severity.WARNING, name, f"{name} keeps {stack.name} on the CPU.")


def _hidden(
    workload: Workload, severity: Severity, name: str, message: str, symptom: str = "No CUDA GPUs are available"
) -> Finding:
    return wrong_setting(GPUS_HIDDEN, severity, workload, name, message, symptom)


def wrong_setting(rule: Rule, severity: Severity, workload: Workload, name: str, message: str, symptom: str) -> Finding:
    """Make a finding about one of the workload's variables, which a person must correct."""
    return rule.finding(
        severity,
        workload,
        f"{name}={workload.get(name)}",
        message,
        evidence=[workload.describe(name)],
        symptom=symptom,
        advice=[f"correct {name} where it is set, or remove it"],
    )


@GPUS_HIDDEN.per_target
def devices_taken_away(target: ProbedTarget) -> Iterator[Finding]:
    gpus = target.facts.gpus or ()
    for service in target.facts.services or () if gpus else ():
        devices = (service.variables or {}).get("CUDA_VISIBLE_DEVICES")
        trait = next((each for each in _TAKES_DEVICES if each in service.traits), None)
        if trait and not (devices and devices.value in ("", "-1")):
            needs_gpu = service.binary or any(
                each.needs_gpu for each in stacks_in(target.facts.environment(service.python))
            )
            cause, change = _TAKES_DEVICES[trait]
            message = f"Service {service.name} {cause}."
            advice = [f"{change}, and restart it:", systemctl("edit", service.name)]
            yield GPUS_HIDDEN.finding(error_if(needs_gpu), None, f"service {service.name}", message, advice=advice)
    if prohibited := [str(index) for index, gpu in enumerate(gpus) if gpu.prohibited]:
        message = f"The compute mode of GPU {listing(prohibited)} is Prohibited, so no process can use it."
        advice = [f"$ nvidia-smi -i {','.join(prohibited)} -c DEFAULT"]
        yield GPUS_HIDDEN.finding(error_if(len(prohibited) == len(gpus)), None, "compute mode", message, advice=advice)


@MIG_WITHOUT_INSTANCES.per_target
def mig(target: ProbedTarget) -> Iterator[Finding]:
    state = target.facts.driver_state
    enabled = [str(index) for index, gpu in enumerate(target.facts.gpus or ()) if gpu.mig_enabled]
    if enabled and state and state.smi and state.smi.mig_instances == 0:
        yield MIG_WITHOUT_INSTANCES.finding(
            Severity.ERROR,
            None,
            "MIG",
            f"MIG is enabled on GPU {listing(enabled)} with no instance, so CUDA finds no device there.",
            symptom="No CUDA GPUs are available",
            advice=[
                "create instances with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off:",
                f"$ nvidia-smi -i {','.join(enabled)} -mig 0",
            ],
        )


@GPU_ACCESS_DENIED.per_workload
def access(toolchain: Toolchain) -> Iterator[Finding]:
    workload = toolchain.workload
    if (
        computes(toolchain)
        and not workload.has_own_groups
        and (denied := settings_of(toolchain.facts).denied.get(workload.user))
    ):
        group = next(iter(denied.values())).partition(":")[2].partition(" ")[0]
        # A site may hand out single GPUs. Without these two, nobody gets any.
        is_total = any(not device[-1].isdecimal() for device in denied) or len(denied) >= len(
            toolchain.facts.gpus or ()
        )
        yield GPU_ACCESS_DENIED.finding(
            error_if(is_total),
            workload,
            workload.user,
            f"{workload.user} may not open {listing(sorted(denied), 2)}.",
            evidence=[f"{device} is {mode}" for device, mode in sorted(denied.items())[:3]],
            symptom="Failed to initialize NVML: Insufficient Permissions",
            advice=[f"$ usermod -aG {group} {workload.user}"]
            if group != "root"
            else ["give the devices mode 666, in udev's rules or with NVreg_DeviceFileMode"],
        )


@GPU_ACCESS_DENIED.per_target
def no_uvm_device(target: ProbedTarget) -> Iterator[Finding]:
    state = target.facts.driver_state
    if state and state.loaded and state.uvm_needs_root and target.facts.gpus:
        yield GPU_ACCESS_DENIED.finding(
            Severity.WARNING,
            None,
            "/dev/nvidia-uvm",
            "There is no /dev/nvidia-uvm, and no setuid nvidia-modprobe, so CUDA fails for all but root.",
            symptom="CUDA unknown error",
            advice=["install nvidia-modprobe, or run this at every boot:", "$ nvidia-modprobe -u -c 0"],
        )
