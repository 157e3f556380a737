"""What all actions share. An action says what it wants and reads what is; the engine decides."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from fleetcuda.checks.examiner import Examiner
from fleetcuda.facts import Facts, clean_path
from fleetcuda.inventory import Target
from fleetcuda.probe.sections import Section
from fleetcuda.rules import Check
from fleetcuda.tomlfile import Table, as_list

EVERY_CHECK = (Check.COMPILE, Check.CMAKE, Check.IMPORT, Check.TRITON)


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


@dataclass(frozen=True)
class Assessment:
    """How a target stands to what a step wants. `inputs` are further variables for the action's scripts."""

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    holds: bool = False
    refusal: str | None = None
    #: What the step changes that the SSH user may not.
    needs_root: str | None = None
    disturbs: bool = False
    inputs: Mapping[str, str] = field(default_factory=dict)
    #: Keys of the action that only the target could fill in. The plan keeps them.
    settled: Mapping[str, object] = field(default_factory=dict)

    def advise_root(self) -> str:
        what = (self.needs_root or "").rstrip("/") or "the system's packages"
        return f"changing {what} needs root: add --sudo, or set sudo = true"


class Action(Table):
    model_config = ConfigDict(str_strip_whitespace=False)

    #: The shell files that define its functions, as remedy/sh/step.sh describes them.
    scripts: ClassVar[tuple[str, ...]] = ()
    #: Whether it changes anything, and so has an undo.
    changes: ClassVar[bool] = True
    #: Whether it is only a condition for the steps around it, and no reason to start a run.
    is_precondition: ClassVar[bool] = False
    #: Whether only its `verify` can tell if it has taken effect.
    is_script: ClassVar[bool] = False
    #: Whether its `before` and `after` stay the same until the run, so that a change makes the plan stale.
    is_predictable: ClassVar[bool] = True
    #: Whether it replaces whatever its paths hold.
    overwrites: ClassVar[bool] = False
    #: Whether it restarts something. Its undo restarts that again, after all other steps are undone.
    restarts: ClassVar[bool] = False
    #: Whether its undo must wait for that of all other steps, as a restart's does.
    is_undone_last: ClassVar[bool] = False
    #: Whether it may be planned only under --driver.
    is_of_the_driver: ClassVar[bool] = False
    #: Whether it goes before all other steps of its transaction.
    comes_first: ClassVar[bool] = False
    #: Whether no earlier step can lift its refusal.
    refusal_stands: ClassVar[bool] = False
    #: Whether the undo takes away something that work may have come to use.
    undo_disturbs: ClassVar[bool] = False
    verification: ClassVar[str] = ""
    undoing: ClassVar[str] = "restore the files from the backup"

    action: str
    verify: Script | None = None
    timeout: Annotated[int, Field(ge=1, le=86400)] = 1800

    @property
    def is_empty(self) -> bool:
        """Whether it was given an empty list to work on."""
        return False

    @property
    def is_irreversible(self) -> bool:
        return False

    @property
    def runs_always(self) -> bool:
        """Whether it acts even where its verification already passes."""
        return False

    @property
    def may_stop_work(self) -> bool:
        """Whether its author allows it to stop or remove a workload."""
        return False

    @property
    def interrupts(self) -> str | None:
        """The service that it stops or restarts, whose own work on the GPUs is then no reason to wait."""
        return None

    @property
    def moves_driver_to(self) -> str | None:
        """The version of the driver that it puts in place of one that works, which every workload must then run on."""
        return None

    def spares(self, cgroup: str, container: int | None) -> bool:
        """Tell whether GPU work in this cgroup is no reason to wait: it is out of reach, or is stopped and started."""
        return False

    def touches(self) -> Sequence[str]:
        """List the paths that it may change. One that ends in a slash stands for all that is below it."""
        return ()

    def endangers(self, after: Sequence[str]) -> Sequence[Check]:
        """List the checks that it could make fail, given the plan's `after`. Those that pass before must pass after."""
        return EVERY_CHECK if self.changes else ()

    def overlaps(self, other: "Action") -> bool:
        """Tell whether one of the two could change what the other does."""
        ours, theirs = ([f"{path.rstrip('/')}/" for path in each.touches()] for each in (self, other))
        is_unbounded = self.is_script or other.is_script
        return is_unbounded or any(a.startswith(b) or b.startswith(a) for a in ours for b in theirs)

    def conflicts_with(self, other: "Action") -> bool:
        """Tell whether the two make different things of the same file."""
        files = {path for path in self.touches() if not path.endswith("/")}
        return not files.isdisjoint(other.touches()) and self.wants() != other.wants()

    def resolved(self, facts: Facts, target: Target) -> Self:
        """Fill in what follows from the facts and the inventory, for the plan. Raises CannotPlanError."""
        return self

    def facts_after(self, facts: Facts) -> Facts:
        """Return the facts that a later step must be resolved against."""
        return facts

    def inputs(self) -> dict[str, str]:
        """Return variables for its scripts."""
        return {}

    def definitions(self) -> str:
        """Return shell functions that hand lists to its scripts."""
        return ""

    def uploads(self, assessment: Assessment) -> Sequence[Path]:
        """Return the files on the controller that its `receive` function is to get. Raises StepError."""
        return ()

    def wants(self) -> tuple[str, ...]:
        return ()

    def diff(self) -> tuple[str, ...]:
        """Return the lines that it adds to people's own files."""
        return ()

    @property
    def caveat(self) -> str:
        """What the operator must know once it is done."""
        return ""

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        return Assessment(
            before=tuple(inspection.values("before")),
            after=self.wants(),
            holds=bool(inspection.records("holds", fields=0)) or not self.changes,
            refusal=inspection.first("refuse"),
        )

    async def confirm(self, examiner: Examiner) -> None:
        """Verify what only a fresh probe or a real check can show. Raises StepError."""

    async def confirm_undone(self, examiner: Examiner) -> None:
        """The same for its undo."""

    def describe_verification(self) -> str:
        return "; ".join(filter(None, [self.verification, self.verify and self.verify.strip()]))

    def describe_undo(self) -> str:
        return self.undoing if self.changes else ""


def flag(value: object) -> str:
    return "yes" if value else ""
