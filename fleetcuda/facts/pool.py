"""Keeps one copy of the facts that targets have in common, which on a real fleet is most of them."""

import hashlib
import sys
from functools import cache
from typing import Any, TypeVar, cast

from pydantic_core import to_json

from fleetcuda.facts.base import Fact

F = TypeVar("F", bound=Fact)


@cache
def _field_names(kind: type[Fact]) -> set[str]:
    """pydantic would give each fact a set of its own, which is larger than most facts."""
    return set(kind.model_fields)


class FactPool:
    def __init__(self) -> None:
        self._known: dict[bytes, Any] = {}

    def shared(self, fact: F) -> F:
        """Equal to `fact`, but made of the parts that earlier ones brought. Equal facts become one object."""
        return cast(F, self._shared(fact, type(fact).__name__))

    def _shared(self, value: object, place: str) -> object:
        """The place stands for the type, which JSON does not show."""
        if isinstance(value, str):
            return sys.intern(value)
        if not isinstance(value, Fact | tuple | dict):
            return value
        digest = hashlib.sha256(place.encode() + b" " + to_json(value)).digest()
        if digest not in self._known:
            self._known[digest] = self._of_shared_parts(value, place)
        return self._known[digest]

    def _of_shared_parts(self, value: Fact | tuple[Any, ...] | dict[str, Any], place: str) -> object:
        if isinstance(value, Fact):
            parts = {name: self._shared(part, f"{place}.{name}") for name, part in value}
            return value.model_construct(_field_names(type(value)), **parts)  # type: ignore[arg-type]
        if isinstance(value, dict):
            return {sys.intern(key): self._shared(part, f"{place}[]") for key, part in value.items()}
        return tuple(self._shared(part, f"{place}[]") for part in value)
