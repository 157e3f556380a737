"""Whether a host's GPUs are at work for someone whom a fix would disturb."""

import re
from collections.abc import Sequence

from fleetcuda.inventory import Target
from fleetcuda.probe.sections import as_number
from fleetcuda.remedy.journal import Journal
from fleetcuda.remedy.plan import Step
from fleetcuda.remote import shell
from fleetcuda.resources import source
from fleetcuda.text import listing

# An idle GPU shows a few MiB in use, and one that drives a display a few hundred.
_IDLE_MIB = 512
_MAYBE_IDLE = ", though maybe idle: nvidia-smi does not match the module, and cannot tell"
_CONTAINER = r"/lxc(/|\.payload[./])"


async def why_gpus_are_busy(node: Journal, targets: Sequence[Target], steps: Sequence[Step]) -> str | None:
    """Leave out the services that the steps restart, and for a container, siblings that share none of its folders."""
    own = targets[0].container if len(targets) == 1 and not targets[0].guest else None
    folders = "\n".join(path for step in steps for path in step.do.touches() if path.endswith("/"))
    inputs = {"A_CGROUP": f"{_CONTAINER}{own}(/|$)" if own else "", "A_FOLDERS": folders}
    seen = await node.ask(shell.assignments(inputs) + source("remedy/sh/busy.sh"))
    restarted = {f"{step.do.interrupts}.service" for step in steps if step.do.interrupts}
    disturbed, spared_mib = [], 0
    for pid, mib, name, cgroup in seen.records("process", fields=4):
        container = int(match[2]) if (match := re.search(_CONTAINER + r"(\d{1,9})", cgroup)) else None
        is_restarted = any(each.container == container for each in targets) and restarted & set(cgroup.split("/"))
        is_sibling = own and container not in (None, own) and pid not in seen.values("shares")
        if is_restarted or is_sibling or any(step.do.spares(cgroup, container) for step in steps):
            spared_mib += as_number(mib) or 0
        else:
            disturbed.append(name)
    if disturbed:
        doubt = _MAYBE_IDLE if seen.first("mismatch") else ""
        return f"{listing(disturbed, 2)} on the GPUs{doubt}"
    # An empty list of processes does not mean idle: a container's nvidia-smi sees only its own.
    used = [mib for mib in map(as_number, seen.values("memory")) if mib and mib > _IDLE_MIB]
    if sum(used) - spared_mib > _IDLE_MIB * len(used):
        return f"{max(used):,} MiB of a GPU's memory is in use"
    return seen.first("unknown")
