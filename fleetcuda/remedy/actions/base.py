"""What all actions share. An action says what it wants and reads what is; the executor decides."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from fleetcuda.facts import Facts, clean_path
from fleetcuda.probe.sections import Section
from fleetcuda.tomlfile import Table, as_list


def one_line(text: str) -> str:
    if not text or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"{text!r} is empty, or holds a control character")
    return text


def absolute_path(text: str) -> str:
    if not one_line(text).startswith("/") or ".." in text.split("/") or not text.strip("/."):
        raise ValueError(f'"{text}" is not an absolute path below / without ".."')
    return clean_path(text)


def _script(text: str) -> str:
    if not text.strip() or "\0" in text or len(text) > 50_000:
        raise ValueError("should be a script of at most 50,000 characters")
    return text


Line = Annotated[str, AfterValidator(one_line)]
AbsolutePath = Annotated[str, AfterValidator(absolute_path)]
AbsolutePaths = Annotated[tuple[AbsolutePath, ...], BeforeValidator(as_list)]
Script = Annotated[str, AfterValidator(_script)]


class CannotPlanError(Exception):
    """The step cannot be carried out on this target. The message says why."""


@dataclass(frozen=True)
class Assessment:
    """How a target stands to what a step wants. `inputs` are further variables for the action's script."""

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    holds: bool = False
    refusal: str | None = None
    disturbs: bool = False
    inputs: Mapping[str, str] = field(default_factory=dict)


class Action(Table):
    model_config = ConfigDict(str_strip_whitespace=False)

    #: The file in sh/ that defines its functions, as step.sh describes them.
    fragment: ClassVar[str | None] = None
    #: Whether it changes anything, and so has an undo.
    changes: ClassVar[bool] = True
    #: Whether a refusal stands even where earlier steps have yet to run.
    independent: ClassVar[bool] = False
    #: Whether the undo takes away something that work may have come to use.
    undo_disturbs: ClassVar[bool] = False
    verification: ClassVar[str] = ""
    undoing: ClassVar[str] = "restore the files from the backup"

    action: str
    verify: Script | None = None
    timeout: Annotated[int, Field(ge=1, le=86400)] = 1800

    @property
    def is_empty(self) -> bool:
        """Was it given an empty list to work on?"""
        return False

    @property
    def is_irreversible(self) -> bool:
        return False

    @property
    def runs_always(self) -> bool:
        """Does it act even where its verification already passes?"""
        return False

    def resolved(self, facts: Facts) -> Self:
        """Filled in from the target's facts, for the plan. Raises CannotPlanError."""
        return self

    def inputs(self) -> dict[str, str]:
        """Variables for the fragment."""
        return {}

    def definitions(self) -> str:
        """Shell functions for the fragment, to hand it lists."""
        return ""

    def wants(self) -> tuple[str, ...]:
        return ()

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        return Assessment(
            before=tuple(inspection.values("before")),
            after=self.wants(),
            holds=bool(inspection.records("holds", fields=0)),
            refusal=inspection.first("refuse"),
        )

    def describe_verification(self) -> str:
        return "; ".join(filter(None, [self.verification, self.verify and self.verify.strip()]))

    def describe_undo(self) -> str:
        return self.undoing if self.changes else ""


def flag(value: object) -> str:
    return "yes" if value else ""
