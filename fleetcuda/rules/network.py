"""Can the parts of a GPU job reach each other, over the network and from GPU to GPU?"""

import re
from collections.abc import Iterator

from fleetcuda.cuda.drivers import is_nvswitch
from fleetcuda.cuda.toolchains import ProbedTarget, Toolchain
from fleetcuda.facts import Variable
from fleetcuda.rules.finding import Finding, Severity, error_if
from fleetcuda.rules.rule import FRESH_FACTS, Rule
from fleetcuda.rules.settings import computes, settings_of
from fleetcuda.text import count, listing

NCCL_INTERFACE_MISSING = Rule(
    "nccl-interface-missing",
    "A job is told to use a network interface or address that is not there",
    "NCCL_SOCKET_IFNAME is often copied from another machine, into a profile or nccl.conf. If no interface starts with "
    "one of its names, every job on several GPUs fails, even within one host. The same goes for GLOO_SOCKET_IFNAME, "
    "and for the address in VLLM_HOST_IP.",
    "Name one of the host's own, or unset the variable.",
    needs=("settings", "python", "gpus"),
    proof=FRESH_FACTS,
    signs={"no socket interface found": 3, "Unable to find address for: *": 3, "ZMQError: Cannot assign requested": 2},
)
IOMMU_TRANSLATES = Rule(
    "iommu-translates",
    "The IOMMU stands between the GPUs",
    "NVIDIA does not support copies from GPU to GPU over PCIe while the IOMMU translates their addresses. On some "
    "boards, jobs on several GPUs then hang or get wrong data. Many others work, so this is an info. "
    "`survey --deep --run-kernel` tries NCCL on all the GPUs, and so shows whether this host is affected.",
    "Boot with iommu=pt. Until then, NCCL_P2P_DISABLE=1 avoids such copies, at some cost in speed.",
    needs=("settings", "gpus", "driver_state"),
    proof=FRESH_FACTS,
)


@NCCL_INTERFACE_MISSING.per_workload
def nccl_interface(toolchain: Toolchain) -> Iterator[Finding]:
    if not computes(toolchain):
        return
    workload, settings, name = toolchain.workload, settings_of(toolchain.facts), "NCCL_SOCKET_IFNAME"
    files = (f"{settings.homes.get(workload.user)}/.nccl.conf", "/etc/nccl.conf")
    found = next(filter(None, [workload.variables.get(name), *map(settings.nccl_interfaces.get, files)]), None)
    if found and found.value and not found.value.startswith("^"):
        names = tuple(each.partition(":")[0] for each in found.value.removeprefix("=").split(","))
        is_exact = found.value.startswith("=")
        if not any(each in names if is_exact else each.startswith(names) for each in settings.interfaces):
            severity = error_if(len(toolchain.facts.gpus or ()) > 1)
            yield _not_ours(toolchain, severity, name, found, settings.interfaces, "no socket interface found")


@NCCL_INTERFACE_MISSING.per_workload
def gloo_interface(toolchain: Toolchain) -> Iterator[Finding]:
    if computes(toolchain) and (value := toolchain.workload.get(name := "GLOO_SOCKET_IFNAME")):
        present = settings_of(toolchain.facts).interfaces
        if not set(value.split(",")).issubset(present):
            found, symptom = toolchain.workload.variables[name], f"Unable to find address for: {value}"
            yield _not_ours(toolchain, Severity.ERROR, name, found, present, symptom)


@NCCL_INTERFACE_MISSING.per_workload
def address(toolchain: Toolchain) -> Iterator[Finding]:
    """Only IPv4 addresses are judged."""
    for stack in toolchain.workload.stacks:
        value = toolchain.workload.get(name := stack.address_variable)
        if re.fullmatch(r"(?!127\.|0\.)[\d.]+", value) and value not in (own := settings_of(toolchain.facts).addresses):
            found = toolchain.workload.variables[name]
            yield _not_ours(toolchain, Severity.ERROR, name, found, own, "ZMQError: Cannot assign requested address")


def _not_ours(
    toolchain: Toolchain, severity: Severity, name: str, variable: Variable, present: tuple[str, ...], symptom: str
) -> Finding:
    return NCCL_INTERFACE_MISSING.finding(
        severity,
        toolchain.workload,
        f"{name}={variable.value}",
        f"{name} names {variable.value}, which this host does not have.",
        evidence=[f"{name}={variable.value}{variable.source}", f"it has {listing(present, 6)}"],
        symptom=symptom,
        advice=[f"correct {name} where it is set, or remove it"],
    )


@IOMMU_TRANSLATES.per_target
def iommu(target: ProbedTarget) -> Iterator[Finding]:
    """GPUs that are joined by an NVSwitch do not copy over PCIe."""
    settings, state = target.facts.settings, target.facts.driver_state
    if settings and len(settings.behind_iommu) > 1 and state and not any(map(is_nvswitch, state.pci)):
        yield IOMMU_TRANSLATES.finding(
            Severity.INFO,
            None,
            "IOMMU",
            f"The IOMMU translates for {count(len(settings.behind_iommu), 'GPU')}, so jobs on several may hang.",
            evidence=[listing(settings.behind_iommu, 4)],
            advice=["if they do, add iommu=pt to the kernel's command line, and reboot"],
        )
