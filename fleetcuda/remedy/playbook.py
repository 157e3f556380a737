"""Fix playbooks: the built-in ones and users' own, in the same format."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from fleetcuda.actions import AnyAction
from fleetcuda.actions.base import Script
from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.remedy.params import REFERENCE, SCRIPT_KEYS, Param, ParamName, as_text, filled, param_name
from fleetcuda.remedy.plan import Step, known_code
from fleetcuda.resources import playbooks_folder
from fleetcuda.tomlfile import Table, TomlFile, as_list, explain_error, up_to_version

_ACTION: TypeAdapter[Any] = TypeAdapter(AnyAction)
_BOOLEAN = Param(type="boolean")
_STEP_KEYS = ("name", "when", "on")
#: The values of a step's `on`.
SIDES = ("host", "containers")


def _param(value: Any) -> Any:
    """`name = "value"` is short for a parameter with that default."""
    kinds = {bool: "boolean", int: "integer", list: "list"}
    return value if isinstance(value, dict) else {"type": kinds.get(type(value), "string"), "default": value}


class _Precondition(Table):
    name: str | None = None
    check: Script


class PlaybookFile(Table):
    version: Annotated[int, up_to_version(2)] = 1
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    findings: Annotated[tuple[Annotated[str, AfterValidator(known_code)], ...], BeforeValidator(as_list)] = ()
    after_proof: bool = False
    params: dict[ParamName, Annotated[Param, BeforeValidator(_param)]] | None = None
    preconditions: Annotated[tuple[_Precondition, ...], BeforeValidator(as_list)] = ()
    steps: Annotated[tuple[dict[str, Any], ...], BeforeValidator(as_list), Field(min_length=1)]


@dataclass(frozen=True)
class Playbook:
    file: TomlFile
    content: PlaybookFile
    built_in: bool

    @property
    def name(self) -> str:
        return self.content.name

    @property
    def params(self) -> dict[str, Param]:
        return self.content.params or {}

    @property
    def spans(self) -> bool:
        """Whether it is one transaction across a host and its containers."""
        return any("on" in table for table in self.content.steps)

    def missing(self, given: Mapping[str, Any]) -> list[str]:
        return [name for name, param in self.params.items() if param.default is None and name not in given]

    def sources(self, given: Mapping[str, Any]) -> dict[str, str]:
        """Return the parameters that each finding must fill in, with what they take from it."""
        return {name: param.source for name, param in self.params.items() if param.source and name not in given}

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values in their types. A playbook with no [params] takes any, as text. Raises ValueError."""
        values = {}
        for name, value in given.items():
            if self.content.params is not None and name not in self.params:
                hint = did_you_mean(name, self.params) or f" It has: {', '.join(self.params) or 'none'}."
                raise ValueError(f'{self.name} has no parameter "{name}".{hint}')
            try:
                values[param_name(name)] = self.params.get(name, Param()).convert(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return values

    def steps(self, given: Mapping[str, Any], side: str | None = None) -> list[Step]:
        """Return the steps for one of SIDES, or else all. Raises ValueError if a value does not fit its step."""
        if missing := self.missing(given):
            raise ValueError(f"{self.name} needs " + " ".join(f"--param {name}=..." for name in missing))
        defaults = {name: param.default for name, param in self.params.items()}
        values = self.checked(defaults | dict(given))
        checks = [
            {"name": each.name or "precondition", "action": "check", "verify": each.check}
            for each in self.content.preconditions
        ]
        tables = [*checks, *(self._labelled(table, number) for number, table in enumerate(self.content.steps, 1))]
        steps = (
            self._step(table, values, order if self.spans else 0)
            for order, table in enumerate(tables)
            if side is None or table.get("on", side) == side
        )
        return [step for step in steps if step and not step.do.is_empty]

    def sample_steps(self, given: Mapping[str, Any]) -> list[Step]:
        """Return the steps as far as they are known before any host is examined. Raises ValueError."""
        if missing := [name for name in self.missing(given) if name not in self.sources(given)]:
            raise ValueError(f"{self.name} needs " + " ".join(f"--param {name}=..." for name in missing))
        return [] if self.sources(given) else self.steps(given)

    def _labelled(self, table: dict[str, Any], number: int) -> dict[str, Any]:
        """Give a step that sets variables a file of its own, so that no step wipes out another's."""
        label = "-".join([*re.findall("[a-z0-9]+", self.name.lower()), str(number)])
        return {"label": label, **table} if table.get("action") == "set_environment" else table

    def _step(self, table: dict[str, Any], values: dict[str, Any], order: int) -> Step | None:
        table = {key: item if key in SCRIPT_KEYS else filled(item, values) for key, item in table.items()}
        if not _BOOLEAN.convert(table.get("when", True)):
            return None
        name = str(table.get("name") or table["action"])
        try:
            action = _action(table)
        except ValidationError as error:
            place, cause = explain_error(error.errors()[0])
            raise ValueError(": ".join([f'{self.name}, step "{name}"', *map(str, place[:1]), cause])) from None
        has_scripts = any(key in table for key in SCRIPT_KEYS)
        params = {key: as_text(value) for key, value in values.items()} if has_scripts else {}
        return Step(
            name=name, playbook=self.name, order=order, params=params, after_proof=self.content.after_proof, do=action
        )


@cache
def built_in_playbooks() -> dict[str, Playbook]:
    playbooks = (_load(path, built_in=True) for path in sorted((playbooks_folder() / "fixes").glob("*.toml")))
    return {playbook.name: playbook for playbook in playbooks}


def find_playbook(name_or_file: str) -> Playbook:
    """Raises InputError."""
    if name_or_file in built_in_playbooks():
        return built_in_playbooks()[name_or_file]
    path = Path(name_or_file)
    if "/" not in name_or_file and not path.suffix and not path.exists():
        hint = did_you_mean(name_or_file, built_in_playbooks())
        raise InputError(f'there is no playbook "{name_or_file}".{hint} `fleetcuda playbooks` lists them.')
    return _load(path, built_in=False)


def _action(table: dict[str, Any]) -> Any:
    return _ACTION.validate_python({key: item for key, item in table.items() if key not in _STEP_KEYS})


def _load(path: Path, *, built_in: bool) -> Playbook:
    file = TomlFile.read(path)
    content = file.parse(PlaybookFile)
    for name, param in (content.params or {}).items():
        if param.source and (
            content.version < 2 or not content.findings or any("on" in each for each in content.steps)
        ):
            file.refuse(("params", name, "source"), 'needs version = 2 and "findings", in a playbook with no "on"')
    for index, table in enumerate(content.steps):
        if "on" in table and (content.version < 2 or table["on"] not in SIDES):
            file.refuse(("steps", index, "on"), 'should be "host" or "containers", in a playbook with version = 2')
        _check_step(file, index, table, content.params)
    return Playbook(file, content, built_in)


def _check_step(file: TomlFile, index: int, table: dict[str, Any], params: dict[str, Param] | None) -> None:
    """Check all that can be checked before the parameters have values."""
    open_keys = set()
    if not isinstance(when := table.get("when", True), bool) and not REFERENCE.fullmatch(str(when)):
        file.refuse(("steps", index, "when"), 'should be true, false or a parameter like "${name}"')
    for key, item in table.items():
        for reference in REFERENCE.finditer(json.dumps(item, default=str)) if key not in SCRIPT_KEYS else ():
            open_keys.add(key)
            if params is not None and reference[1] not in params and key != "content":
                cause = f'there is no parameter "{reference[1]}".{did_you_mean(reference[1], params)}'
                file.refuse(("steps", index, key), cause)
    try:
        _action(table)
    except ValidationError as error:
        for place, cause in map(explain_error, error.errors()):
            unknown_key = cause.startswith("unknown key")
            waits_for_values = (
                place[0] in open_keys
                if place
                else open_keys and ("${" in cause or any(f'"{key}"' in cause for key in open_keys))
            )
            if unknown_key or not waits_for_values:
                file.refuse(("steps", index, *place), cause)
