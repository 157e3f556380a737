"""Plans: exactly what will be done to each target, as reviewable TOML."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import ConfigDict, Field

from fleetcuda.history.state import state_of
from fleetcuda.inventory import Host
from fleetcuda.remedy.actions import AnyAction
from fleetcuda.remedy.actions.commands import RestartService, Run
from fleetcuda.remedy.params import ParamName
from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding, Severity
from fleetcuda.tomlfile import FormatVersion, Table, TomlFile

_HEADER = """\
# A fleetcuda plan. `fleetcuda apply` carries out each `do` table, and nothing else.
# It refuses a target whose `facts`, or whose steps' `before` and `after`, no longer hold.

"""
_TOOLCHAIN_KEYS = re.compile(
    r"(finding|toolkit|link|login|service|nvcc in) |gpus$|python .*: (torch|flashinfer|nvidia-|cuda-|\$)"
)


class Goal(Table):
    """A finding that must be positively gone afterwards."""

    code: str
    severity: Severity
    subject: str
    workload: str | None = None

    @classmethod
    def of(cls, finding: Finding) -> "Goal":
        workload = next(iter(finding.workloads), None)
        return cls(code=finding.code, severity=finding.severity, subject=finding.subject, workload=workload)


class Step(Table):
    """`verification` and `undo` are for the reader; they follow from `do`."""

    model_config = ConfigDict(str_strip_whitespace=False)

    name: str
    playbook: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    verification: str = ""
    undo: str = ""
    disturbs: bool = False
    after_proof: bool = False
    params: dict[ParamName, str] = {}
    do: AnyAction

    @property
    def is_disturbing(self) -> bool:
        return self.disturbs or isinstance(self.do, RestartService) or (isinstance(self.do, Run) and self.do.disturbs)


class TargetPlan(Table):
    model_config = ConfigDict(str_strip_whitespace=False)

    name: Annotated[str, Field(pattern=r"^[\w.:-]+(/[0-9]{3,9})?$")]
    goals: tuple[Goal, ...] = ()
    steps: Annotated[tuple[Step, ...], Field(min_length=1)]
    facts: dict[str, str] | None = None


class Destination(Table):
    """Where the inventory said that a host is. What is left to the SSH config is not recorded."""

    address: str
    port: int | None = None
    user: str | None = None
    jump: str | None = None
    local: bool = False

    @classmethod
    def of(cls, host: Host) -> "Destination":
        local = host.transport == "local"
        return cls(address=host.address, port=host.port, user=host.user, jump=host.jump, local=local)

    def __str__(self) -> str:
        if self.local:
            return "the controller"
        parts = {"{}@": self.user, "{}": self.address, " port {}": self.port, " through {}": self.jump}
        return "".join(form.format(value) for form, value in parts.items() if value)


class Plan(Table):
    """`transport` and `sudo` are the options that it was made with. `hosts` goes by name; a container's is its node."""

    version: FormatVersion
    inventory: str
    made: datetime
    by: str
    transport: Literal["ssh", "openssh", "clustershell"] | None = None
    sudo: bool | None = None
    hosts: dict[str, Destination] = {}
    targets: tuple[TargetPlan, ...] = ()

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def as_toml(self) -> str:
        return _HEADER + tomli_w.dumps(self.as_data())


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """Raises InputError."""
    file = TomlFile.read(Path(path))
    plan = file.parse(Plan)
    seen = set()
    for index, target in enumerate(plan.targets):
        if target.name in seen:
            file.refuse(("targets", index, "name"), f'duplicate name "{target.name}"')
        seen.add(target.name)
    return plan


def relevant_facts(result: TargetResult) -> dict[str, str]:
    """What a plan for findings rests on. A new kernel, or an unrelated package, does not make it stale."""
    return {key: value for key, value in state_of(result).items() if _TOOLCHAIN_KEYS.match(key)}


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """Each key that differs, with its value afterwards."""
    return {key: after.get(key) for key in sorted({*before, *after}) if before.get(key) != after.get(key)}
