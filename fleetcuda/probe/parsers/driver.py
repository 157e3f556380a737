"""The driver's module, libraries and devices."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal

from fleetcuda.cuda.drivers import driver_version
from fleetcuda.facts import Facts, Gap
from fleetcuda.facts.driver import (
    NODE_SECTION,
    DriverState,
    FabricManager,
    Kernels,
    Library,
    Module,
    Passthrough,
    PciDevice,
)
from fleetcuda.probe.parsers.gpus import parse_smi
from fleetcuda.probe.sections import Section

# Debian names the module after its package. nvidiafb, nvidia-uvm and the like are other modules.
_MODULE_FILE = re.compile(
    r"/lib/modules/([^/]+)/(?:.*/)?nvidia(?:-current|-tesla|-legacy|-open|-[0-9]+(?:xx)?)*\.ko(?:\.(?:xz|zst|gz))?"
)
_UPGRADERS: dict[str, Literal["unattended-upgrades", "dnf-automatic"]] = {
    "apt": "unattended-upgrades",
    "dnf": "dnf-automatic",
}


def parse_driver(section: Section, gpus: Section | None, gaps: list[Gap], notes: list[str]) -> DriverState:
    places = section.values("place")
    excluded = "".join(section.values("excluded"))
    kernels = _kernels(section)
    module_file = kernels.modules.get(kernels.running) if kernels else None
    return DriverState(
        place="container" if "container" in places else "node" if "node" in places else "host",
        pci=tuple(_pci(section)),
        excluded_gpus=excluded.count("GPU-"),
        loaded=next((_loaded(*record) for record in section.records("loaded", fields=2)), None),
        on_disk=_on_disk(section.pairs("on-disk", module_file or "")),
        libraries=tuple(_libraries(section)) if section.values("loader") else None,
        devices={path: "device" if kind == "device" else "file" for path, kind in section.pairs("device").items()},
        forbidden=tuple(gpus.values("forbidden")) if gpus else (),
        uvm_major=_number(section.values("uvm-major"), 10),
        uvm_file_major=_number(section.values("uvm-file"), 16),
        kernels=kernels,
        fabric_manager=_fabric_manager(section.pairs("fabric")),
        smi=parse_smi(gpus) if gpus else None,
        uvm_needs_root=bool(section.values("uvm-needs-root")),
        secure_boot=section.first("secure-boot") == "1",
        upgraded_by=_UPGRADERS.get(section.first("upgraded-by") or ""),
        containers=tuple(_containers(section)),
    )


def with_node(facts: Facts, container: int, node: Facts) -> Facts:
    """A container's facts, with what the driver probe saw on its node."""
    if facts.driver_state is None:
        return facts
    if node.driver_state is None:
        gap = Gap(section=NODE_SECTION, reason=next((gap.reason for gap in node.gaps), "its output is missing"))
        return facts.model_copy(update={"gaps": (*facts.gaps, gap)})
    own = tuple(each for each in node.driver_state.containers if each.container == container)
    update = {"place": "container", "node": node.driver_state.model_copy(update={"containers": own})}
    return facts.model_copy(update={"driver_state": facts.driver_state.model_copy(update=update)})


def _pci(section: Section) -> Iterator[PciDevice]:
    for address, device, pci_class, driver in section.records("pci", fields=4):
        if re.fullmatch("0x[0-9a-f]{4}", device := device.lower()):
            yield PciDevice(
                address=address,
                device=device[2:],
                kind="bridge" if pci_class[:4] == "0x06" else "display" if pci_class[:6] == "0x0300" else "compute",
                driver=driver or None,
            )


def _loaded(version: str, banner: str) -> Module:
    return Module(
        version=driver_version(f"{version} {banner}"),
        flavour="open" if "Open Kernel Module" in banner else "proprietary" if "Kernel Module" in banner else None,
    )


def _on_disk(fields: dict[str, str]) -> Module | None:
    if not fields:
        return None
    licence = fields.get("license", "")
    return Module(
        version=driver_version(fields.get("version", "")),
        flavour="open" if "MIT" in licence else "proprietary" if licence == "NVIDIA" else None,
        signer=fields.get("signer"),
    )


def _libraries(section: Section) -> Iterator[Library]:
    for path, real in section.records("library", fields=2):
        yield Library(path=path, real=real, version=_version_of(real), is_empty=path in section.values("empty"))


def _version_of(library: str) -> str | None:
    return driver_version(posixpath.basename(library))


def _number(texts: list[str], base: int) -> int | None:
    digits = "[0-9]{1,6}" if base == 10 else "[0-9a-f]{1,6}"
    return next((int(text, base) for text in texts if re.fullmatch(digits, text)), None)


def _kernels(section: Section) -> Kernels | None:
    if not (running := section.values("running")):
        return None
    # Modules outlive their kernel's package, so they count only where no image can be seen at all.
    signs = section.pairs("installed")
    installed = [name for name, sign in signs.items() if sign == "image"] or list(signs)
    # The last one counts, and depmod prefers what is under updates/.
    paths = sorted(section.values("module-file"), key=lambda path: ("/updates/" in path, "/extra" in path, path))
    files = {match[1]: match[0] for path in paths if (match := _MODULE_FILE.fullmatch(path))}
    boot = section.pairs("boot")
    default = boot.get("GRUB_DEFAULT", "").strip("\"' ")
    chosen = boot.get("saved_entry", "") if default == "saved" else default
    pinned = next(filter(None, section.values("boot", "pin")), chosen)
    modules = {name: files.get(name) for name in installed}
    return Kernels(
        running=running[0],
        modules=modules,
        pinned=None if pinned in ("", "0") else pinned,
        failed_builds=section.pairs("failed-build"),
    )


def _fabric_manager(fields: dict[str, str]) -> FabricManager:
    return FabricManager(
        installed="version" in fields,
        version=driver_version(fields.get("version", "")),
        running={"yes": True, "no": False}.get(fields.get("running", "")),
    )


def _containers(section: Section) -> Iterator[Passthrough]:
    configs: dict[str, list[tuple[str, str]]] = {}
    for container, key, value in section.records("config", fields=3):
        configs.setdefault(container, []).append((key, value.strip()))
    read, unread = ("cgroup", "cgroup2") if section.values("cgroup") else ("cgroup2", "cgroup")
    for container, lines in configs.items():
        if re.fullmatch("[0-9]{3,9}", container):
            keys = {key for key, _ in lines}
            yield Passthrough(
                container=int(container),
                managed={key: _device_path(value) for key, value in lines if key.startswith("dev")},
                mounted=tuple(value.partition(" ")[0] for key, value in lines if key == "lxc.mount.entry"),
                allowed=tuple(_allowed(lines, read)),
                ignored=tuple(_allowed(lines, unread)),
                has_hook="lxc.hook.mount" in keys,
                has_includes="lxc.include" in keys,
                is_unprivileged=("unprivileged", "1") in lines or "lxc.idmap" in keys,
            )


def _allowed(lines: list[tuple[str, str]], cgroup: str) -> Iterator[str]:
    """A deny line with no value lifts Proxmox's own, and so allows every device."""
    for key, value in lines:
        if key == f"lxc.{cgroup}.devices.allow" or (key == f"lxc.{cgroup}.devices.deny" and not value):
            yield value or "a"


def _device_path(options: str) -> str:
    return next((path for each in options.split(",") if (path := each.removeprefix("path=")).startswith("/")), "")
