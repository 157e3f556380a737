"""Kubernetes. Pods are evicted within their disruption budgets, and none is ever deleted by force."""

import json
import re

from fleetcuda.schedulers.base import ListedNode, Scheduler, SchedulerError, Standing
from fleetcuda.text import listing

_REASON = "fleetcuda/drained"
_ROW = (
    r'{range .items[*]}node|{.metadata.name}|{.status.addresses[?(@.type=="InternalIP")].address}|'
    r'{.status.capacity.nvidia\.com/gpu}{"\n"}{end}'
)


class Kubernetes(Scheduler):
    title = "Kubernetes"
    program = "kubectl"
    runs_on = "controller"

    async def nodes(self, selector: str = "") -> list[ListedNode]:
        text = await self._run("kubectl", "get", "nodes", f"--selector={selector}", f"--output=jsonpath={_ROW}")
        rows = re.findall(r"^node\|(\S+?)\|([^ |]*).*\|(\d*)$", text, re.MULTILINE)
        return [ListedNode(name, address, has_gpus=gpus not in ("", "0")) for name, address, gpus in rows]

    async def standing(self, node: str) -> Standing | None:
        """Our reason counts only while the cordon is still the one that we have set."""
        ours = '{.metadata.managedFields[?(@.manager=="fleetcuda")].fieldsV1.f:spec.f:unschedulable}'
        row = f"jsonpath=node|{{.spec.unschedulable}}|{ours}|{{.metadata.annotations.{_REASON}}}"
        options = ("--ignore-not-found", "--show-managed-fields", f"--output={row}")
        text = await self._run("kubectl", "get", "node", node, *options)
        found = re.search(r"^node\|(true|false|)\|(.*?)\|(.*)", text, re.MULTILINE)
        return Standing(found[1] == "true", found[3] if found[2] else "") if found else None

    async def take_out(self, node: str, reason: str) -> None:
        await self._patch(node, True, reason)

    async def clear(self, node: str) -> str | None:
        """kubectl evicts nothing if a pod has no controller, or data of its own on the node."""
        reply = await self._try("kubectl", "drain", node, "--ignore-daemonsets", "--timeout=10s")
        if reply.exit_status == 0:
            return None
        if refused := re.findall(r"^cannot delete (.*?) \(.*?\): (.*)", reply.text, re.MULTILINE):
            raise SchedulerError("; ".join(f"Kubernetes will not evict {what}: {pods}" for what, pods in refused))
        if guarded := re.findall(r'evicting pods?/"(.+?)".*disruption budget', reply.text):
            return f"a disruption budget keeps {listing(guarded, 3)} there"
        if waiting := re.findall(r'waiting for pod "(.+?)"', reply.text):
            return f"{listing(waiting, 3)} has not ended yet"
        return self._checked(reply)

    async def put_back(self, node: str) -> None:
        await self._patch(node, None, None)

    async def _patch(self, node: str, is_cordoned: bool | None, reason: str | None) -> None:
        """One request, so that no cordon of ours is ever without its reason."""
        patch = {"metadata": {"annotations": {_REASON: reason}}, "spec": {"unschedulable": is_cordoned}}
        await self._run(
            "kubectl",
            "patch",
            "node",
            node,
            "--type=merge",
            "--field-manager=fleetcuda",
            f"--patch={json.dumps(patch)}",
        )
