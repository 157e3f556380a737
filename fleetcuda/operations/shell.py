"""An interactive shell on a target, in the environment of one of its workloads."""

import re
from collections.abc import Callable

from fleetcuda.inventory import Target
from fleetcuda.operations.named_workloads import login_with, service_of
from fleetcuda.prober import Prober
from fleetcuda.remote import ContainerStoppedError, Fleet, Limits, UnreachableError, shell
from fleetcuda.remote.transport import CONTAINER_STOPPED
from fleetcuda.resources import source
from fleetcuda.workloads import Workload


async def enter(
    fleet: Fleet,
    target: Target,
    prober: Prober,
    announce: Callable[[Workload], None],
    *,
    python: str | None = None,
    service: str | None = None,
) -> int:
    """Open the shell, and return its exit status. Raises UnreachableError, or InputError for a missing workload."""
    await fleet.prepare([target.host])
    try:
        async with fleet.connect(target.host) as node:
            if python is not None:
                workload = await login_with(node, target, prober, python)
            elif service is not None:
                workload = await service_of(node, target, prober, service)
            else:
                if not target.is_host:  # so that one that is stopped, or has moved, is told in plain words
                    await node.run("true", Limits(), target.container, target.guest)
                return await node.terminal(_script(target), target.container, target.guest, as_root=False)
            announce(workload)
            return await node.terminal(_script(target, workload), target.container, target.guest, as_root=True)
    except ContainerStoppedError:
        raise UnreachableError(CONTAINER_STOPPED) from None


def _script(target: Target, workload: Workload | None = None) -> str:
    inputs = {"kind": "login", "user": "", "unit": "", "in_container": str(target.container or "")}
    if target.guest:
        inputs["kind"] = "guest"
    variables = {}
    if workload:
        entry = workload.shell_entry()
        inputs |= {
            "kind": "guest" if target.guest else entry.function,
            "user": workload.user,
            "unit": f"{workload.owner}.service",
        }
        variables = {**entry.variables, **{name: each.value for name, each in workload.variables.items()}}
        variables["PS1"] = re.sub(r"[^\w ./@()-]", "?", f"({entry.prompt}) {target.name}") + "> "
    words = [f"{name}={value}" for name, value in variables.items()]
    return (
        shell.assignments(inputs)
        + shell.call("set", "--", *words)
        + source("operations/service.sh", "operations/shell.sh")
    )
