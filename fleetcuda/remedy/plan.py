"""Plans: exactly what will be done to each target, as reviewable TOML."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, ConfigDict, Field, model_validator

from fleetcuda.actions import AnyAction, Assessment
from fleetcuda.errors import did_you_mean
from fleetcuda.history.editions import EDITION, newly_collected, was_misread
from fleetcuda.history.state import FINDING, state_of, upgraded
from fleetcuda.inventory import Host
from fleetcuda.inventory.targets import GUEST_NAME, RUNTIMES
from fleetcuda.remedy.params import ParamName
from fleetcuda.results import TargetResult
from fleetcuda.rules import RULES, Finding, Rule, Severity
from fleetcuda.tomlfile import Table, TomlFile, up_to_version
from fleetcuda.workloads import id_from_name

VERSION = 2

_HEADER = """\
# A fleetcuda plan. `fleetcuda apply` carries out each `do` table, and nothing else.
# It refuses a target whose `facts`, or whose steps' `before` and `after`, no longer hold.

"""
_EDITION_KEY = "edition"
_TOOLCHAIN_KEYS = re.compile(
    r"(finding|toolkit|link|login|service|nvcc in) |gpus$|python .*: (torch|flashinfer|nvidia-|cuda-|\$)"
)


def known_code(code: str) -> str:
    if code not in RULES:
        raise ValueError(f'"{code}" is not the code of a finding.{did_you_mean(code, RULES)}')
    return code


class Goal(Table):
    """A finding that must be positively gone afterwards. `workload` is an id."""

    code: Annotated[str, AfterValidator(known_code)]
    severity: Severity
    subject: str
    workload: str | None = None
    transaction: int = 0
    #: Whether it is removed by steps that wait for the proof of the others.
    after_proof: bool = False

    @classmethod
    def of(cls, finding: Finding, steps: Sequence["Step"] = ()) -> "Goal":
        return cls(
            code=finding.code,
            severity=finding.severity,
            subject=finding.subject,
            workload=finding.workload_id,
            after_proof=any(step.after_proof for step in steps),
        )

    @property
    def key(self) -> tuple[str | None, str, str]:
        return self.workload, self.code, self.subject

    @property
    def rule(self) -> Rule:
        return RULES[self.code]


class Step(Table):
    """One use of an action. `diff`, `verification` and `undo` are only for the reader, and follow from `do`."""

    model_config = ConfigDict(str_strip_whitespace=False)

    name: str
    playbook: str
    transaction: int = 0
    #: Its place among the steps of other targets, in a transaction that spans several.
    order: int = 0
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    diff: tuple[str, ...] = ()
    verification: str = ""
    undo: str = ""
    disturbs: bool = False
    after_proof: bool = False
    params: dict[ParamName, str] = {}
    do: AnyAction

    @property
    def is_disturbing(self) -> bool:
        return self.disturbs or self.do.restarts or self.do.may_stop_work

    def as_assessed(self, assessment: Assessment) -> "Step":
        do = self.do.model_copy(update=assessment.settled)
        shown = {"do": do, "diff": do.diff(), "verification": do.describe_verification(), "undo": do.describe_undo()}
        seen = {"before": assessment.before, "after": assessment.after, "disturbs": assessment.disturbs}
        return self.model_copy(update=shown | seen)

    def as_undone(self) -> "Step":
        """Return the step as its undo affects running work, which may be more than the step itself did."""
        return self.model_copy(update={"disturbs": self.disturbs or self.do.undo_disturbs})


class TargetPlan(Table):
    """One target's part of a plan. `together_with` names the other targets in its transactions."""

    model_config = ConfigDict(str_strip_whitespace=False)

    name: Annotated[str, Field(pattern=rf"^[\w.:-]+(/[0-9]{{3,9}})?(/({'|'.join(RUNTIMES)}):{GUEST_NAME})?$")]
    together_with: tuple[str, ...] = ()
    goals: tuple[Goal, ...] = ()
    steps: Annotated[tuple[Step, ...], Field(min_length=1)]
    facts: dict[str, str] | None = None

    @model_validator(mode="after")
    def _every_goal_has_steps(self) -> Self:
        if idle := {goal.transaction for goal in self.goals} - set(self.transactions):
            raise ValueError(f"transaction {min(idle)} has a goal but no steps")
        return self

    @property
    def transactions(self) -> list[int]:
        return sorted({step.transaction for step in self.steps})

    def followed_by(self, later: "TargetPlan") -> "TargetPlan":
        """Append a further round, whose transactions are numbered on."""
        first = self.transactions[-1] + 1
        goals = (each.model_copy(update={"transaction": first + each.transaction}) for each in later.goals)
        steps = (each.model_copy(update={"transaction": first + each.transaction}) for each in later.steps)
        return later.model_copy(update={"goals": (*self.goals, *goals), "steps": (*self.steps, *steps)})

    def upgraded(self) -> "TargetPlan":
        """Upgrade from format version 1, which held workloads' names and did not mark the later goals."""
        has_follow_ups = any(step.after_proof for step in self.steps)
        goals = (
            goal.model_copy(update={"after_proof": has_follow_ups and not goal.rule.proof.checks})
            for goal in map(upgraded_goal, self.goals)
        )
        return self.model_copy(update={"goals": tuple(goals), "facts": self.facts and upgraded(self.facts)})


def upgraded_goal(goal: Goal) -> Goal:
    return goal.model_copy(update={"workload": goal.workload and id_from_name(goal.workload)})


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
    """A whole plan, with the `transport` and `sudo` that it was made with, and each host's destination by name.

    `examined` is the set of all the targets that were looked at, with or without steps, and `unreachable` those of them
    that did not answer. `asked` holds the options that chose what to fix, for planning again.
    """

    version: Annotated[int, up_to_version(VERSION)]
    inventory: str
    made: datetime
    by: str
    transport: Literal["ssh", "openssh", "clustershell"] | None = None
    sudo: bool | None = None
    examined: str = ""
    unreachable: str = ""
    asked: tuple[str, ...] | None = None
    hosts: dict[str, Destination] = {}
    targets: tuple[TargetPlan, ...] = ()

    def followed_by(self, later: "Plan") -> "Plan":
        shares = {each.name: each for each in self.targets}
        for each in later.targets:
            shares[each.name] = shares[each.name].followed_by(each)
        return self.model_copy(update={"targets": tuple(shares.values())})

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
    if plan.version == 1:
        return plan.model_copy(update={"version": VERSION, "targets": tuple(each.upgraded() for each in plan.targets)})
    return plan


def relevant_facts(result: TargetResult) -> dict[str, str]:
    """Return the facts that a plan rests on. A new kernel, or an unrelated package, does not make it stale."""
    facts = {key: value for key, value in state_of(result).items() if _TOOLCHAIN_KEYS.match(key)}
    return {_EDITION_KEY: str(EDITION), **facts}


def moved_since(planned: Mapping[str, str], result: TargetResult) -> dict[str, str | None]:
    """Return the facts that differ from a plan's. What an older plan could not know does not count."""
    moved = differences(planned, now := relevant_facts(result))
    if _EDITION_KEY in planned:
        return moved
    unknown = {_EDITION_KEY, *newly_collected(result, now), *(key for key in now if key.startswith(FINDING))} - {
        *planned
    }
    return {key: value for key, value in moved.items() if key not in unknown and not was_misread(key, planned.get(key))}


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """Return each key that differs, with its value afterwards."""
    return {key: after.get(key) for key in sorted({*before, *after}) if before.get(key) != after.get(key)}
