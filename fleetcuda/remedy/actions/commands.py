"""Actions that run something: a playbook's scripts, a restart, a real build."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, model_validator

from fleetcuda.facts import Facts
from fleetcuda.probe.sections import Section
from fleetcuda.remedy.actions.base import AbsolutePaths, Action, Assessment, Script


class Check(Action):
    """A precondition, or a check between steps."""

    changes = False

    @model_validator(mode="before")
    @classmethod
    def _has_verify(cls, data: Any) -> Any:
        if isinstance(data, dict) and "verify" not in data:
            raise ValueError('has no "verify": a step is believed only when it is proven')
        return data

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        return Assessment(holds=True)


class Run(Check):
    """Skipped where `verify` already passes, unless `always`. `paths` are backed up, and guarded in a rollback."""

    fragment = "run.sh"
    changes = True

    run: Script
    undo: Script | None = None
    irreversible: bool = False
    always: bool = False
    disturbs: bool = False
    paths: AbsolutePaths = ()

    @model_validator(mode="before")
    @classmethod
    def _has_undo(cls, data: Any) -> Any:
        if isinstance(data, dict) and ("undo" in data) == (str(data.get("irreversible")).lower() == "true"):
            raise ValueError('needs either "undo" or "irreversible = true"')
        return data

    @property
    def is_irreversible(self) -> bool:
        return self.irreversible

    @property
    def runs_always(self) -> bool:
        """A `verify` that cannot fail says nothing about whether the step is needed."""
        return self.always or (self.verify or "").strip() in ("true", ":", "exit 0", "/bin/true")

    def inputs(self) -> dict[str, str]:
        anchor = self.paths[0] if self.paths else "/"
        return {"ANCHOR": anchor, "A_RUN": self.run, "A_UNDO": self.undo or "", "A_PATHS": "\n".join(self.paths)}

    def wants(self) -> tuple[str, ...]:
        return tuple(self.run.strip().splitlines())

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        return replace(Action.assess(self, inspection, facts), holds=True, disturbs=self.disturbs)

    def describe_undo(self) -> str:
        return (self.undo or "none: IRREVERSIBLE").strip()


class RestartService(Action):
    """`health` is filled from the inventory."""

    fragment = "restart_service.sh"
    undoing = "restart it again after the other steps are undone, or stop it if it was not running"

    service: Annotated[str, Field(pattern=r"^\w[\w.@:-]*$")]
    health: Script | None = None
    timeout: Annotated[int, Field(ge=1, le=86400)] = 600

    @property
    def runs_always(self) -> bool:
        return True

    def inputs(self) -> dict[str, str]:
        return {"A_SERVICE": self.service, "A_HEALTH": self.health or ""}

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        """`act` itself waits for health, and fails without it."""
        return replace(
            super().assess(inspection, facts), after=(f"{self.service} restarted",), holds=True, disturbs=True
        )

    def describe_verification(self) -> str:
        return self.health or "it is still active after 3 s; the inventory gives it no health command"


class BuildCheck(Action):
    """Compiles and links in every workload that has a compiler. The executor runs it, from fresh facts."""

    changes = False
    verification = "a real compile and link passes, or stops at another known fault"

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        return Assessment(holds=True)
