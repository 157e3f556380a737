"""Slurm. A drained node finishes its jobs, and none is ever cancelled."""

import re

from fleetcuda.schedulers.base import ListedNode, Scheduler, Standing
from fleetcuda.text import count, listing

_DOWN = {"DOWN", "FAIL", "INVALID_REG"}
# `scontrol reboot ASAP` drains a node, and keeps the reason that it has.
_TO_REBOOT = {"REBOOT_REQUESTED", "REBOOT_ISSUED"}
_AT_WORK = {"ALLOCATED", "MIXED", "COMPLETING"}


class Slurm(Scheduler):
    title = "Slurm"
    program = "sinfo"
    runs_on = "host"

    async def nodes(self, selector: str = "") -> list[ListedNode]:
        partition = f"--partition={selector}" if selector else "--all"
        text = await self._run("sinfo", "--noheader", "--Node", partition, "--format=node|%N|%o|%R|%G")
        nodes: dict[str, ListedNode] = {}
        for name, address, group, resources in re.findall(r"^node\|(\S+?)\|(\S*?)\|(\S*?)\|(.*)", text, re.MULTILINE):
            groups = (*nodes[name].groups, group) if name in nodes else (group,)
            nodes[name] = ListedNode(name, address, groups, "gpu" in resources)
        return list(nodes.values())

    async def standing(self, node: str) -> Standing | None:
        if (shown := await self._show(node)) is None:
            return None
        states, reason = shown
        return Standing(bool(states & {"DRAIN", *_DOWN}), reason, is_down=bool(states & {*_DOWN, *_TO_REBOOT}))

    async def take_out(self, node: str, reason: str) -> None:
        await self._run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")

    async def clear(self, node: str) -> str | None:
        """A site may hide other users' jobs, so the node's own state counts too."""
        text = await self._run("squeue", "--noheader", "--all", f"--nodelist={node}", "--format=job %i")
        if jobs := re.findall(r"^job (\S+)", text, re.MULTILINE):
            return f"Slurm has {count(len(jobs), 'job')} there: {listing(jobs, 3)}"
        states, _ = await self._show(node) or (set(), "")
        return "Slurm has jobs there" if states & _AT_WORK else None

    async def put_back(self, node: str) -> None:
        """RESUME would also lift a DOWN state."""
        await self._run("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")

    async def _show(self, node: str) -> tuple[set[str], str] | None:
        reply = await self._try("scontrol", "--all", "show", "node", node)
        if re.search(r"Node \S+ not found", reply.text):
            return None
        text = self._checked(reply)
        state = re.search(r"^\s*State=(\S+)", text, re.MULTILINE)
        reason = re.search(r"^\s*Reason=(.*?)(?: \[\S+@\S+\])?$", text, re.MULTILINE)
        return set(re.findall("[A-Z_]+", state[1] if state else "")), reason[1] if reason else ""
