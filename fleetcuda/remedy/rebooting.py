"""Whether a host may be rebooted, and finding it again afterwards."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from fleetcuda.remedy.journal import Journal
from fleetcuda.remote import shell
from fleetcuda.remote.target_shell import LostError
from fleetcuda.resources import source

_BOOT_SECONDS = 900
_BOOT_ID = "/proc/sys/kernel/random/boot_id"


class RebootingError(LostError):
    """The host is about to reboot, or has not gone down yet. Its journal says where to go on."""


async def allow_reboot(host: Journal, bastions: Collection[str]) -> None:
    """Tell the host's scripts that they may reboot it, or why not. Raises LostError."""
    if host.target.host.transport == "local" or (await host.call(f"cat {_BOOT_ID}")).text == _own_boot():
        host.permissions["FC_WHY_NO_REBOOT"] = "The controller runs on this machine, so it is never rebooted"
    elif guest := await guest_on_the_way(host):
        host.permissions["FC_WHY_NO_REBOOT"] = (
            f"An SSH session comes from its own guest ({guest}), so it is not rebooted"
        )
    elif host.target.host.name in bastions:
        host.permissions["FC_WHY_NO_REBOOT"] = "Other hosts are reached through this one, so it is never rebooted"
    else:
        host.permissions["FC_MAY_REBOOT"] = "yes"


async def guest_on_the_way(host: Journal) -> str | None:
    """Name the config of a guest that is the controller or a bastion. A guest has a boot id of its own."""
    inputs = shell.assignments({"A_ADDRESS": uuid.getnode().to_bytes(6).hex(":")})
    return (await host.ask(inputs + source("remedy/sh/own_guests.sh"))).first("guest")


def _own_boot() -> str | None:
    with suppress(OSError):
        return Path(_BOOT_ID).read_text(encoding="ascii")
    return None


async def await_boot(host: Journal) -> None:
    """If this run has rebooted the host, wait until it is up, with its containers. Raises LostError."""
    if (await host.ask("come_back", _BOOT_SECONDS)).records("still-up", fields=0):
        raise RebootingError("it has not gone down yet")
