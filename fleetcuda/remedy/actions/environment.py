"""Sets variables for a whole target, one login, one service or one Python environment."""

import re
import zlib
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fleetcuda.cuda.variables import ALLOWED_VARIABLES
from fleetcuda.cuda.workloads import Workload, find_workloads
from fleetcuda.facts import Facts, Variable, clean_path
from fleetcuda.probe.sections import Section
from fleetcuda.remedy.actions.base import Action, Assessment, CannotPlanError, Line, absolute_path, flag
from fleetcuda.remote import shell
from fleetcuda.tomlfile import as_list, one_of

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]

_HEADER = "# Written by fleetcuda. `fleetcuda rollback` removes it.\n"


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


class SetEnvironment(Action):
    """`owner` is the rc file, the service or the environment's prefix. `users` must end up with the values."""

    fragment = "write.sh"
    verification = "a fresh login, or the service's configuration, has the values"

    scope: Annotated[str, one_of("target", "login", "service", "python")] = "target"
    owner: str = ""
    users: Annotated[tuple[Line, ...], BeforeValidator(as_list)] = ()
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
        if self.scope == "service" and not re.fullmatch(r"\w[\w.@:-]*", self.owner):
            raise ValueError('"owner" must name the service')
        if self.scope in ("python", "login"):
            absolute_path(self.owner or "(no owner)")
        if any(":" in value and _separator(name) == ":" for name, value in self.prepend.items()):
            raise ValueError("a folder with a colon in its name cannot be put on a search path")
        added = self.prepend | {name: value for name, value in self.set.items() if name not in self.remove}
        if re.search(r"/stubs\b|cuda[^:]*/lib64", added.get("LD_LIBRARY_PATH", "")):
            raise ValueError("a toolkit's lib64 or stubs on LD_LIBRARY_PATH shadows the wheels' and the driver's own")
        return self

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.set, *self.prepend, *self.remove]))

    def resolved(self, facts: Facts) -> Self:
        if self.scope == "python":
            env = facts.environment(self.owner)
            if env is None or not env.can_be_activated:
                raise CannotPlanError(f"{self.owner} is not a Python environment with an activation script")
            return self.model_copy(update={"conda": env.kind == "conda"})
        if self.scope != "service":
            return self
        service = next((each for each in facts.services or () if each.name == self._service), None)
        if service is None or service.variables is None:
            raise CannotPlanError(f"the variables of service {self.owner} are not known; name it in the inventory")
        if service.launcher:
            raise CannotPlanError(f"service {self.owner} is started by {service.program}, which decides its variables")
        # A unit cannot refer to the old value, so it gets the whole new one.
        old = {name: each.value for name, each in service.variables.items()}
        whole = {name: _without(entries, old.get(name, "")) for name, entries in self.remove.items()}
        whole |= {name: prepended(name, value, (old | whole).get(name, "")) for name, value in self.prepend.items()}
        # A service already runs whatever its own environment holds.
        is_new = "PATH" in self.prepend and not self.prepend["PATH"].startswith(f"{service.python}/")
        return self.model_copy(
            update={"set": self.set | whole, "prepend": {}, "runs_as": service.user if is_new else None}
        )

    def applied_to(self, facts: Facts) -> Facts:
        """With the service's variables as this step leaves them, for a later one to build on."""
        if self.scope != "service":
            return facts
        values = {name: Variable(value=value) for name, value in self.set.items()}
        services = (
            each.model_copy(update={"variables": (each.variables or {}) | values})
            if each.name == self._service
            else each
            for each in facts.services or ()
        )
        return facts.model_copy(update={"services": tuple(services)})

    def inputs(self) -> dict[str, str]:
        runs_as = "root" if self.scope == "target" else self.runs_as
        first_on_path = (self.set | self.prepend).get("PATH", "").partition(":")[0]
        return {
            "ANCHOR": self._files()[0][0],
            "A_LABEL": self._label,
            "A_RELOAD": flag(self.scope == "service"),
            "A_ON_PATH": first_on_path if runs_as else "",
            "A_RUNS_AS": runs_as or "",
        }

    def definitions(self) -> str:
        return shell.for_each("each_file", self._files())

    def wants(self) -> tuple[str, ...]:
        values = self.set | {name: f"{value}{_separator(name)}${name}" for name, value in self.prepend.items()}
        removals = (f"{name} without {entry}" for name, entries in self.remove.items() for entry in entries)
        return (*(f"{name}={value}" for name, value in values.items()), *removals, f"in {self._files()[0][0]}")

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        names = [name for name in self.names if name != "PATH" and name in ALLOWED_VARIABLES]
        before = dict.fromkeys(each.describe(name) for each in self._workloads(facts) for name in names)
        assessment = super().assess(inspection, facts)
        return replace(assessment, before=tuple(before) or assessment.before)

    def overridden_in(self, facts: Facts) -> str | None:
        """Why a workload does not get the values although the file is written: usually a later file."""
        workloads = self._workloads(facts)
        if not workloads and (self.scope != "python" or facts.python is None):
            return "the variables could not be read back"
        for workload in workloads:
            for name, value in (self.set | self.prepend).items():
                found = workload.get(name)
                holds = _leads_to(facts, found) == _leads_to(facts, value) if name in self.set else value in found
                if name in ALLOWED_VARIABLES and not holds:
                    return f"{workload.name} still has {workload.describe(name)}"
            for name, entries in self.remove.items():
                if any(entry in entries for entry in workload.get(name).split(":")):
                    return f"{workload.name} still has {workload.describe(name)}"
        return None

    @property
    def _label(self) -> str:
        """A script removes only its own entries, so a later one for others must not take its place."""
        if self.remove and self.scope != "service":
            return f"{self.label}-{zlib.crc32(repr(sorted(self.remove.items())).encode()):08x}"
        return self.label

    @property
    def _service(self) -> str:
        return self.owner.removesuffix(".service")

    def _workloads(self, facts: Facts) -> list[Workload]:
        workloads = find_workloads(facts)
        if self.scope == "service":
            return [each for each in workloads if (each.kind, each.owner) == ("service", self._service)]
        if self.scope == "python":
            return [
                each for each in workloads if each.kind == "login" and each.python and each.python.prefix == self.owner
            ]
        logins = [login for login in facts.logins or () if not self.users or login.user in self.users]
        return [Workload("login", login.user, login.user, login.variables) for login in logins]

    def _drop_in(self, name: str, values: dict[str, str]) -> list[tuple[str, str, str]]:
        """EnvironmentFile beats Environment, so only a later EnvironmentFile is sure to win."""
        stem = f"/etc/systemd/system/{self._service}.service.d/{name}"
        lines = "".join(f"{key}={shell.for_environment_file(value)}\n" for key, value in values.items())
        drop_in = f"{_HEADER}[Service]\nEnvironmentFile={stem}.env\n"
        return [(f"{stem}.env", "644", _HEADER + lines), (f"{stem}.conf", "644", drop_in)] if values else []

    def _files(self) -> list[tuple[str, str, str]]:
        """Path, mode and content. The names sort last, so that earlier settings lose."""
        name = f"zz-fleetcuda-{self._label}"
        if self.scope == "service":
            # A service gets its whole PATH, so every step keeps that in one file: of two, one would lose.
            path = {key: value for key, value in self.set.items() if key == "PATH"}
            others = {key: value for key, value in self.set.items() if key != "PATH"}
            return [*self._drop_in(name, others), *self._drop_in("zz-fleetcuda-path", path)]
        script = "".join(shell.export_without(key, entries) for key, entries in self.remove.items())
        script += shell.exports(self.set) + "".join(
            shell.export_prepended(key, value, _separator(key)) for key, value in self.prepend.items()
        )
        if self.scope == "target":
            return [(f"/etc/profile.d/{name}.sh", "644", _HEADER + script)]
        if self.scope == "login":
            return [(self.owner, "block", script)]
        if self.conda:
            return [(f"{self.owner}/etc/conda/activate.d/{name}.sh", "644", _HEADER + script)]
        return [(f"{self.owner}/bin/activate", "block", script)]


def _leads_to(facts: Facts, value: str) -> str:
    """/usr/local/cuda is as good as the toolkit that it leads to."""
    found = (facts.paths or {}).get(clean_path(value))
    return found.real if found and found.real else value


def prepended(name: str, value: str, old: str) -> str:
    separator = _separator(name)
    rest = separator.join(entry for entry in old.split(separator) if entry and entry != value)
    return f"{value}{separator}{rest}" if rest else value


def _without(entries: tuple[str, ...], old: str) -> str:
    return ":".join(entry for entry in old.split(":") if entry not in entries)


def _separator(name: str) -> str:
    return " " if name.endswith("FLAGS") else ":"
