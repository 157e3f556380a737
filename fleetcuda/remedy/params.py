"""A fix playbook's typed parameters, and the one way in which they reach its steps."""

import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError, model_validator

from fleetcuda.actions.base import AbsolutePath
from fleetcuda.remedy.sources import known_source
from fleetcuda.tomlfile import Table, as_list, one_of

REFERENCE = re.compile(r"\$\{(\w+)(?:\.(major|minor))?\}")
#: Scripts get parameters as environment variables, so that a value can never become code.
SCRIPT_KEYS = ("run", "undo", "verify", "health")


def _release(value: Any) -> str:
    if not re.fullmatch(r"\d+\.\d+", str(value), re.ASCII):
        raise ValueError('should be a release like "12.8"')
    return str(value)


def _text(value: Any) -> str:
    if isinstance(value, dict | list) or "\0" in str(value):
        raise ValueError("should be text")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else as_list(value)


def _pairs(value: Any) -> Any:
    return dict(word.partition("=")[::2] for word in shlex.split(value)) if isinstance(value, str) else value


_Text = Annotated[str, BeforeValidator(_text)]
_TYPES: dict[str, TypeAdapter[Any]] = {
    "string": TypeAdapter(_Text),
    "path": TypeAdapter(AbsolutePath),
    "release": TypeAdapter(Annotated[str, BeforeValidator(_release)]),
    "integer": TypeAdapter(int),
    "boolean": TypeAdapter(bool),
    "list": TypeAdapter(Annotated[list[_Text], BeforeValidator(_words)]),
    "table": TypeAdapter(Annotated[dict[str, _Text], BeforeValidator(_pairs)]),
}


def param_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f'"{name}" cannot be the name of an environment variable')
    if re.fullmatch(r"PATH|IFS|ENV|BASH_ENV|HOME|LD_\w+|FC_\w+", name):
        raise ValueError(f'"{name}" would change how the scripts run; choose another name')
    return name


ParamName = Annotated[str, AfterValidator(param_name)]


class Param(Table):
    type: Annotated[str, one_of(*_TYPES)] = "string"
    default: Any = None
    help: str = ""
    #: What it takes from each finding, unless it is given.
    source: Annotated[str, AfterValidator(known_source)] | None = None

    @model_validator(mode="after")
    def _default_fits(self) -> Self:
        if self.default is not None:
            self.convert(self.default)
        return self

    def convert(self, value: Any) -> Any:
        """Raises ValueError."""
        try:
            return _TYPES[self.type].validate_python(value)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
            raise ValueError(f"{value!r} is not a {self.type}: {cause}") from None


def as_text(value: Any) -> str:
    """Spell a value for a script: a list has one item a line, and a table one KEY=VALUE a line."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    return "\n".join(value) if isinstance(value, list) else _text(value)


def filled(data: Any, values: Mapping[str, Any]) -> Any:
    """Replace each `${name}` once, in keys and values. On its own it keeps the parameter's type."""
    if isinstance(data, dict):
        return {as_text(filled(key, values)): filled(item, values) for key, item in data.items()}
    if isinstance(data, list):
        return [filled(item, values) for item in data]
    if not isinstance(data, str):
        return data
    if (whole := REFERENCE.fullmatch(data)) and whole[1] in values and not whole[2]:
        return values[whole[1]]

    def replacement(reference: re.Match[str]) -> str:
        if reference[1] not in values:
            return reference[0]
        text = as_text(values[reference[1]])
        return text.partition(".")[0 if reference[2] == "major" else 2] if reference[2] else text

    return REFERENCE.sub(replacement, data)
