"""Actions that stop and restart a systemd service."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field

from fleetcuda.actions.base import Action, Assessment, Script
from fleetcuda.errors import StepError
from fleetcuda.facts import Facts
from fleetcuda.inventory import Target
from fleetcuda.probe.sections import Section
from fleetcuda.remote import shell
from fleetcuda.remote.target_shell import TargetShell
from fleetcuda.resources import source
from fleetcuda.rules import Check
from fleetcuda.text import last_line, without_secrets
from fleetcuda.tomlfile import Table, one_of

# Each server's health request. Where that computes nothing, a request for one token follows.
_REQUESTS = {
    "vllm": ("/health", "/v1/completions"),
    "sglang": ("/health_generate", ""),
    "llama.cpp": ("/health", "/v1/completions"),
}


class Endpoint(Table):
    kind: Annotated[str, one_of(*_REQUESTS)]
    host: Annotated[str, Field(pattern=r"^[0-9.]+$")]
    port: Annotated[int, Field(ge=1, le=65535)]


class _ServiceAction(Action):
    restarts = True
    is_predictable = False

    service: Annotated[str, Field(pattern=r"^\w[\w.@:-]*$")]
    timeout: Annotated[int, Field(ge=1, le=86400)] = 600

    @property
    def runs_always(self) -> bool:
        return True

    @property
    def interrupts(self) -> str:
        return self.service.removesuffix(".service")

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return ()

    def inputs(self) -> dict[str, str]:
        return {"A_SERVICE": self.service}

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        """Report that the step holds, because `act` itself fails unless it does."""
        return replace(super().assess(inspection, facts), holds=True, disturbs=True)


class StopService(_ServiceAction):
    """Stops a service, so that its files can be replaced. A later step must start it."""

    scripts = ("actions/sh/service.sh", "actions/sh/stop_service.sh")
    comes_first = True
    verification = "it is no longer active"
    undoing = "start it, once the other steps are undone"

    def wants(self) -> tuple[str, ...]:
        return (f"{self.service} stopped",)


class RestartService(_ServiceAction):
    """Restarts a service and waits until it is healthy: by `health`, the inventory's, or its server's word."""

    scripts = ("actions/sh/service.sh", "actions/sh/health.sh", "actions/sh/restart_service.sh")
    undoing = "restart it again after the other steps are undone, or stop it if it was not running"

    health: Script | None = None
    endpoint: Endpoint | None = None

    def resolved(self, facts: Facts, target: Target) -> Self:
        if health := self.health or dict(target.health).get(self.interrupts):
            return self.model_copy(update={"health": health})
        server = next((each.server for each in facts.services or () if each.name == self.interrupts), None)
        if server and server.kind in _REQUESTS and server.port and server.port < 1 << 16 and not self.endpoint:
            return self.model_copy(update={"endpoint": Endpoint(kind=server.kind, host=server.host, port=server.port)})
        return self

    def inputs(self) -> dict[str, str]:
        inputs = {"A_SERVICE": self.service, "A_HEALTH": self.health or "", "A_HOST": ""}
        if at := self.endpoint:
            health, completion = _REQUESTS[at.kind]
            inputs |= {"A_HOST": at.host, "A_PORT": str(at.port), "A_ASK": health, "A_COMPLETE": completion}
        return inputs

    async def require_healthy(self, target_shell: TargetShell) -> None:
        """Wait for a service that another action has started. Raises StepError."""
        inputs = shell.assignments(self.inputs() | {"FC_TIMEOUT": str(self.timeout)})
        functions = source("remedy/sh/step.sh", "actions/sh/health.sh")
        reply = await target_shell.call(
            f"{inputs}{functions}\nexport_params() {{ :; }}\nawait_health", 3 * self.timeout
        )
        if reply.exit_status != 0:
            raise StepError(f"on {target_shell.target.name}, {last_line(without_secrets(reply.text))}", reply.text)

    def wants(self) -> tuple[str, ...]:
        return (f"{self.service} restarted",)

    def describe_verification(self) -> str:
        if at := self.endpoint:
            health, completion = _REQUESTS[at.kind]
            return f"{at.kind} answers {health} on port {at.port}" + (
                ", and does not fail on one token" * bool(completion)
            )
        return self.health or "it is still active after 3 s; the inventory gives it no health command"

    @property
    def caveat(self) -> str:
        if self.health or self.endpoint:
            return f"{self.service} was restarted, and is healthy"
        return f"{self.service} was restarted, but nothing has shown that it serves: give it a health command"
