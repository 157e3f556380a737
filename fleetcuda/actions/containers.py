"""Actions on NVIDIA's container toolkit. The proof is a real container."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from fleetcuda.actions.base import AbsolutePath, Action, Assessment
from fleetcuda.facts import Facts
from fleetcuda.probe.sections import Section
from fleetcuda.rules import Check
from fleetcuda.text import listing

_SHARED = ("remote/engines.sh", "probe/container_toolkit.sh", "actions/sh/containers.sh")


class _ToolkitAction(Action):
    refusal_stands = True
    verification = "nvidia-smi lists a GPU in a new container"

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return ()


class GenerateCdiSpec(_ToolkitAction):
    scripts = (*_SHARED, "actions/sh/cdi_spec.sh")

    file: Annotated[AbsolutePath, Field(pattern=r"\.(yaml|json)$")]

    def touches(self) -> Sequence[str]:
        return [self.file]

    def inputs(self) -> dict[str, str]:
        return {"A_FILE": self.file}

    def wants(self) -> tuple[str, ...]:
        return (f"{self.file}, as nvidia-ctk generates it now",)

    @property
    def caveat(self) -> str:
        return "a new container gets its GPUs through CDI. Start those again that had failed"


class RegisterDockerRuntime(_ToolkitAction):
    scripts = (*_SHARED, "actions/sh/docker_runtime.sh")
    verification = "the file names it"

    def touches(self) -> Sequence[str]:
        return ["/etc/docker/daemon.json"]

    def wants(self) -> tuple[str, ...]:
        return (f"the runtime nvidia in {self.touches()[0]}",)


class RestartDocker(_ToolkitAction):
    scripts = (*_SHARED, "actions/sh/restart_docker.sh")
    restarts = True
    is_predictable = False
    undoing = "restart it again after the other steps are undone"

    @property
    def runs_always(self) -> bool:
        return True

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        """Report that the step holds, because `act` itself fails unless it does."""
        after = (f"restarted: {listing(['Docker', *inspection.values('running')], 6)}",)
        return replace(super().assess(inspection, facts), after=after, holds=True, disturbs=True)

    @property
    def caveat(self) -> str:
        return "a new container gets its GPUs from Docker, and those that ran before were started again"
