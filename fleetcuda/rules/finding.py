"""Findings, and the remedies that they carry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True)
class Call:
    """A built-in playbook, with values for its parameters."""

    playbook: str
    params: Mapping[str, Any]


@dataclass(frozen=True)
class Remedy:
    """One way to remove a fault: in words for a person, and as playbooks for `fix`.

    A line of advice that starts with `$ ` is a command. A remedy with no calls is left to a person.
    """

    advice: tuple[str, ...]
    calls: tuple[Call, ...] = ()
    #: The option that `fix` must be given before it plans this, such as `--restart-services`.
    option: str = ""
    #: The only user whom it serves, if the inventory does not name them. `fix` then needs `--workload`.
    unasked_user: str = ""
    #: Whether its steps run on the node of the container that has the finding.
    is_on_the_node: bool = False
    #: Whether some build will use another toolkit afterwards, so that repairs of the present one should wait.
    switches_toolkit: bool = False
    #: For a finding of a whole target: the ids of the workloads that this helps.
    serves: tuple[str, ...] = ()
    #: Whether those must be free of errors first.
    needs_them_sound: bool = False
    #: A remedy that this one makes necessary.
    follow_up: "Remedy | None" = None
    #: The same remedy in other forms, for a target that does not allow this one.
    otherwise: "tuple[Remedy, ...]" = ()
    #: What the JSON output shows of it: values that `--param` would take.
    wanted: Mapping[str, str] = field(default_factory=dict)


class Finding(BaseModel):
    """One cause. Findings with the same code and subject are one, however many workloads share it."""

    model_config = ConfigDict(frozen=True)

    code: str
    severity: Severity
    message: str
    subject: str
    workloads: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    symptom: str | None = None
    remedy: tuple[str, ...] = ()
    fixable: bool = False
    wanted: dict[str, str] = {}
    proof: Literal["proven", "withdrawn"] | None = None
    # These two are for the planner and the proof, and are never written out. The best remedy comes first.
    workload_id: SkipJsonSchema[str | None] = Field(None, exclude=True, repr=False)
    remedies: SkipJsonSchema[tuple[InstanceOf[Remedy], ...]] = Field((), exclude=True, repr=False)


class AcceptedFinding(Finding):
    """A finding that the inventory says to live with."""

    reason: str
    expires: date | None = None


def error_if(condition: object) -> Severity:
    return Severity.ERROR if condition else Severity.WARNING
