"""The NVIDIA driver: its module, libraries and devices."""

from typing import Literal

from fleetcuda.facts.base import Fact

Flavour = Literal["open", "proprietary"]

#: The section of the gap that a container has when its node could not be examined.
NODE_SECTION = "node"


class PciDevice(Fact):
    """One of NVIDIA's. `driver` is the kernel driver that holds it."""

    address: str
    device: str
    kind: Literal["display", "compute", "bridge"]
    driver: str | None = None


class Module(Fact):
    version: str | None = None
    flavour: Flavour | None = None
    #: Who signed it. Read only of a module on disk.
    signer: str | None = None


class Library(Fact):
    """A libcuda or libnvidia-ml that the loader knows, and the file that it leads to."""

    path: str
    real: str
    version: str | None = None
    is_empty: bool = False


class Kernels(Fact):
    """`modules` has each installed kernel, with its nvidia.ko. `pinned` is what the boot loader was told to start."""

    running: str
    modules: dict[str, str | None] = {}
    pinned: str | None = None
    #: For each kernel for which DKMS's last build of the module failed, that build's log.
    failed_builds: dict[str, str] = {}


class FabricManager(Fact):
    installed: bool = False
    version: str | None = None
    running: bool | None = None


class SmiAnswer(Fact):
    """`gpus` is how many nvidia-smi listed, if it gave a list. `faults` are its own words."""

    gpus: int | None = None
    faults: tuple[str, ...] = ()
    version_mismatch: bool = False
    silent_seconds: int | None = None
    stuck_process: str | None = None
    #: Counted only where a GPU has MIG enabled.
    mig_instances: int | None = None


class Passthrough(Fact):
    """A Proxmox container's config. `managed` has its devN keys, whose cgroup rules Proxmox writes at each start."""

    container: int
    managed: dict[str, str] = {}
    mounted: tuple[str, ...] = ()
    #: The rules that the node's kind of cgroup reads.
    allowed: tuple[str, ...] = ()
    #: Those for the other kind, which have no effect.
    ignored: tuple[str, ...] = ()
    has_hook: bool = False
    has_includes: bool = False
    #: Whether it has a user namespace. Proxmox then allows it every device.
    is_unprivileged: bool = False


class DriverState(Fact):
    """`on_disk` is the running kernel's module, read only where it could differ from the loaded one.

    `uvm_major` is the number that the kernel gives to nvidia-uvm, and `uvm_file_major` the one on a container's
    device file. A node has `containers`; a container has its `node`, where `containers` holds only itself.
    """

    place: Literal["host", "node", "container"] = "host"
    pci: tuple[PciDevice, ...] = ()
    excluded_gpus: int = 0
    loaded: Module | None = None
    on_disk: Module | None = None
    libraries: tuple[Library, ...] | None = None
    devices: dict[str, Literal["device", "file"]] = {}
    #: The devices that a container sees, and that its cgroup does not let it open.
    forbidden: tuple[str, ...] = ()
    uvm_major: int | None = None
    uvm_file_major: int | None = None
    kernels: Kernels | None = None
    fabric_manager: FabricManager = FabricManager()
    smi: SmiAnswer | None = None
    #: Read only where no module is loaded.
    secure_boot: bool = False
    #: Whether /dev/nvidia-uvm is absent, with no setuid nvidia-modprobe to make it for an ordinary user.
    uvm_needs_root: bool = False
    #: What installs upgrades by itself, if nothing keeps it from the driver's packages.
    upgraded_by: Literal["unattended-upgrades", "dnf-automatic"] | None = None
    containers: tuple[Passthrough, ...] = ()
    node: "DriverState | None" = None
