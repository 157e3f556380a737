"""Probe playbooks: the built-in one and users' own, in the same format."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.files import read_text
from fleetcuda.resources import playbooks_folder
from fleetcuda.tomlfile import FormatVersion, Table, TomlFile, as_list

# A probe travels as one argument of `sh -c`, and Linux allows 128 KiB.
_MAX_SCRIPT_BYTES = 100_000
# Python compiles a pattern by recursion, and may do so again later, on a deeper stack.
_MAX_GROUP_DEPTH = 50


def _probe_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise ValueError(f'"{name}" is not a probe name: use letters, digits, "-" and "_"')
    return name


def _regular_expression(pattern: str) -> str:
    brackets = re.findall(r"\\.|[()]", pattern)
    try:
        if max(accumulate((each == "(") - (each == ")") for each in brackets), default=0) > _MAX_GROUP_DEPTH:
            raise RecursionError
        re.compile(pattern, re.MULTILINE)
    except RecursionError:
        raise ValueError("not a regular expression: nested too deeply") from None
    except (re.error, OverflowError, ValueError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _column(value: Any) -> Any:
    return {True: None, False: ""}[value] if isinstance(value, bool) else value


class _ProbeEntry(Table):
    name: Annotated[str, AfterValidator(_probe_name)]
    run: str | None = None
    file: str | None = None
    timeout: Annotated[int, Field(ge=1, le=3600)] = 10
    needs: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    pattern: Annotated[str, AfterValidator(_regular_expression)] | None = None
    column: Annotated[str | None, BeforeValidator(_column)] = None

    @model_validator(mode="after")
    def _has_one_script(self) -> Self:
        if bool(self.run) == bool(self.file):
            raise ValueError('needs either "run" (a script) or "file" (the path of one)')
        return self


class _PlaybookFile(Table):
    version: FormatVersion = 1
    name: str | None = None
    description: str | None = None
    probes: Annotated[tuple[_ProbeEntry, ...], BeforeValidator(as_list)]


class _Outline(BaseModel, defer_build=True):
    """The keys that tell the two kinds of playbook apart."""

    probes: Any = None
    steps: Any = None

    @property
    def is_of_probes(self) -> bool:
        return self.model_fields_set == {"probes"}

    @property
    def is_of_steps(self) -> bool:
        return self.model_fields_set == {"steps"}


@dataclass(frozen=True)
class Probe:
    name: str
    script: str
    timeout: int = 10
    needs: tuple[str, ...] = ()
    pattern: str | None = None
    column: str | None = None
    built_in: bool = False


def load_probes(playbooks: Iterable[Path] = (), timeout: int | None = None) -> list[Probe]:
    """The built-in probes, then those of the playbooks. `timeout` replaces each one's own."""
    probes: dict[str, Probe] = {}
    _add_playbook(probes, playbooks_folder() / "probes/toolchain.toml", built_in=True)
    for path in playbooks:
        _add_playbook(probes, path, built_in=False)
    return [replace(probe, timeout=timeout or probe.timeout) for probe in probes.values()]


def is_probe_playbook(path: Path) -> bool:
    """Tell a probe playbook from a fix playbook. A pipe is not read, since it can be read only once."""
    try:
        return os.path.isfile(path) and TomlFile.read(path).parse(_Outline).is_of_probes  # noqa: PTH113 - never raises
    except InputError:
        return False


def _add_playbook(probes: dict[str, Probe], path: Path, *, built_in: bool) -> None:
    file = TomlFile.read(path)
    if not built_in and file.parse(_Outline).is_of_steps:
        file.refuse((), "this is a fix playbook; give it to `fleetcuda fix` or `plan` with --playbook")
    for index, entry in enumerate(file.parse(_PlaybookFile).probes):
        if entry.name in probes:
            whose = "a built-in probe" if probes[entry.name].built_in else "an earlier probe"
            file.refuse(("probes", index, "name"), f'"{entry.name}" is the name of {whose}')
        for name in entry.needs:
            if name not in probes:
                cause = f'"{name}" is not an earlier probe.{did_you_mean(name, probes)}'
                file.refuse(("probes", index, "needs"), cause)
        script = read_text(file.resolve(entry.file)) if entry.file else entry.run or ""
        if "\0" in script or len(script.encode()) > _MAX_SCRIPT_BYTES:
            file.refuse(("probes", index), f"the script must be text of at most {_MAX_SCRIPT_BYTES:,} bytes")
        column = None if built_in or entry.column == "" else entry.column or entry.name
        probes[entry.name] = Probe(entry.name, script, entry.timeout, entry.needs, entry.pattern, column, built_in)
