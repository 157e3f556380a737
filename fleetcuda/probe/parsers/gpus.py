"""GPUs and the driver: from nvidia-smi, and from the PCI bus where that cannot answer."""

import re

from fleetcuda.cuda.releases import GPU_BY_PCI_ID
from fleetcuda.facts import Gap, Gpu
from fleetcuda.probe.sections import Section

_DRIVER_VERSION = re.compile(r"\b\d{3,4}\.\d+(?:\.\d+)?\b")


def parse_gpus(section: Section, gaps: list[Gap], notes: list[str]) -> tuple[tuple[Gpu, ...] | None, str | None]:
    # A GPU bound to vfio-pci belongs to a virtual machine.
    on_bus = [_from_pci(device) for _, device, driver in section.records("pci", fields=3) if driver != "vfio-pci"]
    rows = [line.split(", ", 5) for line in section.values("gpu")]
    rows += [[*cells[:4], "", *cells[4:]] for cells in (line.split(", ", 4) for line in section.values("old-gpu"))]
    rows = [row for row in rows if len(row) == 6 and row[0].isdecimal()]
    versions = _DRIVER_VERSION.search(" ".join([*(row[1] for row in rows), *section.values("module")]))
    driver = versions[0] if versions else None
    notes += section.values("smi-skipped")

    complaint = next(filter(None, section.values("smi-failed")), None)
    if section.values("smi-failed") and on_bus:
        gaps.append(Gap(section="gpus", reason=f"nvidia-smi: {complaint or 'failed without a word'}"))
    elif complaint and driver and "No devices" not in complaint:
        gaps.append(Gap(section="gpus", reason=f"nvidia-smi: {complaint}"))
    if rows:
        return tuple(map(_from_smi, rows)), driver
    unanswered = any(gap.section == "gpus" for gap in gaps)
    return tuple(on_bus) if on_bus or not unanswered else None, driver


def _from_pci(device: str) -> Gpu:
    device = device.lower().removeprefix("0x")[:4]
    name, capability = GPU_BY_PCI_ID.get(device, (f"NVIDIA device {device}", None))
    return Gpu(name=name, compute_capability=capability)


def _from_smi(row: list[str]) -> Gpu:
    """Any cell may hold a non-value such as `[N/A]` or `[GPU is lost]`."""
    _, _, memory, device, capability, name = row
    by_id = _from_pci(device)
    return Gpu(
        name=by_id.name if name.startswith("[") or name in ("N/A", "ERR!") else name,
        compute_capability=capability if re.fullmatch(r"\d\d?\.\d", capability) else by_id.compute_capability,
        memory_mib=int(memory) if re.fullmatch(r"[0-9]{1,9}", memory) else None,
    )
