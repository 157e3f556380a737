"""For fabfiles: a selection as a Group, and tasks to import. Unlike Fabric, these reject unknown host keys."""

import asyncio
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import fabric
from invoke.exceptions import Exit

from fleetcuda import api
from fleetcuda.errors import InputError
from fleetcuda.inventory import Target
from fleetcuda.inventory.hostlist import locator
from fleetcuda.remote import UnreachableError
from fleetcuda.remote.fabric import TargetConnection
from fleetcuda.remote.host_keys import HostKeyTrust
from fleetcuda.remote.refusals import WAY_OUT

__all__ = ["group", "plan", "show", "survey"]

_INVENTORY = "the inventory; default: fleetcuda.inventory in Fabric's config, or else the host of -H"
_HELP = {"inventory": _INVENTORY, "limit": "names, ranges, groups or racks; default: the host of -H, or all"}


def group(inventory: str | os.PathLike[str], limit: api.Limit = None, *, serial: bool = False) -> Any:
    """A ThreadingGroup, or a SerialGroup. In a container, `run` and `sudo` go through `pct exec`.

    Only nodes with containers = "all" are connected to now, for those that are running. Raises InputError.
    """
    if logging.lastResort and not logging.root.handlers:  # a host that is left out must not go unnoticed
        logging.getLogger("fleetcuda").addHandler(logging.lastResort)
    host_keys = HostKeyTrust(accept_new=False)
    with ThreadPoolExecutor(1) as thread:  # the caller may have an event loop of its own
        targets = thread.submit(asyncio.run, api.targets(api.load(inventory), limit)).result()
    connections = [_connection(target, host_keys) for target in targets]
    return (fabric.SerialGroup if serial else fabric.ThreadingGroup).from_connections(connections)


@fabric.task(help=_HELP | {"deep": "also compile and link"})  # type: ignore[untyped-decorator]
def survey(context: Any, inventory: str = "", limit: str = "", deep: bool = False) -> None:
    """Survey CUDA toolchains, and stop fab if a build would fail."""
    _run("survey", *_selection(context, inventory, limit), *(["--deep"] if deep else []))


@fabric.task(help=_HELP)  # type: ignore[untyped-decorator]
def plan(context: Any, inventory: str = "", limit: str = "") -> None:
    """Show what `fleetcuda fix` would do, and stop fab if there is anything."""
    _run("plan", *_selection(context, inventory, limit))


@fabric.task(help={"inventory": _INVENTORY, "target": "such as gpu01 or pve1/200"})  # type: ignore[untyped-decorator]
def show(context: Any, target: str, inventory: str = "") -> None:
    """Show one target's CUDA toolchain in full."""
    _run("show", _selection(context, inventory, "")[0], target)


def _connection(target: Target, host_keys: HostKeyTrust) -> TargetConnection:
    way_out = f'leave it out with "!{target.name}"'
    if target.host.transport == "local":
        raise InputError(f'{target.name} has transport = "local", and Fabric needs SSH; {way_out}')
    try:
        return TargetConnection.to(target, host_keys)
    except UnreachableError as error:
        raise InputError(f"Fabric cannot reach {target.name}: {error.reason.replace(WAY_OUT, way_out)}") from None


def _selection(context: Any, inventory: str, limit: str) -> list[str]:
    """Under `fab -H`, a task runs once for each host, and is about that host."""
    host = context.original_host if isinstance(context, fabric.Connection) else ""
    if inventory := inventory or context.config.get("fleetcuda", {}).get("inventory", ""):
        return [inventory, *([f"--limit={limit or host}"] if limit or host else [])]
    if not host:
        raise Exit("give --inventory or -H, or set fleetcuda.inventory in Fabric's config", 2)
    return [locator(f"{context.user}@{f'[{host}]' if ':' in host else host}:{context.port}")]


def _run(*arguments: str) -> None:
    if status := subprocess.run([sys.executable, "-P", "-m", "fleetcuda", *arguments], check=False).returncode:
        raise Exit(code=status)
