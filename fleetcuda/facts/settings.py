"""What a GPU job needs of the machine."""

from fleetcuda.facts.base import Fact
from fleetcuda.facts.workloads import Variable


class Storage(Fact):
    """A folder, or the nearest one above it that exists. `noexec` and `read_only` name the mount that makes it so."""

    real: str
    owner: str = "root"
    mode: int = 0o755
    size_mib: int | None = None
    #: Whether less is free than one build needs. The figure itself would differ in every survey.
    is_full: bool = False
    noexec: str | None = None
    read_only: str | None = None


class AddressLimit(Fact):
    """A line of limits.conf. `domain` is a user or `*`."""

    domain: str
    limit: int
    origin: str


class JobSettings(Fact):
    homes: dict[str, str] = {}
    #: /dev/shm, each package folder, and each folder in which a stack may compile.
    storage: dict[str, Storage] = {}
    #: For each user, the GPU devices that they cannot open, with their owner and mode.
    denied: dict[str, dict[str, str]] = {}
    address_limits: tuple[AddressLimit, ...] = ()
    has_infiniband: bool = False
    #: The PCI addresses of the GPUs whose memory accesses the IOMMU translates.
    behind_iommu: tuple[str, ...] = ()
    #: The NCCL_SOCKET_IFNAME of each nccl.conf.
    nccl_interfaces: dict[str, Variable] = {}
    #: These three are read only where a variable names one.
    interfaces: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    gpu_uuids: tuple[str, ...] = ()
