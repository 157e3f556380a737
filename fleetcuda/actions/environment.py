"""Sets variables for a whole target, one login, one service or one Python environment."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fleetcuda.actions.base import EVERY_CHECK, AbsolutePaths, Action, Assessment, Line
from fleetcuda.checks.examiner import Examiner
from fleetcuda.cuda.variables import ALLOWED_VARIABLES, TOOLKIT_VARIABLES
from fleetcuda.errors import StepError
from fleetcuda.facts import Facts, clean_path
from fleetcuda.inventory import Target
from fleetcuda.probe.sections import Section
from fleetcuda.remote import shell
from fleetcuda.resources import source
from fleetcuda.rules import Check
from fleetcuda.tomlfile import as_list, one_of
from fleetcuda.workloads import PLACES, Edit, Place, Workload
from fleetcuda.workloads.edits import separator

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]

_BLOCK_PLACES = {
    "block": "at its end",
    "early-block": "before it returns in a shell that is not interactive",
    "launch-block": "after the last line that sets such variables",
    "deactivate-block": "in deactivate()",
}


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


class SetEnvironment(Action):
    """Sets variables in one place. `scope`, `owner` and `users` name it, as `workloads.Place` describes."""

    scripts = ("probe/launchers.sh", "probe/container_toolkit.sh", "actions/sh/reload.sh", "actions/sh/write.sh")
    verification = "a fresh login, or the service's configuration, has the values"

    scope: Annotated[str, one_of(*PLACES)] = "target"
    owner: str = ""
    users: Annotated[tuple[Line, ...], BeforeValidator(as_list)] = ()
    also: AbsolutePaths = ()
    label: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] = "cuda"
    set: dict[VariableName, Annotated[Line | Literal[""], BeforeValidator(_number_as_text)]] = {}
    prepend: dict[VariableName, Line] = {}
    remove: dict[VariableName, Annotated[tuple[Line, ...], BeforeValidator(as_list)]] = {}
    conda: bool = False
    runs_as: Line | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.names:
            raise ValueError('needs "set", "prepend" or "remove"')
        self._place.check_owner()
        if any(":" in value and separator(name) == ":" for name, value in self.prepend.items()):
            raise ValueError("a folder with a colon in its name cannot be put on a search path")
        added = self.prepend | {name: value for name, value in self.set.items() if name not in self.remove}
        if re.search(r"/stubs\b|cuda[^:]*/lib64", added.get("LD_LIBRARY_PATH", "")):
            raise ValueError("a toolkit's lib64 or stubs on LD_LIBRARY_PATH shadows the wheels' and the driver's own")
        return self

    @property
    def names(self) -> list[str]:
        return self._edit.names

    @property
    def _place(self) -> Place:
        return PLACES[self.scope](self.owner, self.users, self.also)

    @property
    def _edit(self) -> Edit:
        return Edit(self.label, self.set, self.prepend, self.remove, for_conda=self.conda)

    @property
    def _selects_toolkit(self) -> bool:
        """Whether it changes nothing but which nvcc is run, which the rules and a compile then prove."""
        return "CUDA_HOME" in self.set and {"PATH", *TOOLKIT_VARIABLES}.issuperset(self.names)

    def touches(self) -> Sequence[str]:
        return list(dict.fromkeys(file.path for file in self._place.files(self._edit)))

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        return [Check.COMPILE] if self._selects_toolkit else EVERY_CHECK

    def resolved(self, facts: Facts, target: Target) -> Self:
        return self.model_copy(update=self._place.completed(self._edit, facts))

    def facts_after(self, facts: Facts) -> Facts:
        return self._place.facts_after(self._edit, facts)

    def inputs(self) -> dict[str, str]:
        runs_as = "root" if self._place.is_shared else self.runs_as
        first_on_path = (self.set | self.prepend).get("PATH", "").partition(":")[0]
        return {
            "ANCHOR": self.touches()[0],
            "A_LABEL": self._place.label_for(self._edit),
            "A_RELOAD": self._place.reload_command,
            "A_ON_PATH": first_on_path if runs_as else "",
            "A_RUNS_AS": runs_as or "",
        }

    def definitions(self) -> str:
        return shell.for_each("each_file", self._place.files(self._edit))

    def wants(self) -> tuple[str, ...]:
        values = self.set | {name: f"{value}{separator(name)}${name}" for name, value in self.prepend.items()}
        removals = (f"{name} without {entry}" for name, entries in self.remove.items() for entry in entries)
        return (*(f"{name}={value}" for name, value in values.items()), *removals, f"in {self.touches()[0]}")

    def diff(self) -> tuple[str, ...]:
        blocks = [file for file in self._place.files(self._edit) if file.mode in _BLOCK_PLACES]
        return tuple(
            line
            for path, mode, content in blocks
            for line in (f"{path}, {_BLOCK_PLACES[mode]}:", *(f"+ {each}" for each in content.splitlines()))
        )

    @property
    def caveat(self) -> str:
        return self._place.caveat if set(self.names) & set(ALLOWED_VARIABLES) else ""

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        names = [name for name in self.names if name != "PATH" and name in ALLOWED_VARIABLES]
        before = dict.fromkeys(each.describe(name) for each in self._place.readers(facts) or () for name in names)
        assessment = super().assess(inspection, facts)
        return replace(assessment, before=tuple(before) or assessment.before)

    async def confirm(self, examiner: Examiner) -> None:
        """Read the variables back, since a later file may override ours."""
        facts = (await examiner.probe()).facts or Facts()
        if (workloads := self._place.readers(facts)) is None:
            raise StepError("verification failed: the variables could not be read back")
        for workload in workloads:
            for name in self.names:
                if name in ALLOWED_VARIABLES and not self._has_reached(workload, name, facts):
                    raise StepError(
                        f"verification failed: {workload.name} is not as planned: {workload.describe(name)}"
                    )
            if "PATH" in self.prepend and not self._selects_toolkit:
                await self._refuse_if_shadowed(examiner, workload)

    async def _refuse_if_shadowed(self, examiner: Examiner, workload: Workload) -> None:
        """A later file may put other folders ahead of ours. That matters if they have a program of the same name."""
        folder, entries = self.prepend["PATH"], workload.get("PATH").split(":")
        if folder in entries and (ahead := entries[: entries.index(folder)]):
            reply = await examiner.shell.call(
                shell.call("set", "--", folder, *ahead) + source("actions/sh/shadowed.sh")
            )
            if program := Section(reply.text).first("shadowed"):
                raise StepError(f"verification failed: {workload.name} runs {program}: {workload.describe('PATH')}")

    def _has_reached(self, workload: Workload, name: str, facts: Facts) -> bool:
        found = workload.get(name)
        if not set(self.remove.get(name, ())).isdisjoint(found.split(":")):
            return False
        if name in self.set:
            return _leads_to(facts, found) == _leads_to(facts, self.set[name])
        mark = separator(name)
        return name not in self.prepend or f"{mark}{self.prepend[name]}{mark}" in f"{mark}{found}{mark}"


def _leads_to(facts: Facts, value: str) -> str:
    """Resolve links in a value, so that /usr/local/cuda counts as the toolkit that it leads to."""
    found = (facts.paths or {}).get(clean_path(value))
    return found.real if found and found.real else value
