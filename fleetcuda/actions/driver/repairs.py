"""Repairs of the driver that move no version and reload nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import BeforeValidator, Field

from fleetcuda.actions.base import Assessment
from fleetcuda.actions.driver.base import (
    HERE,
    SHARED_SCRIPT,
    DriverAction,
    Kernel,
    Version,
    back_ends,
    installation_in,
    require_no_error,
    why_unsigned,
)
from fleetcuda.checks.examiner import Examiner
from fleetcuda.facts import Facts
from fleetcuda.probe.sections import Section
from fleetcuda.rules.containers import CONTAINER_CGROUP_STALE, CONTAINER_DEVICE_MISSING, MAKE_DEVICES
from fleetcuda.text import listing
from fleetcuda.tomlfile import as_list


class BuildModule(DriverAction):
    """Has DKMS build the driver of that `version` for one `kernel`."""

    scripts = (SHARED_SCRIPT, "actions/sh/build_module.sh")
    verification = "that kernel has the module"
    undoing = "have DKMS take it out again"

    kernel: Kernel
    version: Version

    def inputs(self) -> dict[str, str]:
        return {"A_KERNEL": self.kernel, "A_VERSION": self.version} | back_ends()

    def wants(self) -> tuple[str, ...]:
        return (f"module {self.version} built for {self.kernel}",)

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        seen = super().assess(inspection, facts)
        unsigned = why_unsigned(inspection, "dkms", has_dkms=True)
        return replace(seen, refusal=installation_in(inspection, HERE).obstacle or seen.refusal or unsigned)


class PinDriver(DriverAction):
    """Holds the driver's packages, so that only --driver-version moves them."""

    scripts = (SHARED_SCRIPT, "actions/sh/pin_driver.sh")
    is_predictable = False
    verification = "the package manager holds each of them"
    undoing = "release those that were not held before"

    def inputs(self) -> dict[str, str]:
        return back_ends()

    def wants(self) -> tuple[str, ...]:
        return ("the driver's packages held: they get no security updates until --driver-version moves them",)

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        seen, installation = super().assess(inspection, facts), installation_in(inspection, HERE)
        refusal = installation.obstacle or seen.refusal
        if any(name.startswith("linux-modules-") for name in installation.packages):
            refusal = "its modules are prebuilt for each kernel, so a pin would leave the next kernel with none"
        return replace(seen, refusal=refusal)


class StartFabricManager(DriverAction):
    """Starts Fabric Manager, and has each boot start it."""

    scripts = (SHARED_SCRIPT, "actions/sh/start_fabric_manager.sh")
    is_predictable = False
    undo_disturbs = True
    verification = "its unit is enabled, and still active after 3 s"
    undoing = "stop it, and disable it if it was"

    def wants(self) -> tuple[str, ...]:
        return ("Fabric Manager started, now and at each boot",)


class PassDevices(DriverAction):
    """Has Proxmox pass `devices` to a `container` by devN keys, and restarts it. It runs on the node."""

    scripts = (SHARED_SCRIPT, "actions/sh/pass_devices.sh")
    undo_disturbs = True
    is_predictable = False
    verification = "the container is up, has the node's devices, and may open them"
    undoing = "write the old config back, and restart the container"

    container: Annotated[int, Field(ge=100)]
    devices: Annotated[
        tuple[Annotated[str, Field(pattern=r"^/dev/nvidia[\w-]*$")], ...], BeforeValidator(as_list), Field(min_length=1)
    ]

    def touches(self) -> Sequence[str]:
        return [f"/etc/pve/lxc/{self.container}.conf"]

    def spares(self, cgroup: str, container: int | None) -> bool:
        return container not in (None, self.container)

    def inputs(self) -> dict[str, str]:
        devices = " ".join(self.devices)
        return {"A_CONTAINER": str(self.container), "A_DEVICES": devices, "A_MAKE_DEVICES": MAKE_DEVICES}

    def wants(self) -> tuple[str, ...]:
        return (
            f"devN keys for {listing(self.devices)}",
            f"container {self.container} restarted, with all that runs in it",
        )

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        return replace(super().assess(inspection, facts), disturbs=True)

    async def confirm(self, examiner: Examiner) -> None:
        container = examiner.shell.target.inside(self.container)
        await require_no_error(examiner, container, (CONTAINER_DEVICE_MISSING, CONTAINER_CGROUP_STALE).__contains__)
