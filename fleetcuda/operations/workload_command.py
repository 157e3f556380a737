"""Wraps a command so that it runs inside a workload: a Python environment, a service or a login."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fleetcuda.cuda.exports import Exports, exports_without_toolkit
from fleetcuda.facts import CannotTellError
from fleetcuda.inventory import Target
from fleetcuda.operations.named_workloads import examined, service_of
from fleetcuda.prober import Prober
from fleetcuda.remote import Node, UnreachableError, shell
from fleetcuda.resources import source
from fleetcuda.source_build import plan_source_build
from fleetcuda.workloads.edits import export_prepended


@dataclass(frozen=True)
class WorkloadCommand:
    """The workload that `exec` runs in: one of `python`, `service` and `user`. It prints `marker` as it starts."""

    prober: Prober
    marker: str
    python: str | None = None
    service: str | None = None
    user: str | None = None

    async def wrapped(self, node: Node, target: Target, command: Sequence[str]) -> list[str]:
        """Wrap a command so that it runs in the workload.

        Raises UnreachableError, ContainerStoppedError, or InputError where the target has no such workload.
        """
        inputs, setup = {"kind": "login", "user": self.user or "", "unit": ""}, ""
        if self.python:
            inputs["user"], setup = await self._exports(node, target, self.python)
            inputs["kind"] = "guest" if target.guest else "login"
        elif self.service:
            workload = await service_of(node, target, self.prober, self.service)
            inputs |= {"kind": "service", "unit": f"{workload.owner}.service"}
            if workload.is_read_from_its_process:
                setup = shell.exports({name: each.value for name, each in workload.variables.items()})
        inputs["command"] = f"{setup}printf '\\n%s\\n' {self.marker}; exec {shell.join(command)} </dev/null"
        return ["sh", "-c", shell.assignments(inputs) + source("operations/service.sh", "operations/exec.sh")]

    async def _exports(self, node: Node, target: Target, path: str) -> tuple[str, str]:
        """Return the environment's owner, and the lines that activate it and select its toolkit."""
        result, _ = await examined(node, replace(target, python=(path,)), self.prober)
        try:
            build = plan_source_build(result, path)
        except CannotTellError as error:
            raise UnreachableError(str(error)) from None
        workload = build.toolchain.workload
        exports: Exports = build.exports or exports_without_toolkit(workload)
        activated = {name: each.value for name, each in (build.environment.activation or {}).items() if name != "PATH"}
        variables = {**activated, **workload.shell_entry().variables, **exports.variables}
        first_on_path = export_prepended("PATH", ":".join(exports.path)) if exports.path else ""
        return build.environment.owner, shell.exports(variables) + first_on_path
