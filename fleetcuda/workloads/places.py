"""What all places share. A place is a file in which variables are set, so that some workloads get them."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from fleetcuda.facts import Facts
from fleetcuda.workloads.edits import Edit

if TYPE_CHECKING:
    from fleetcuda.workloads.base import Workload

HEADER = "# Written by fleetcuda. `fleetcuda rollback` removes it.\n"


class File(NamedTuple):
    """A mode that ends in `block` stands for a marked block in someone else's file. actions/sh/write.sh says where."""

    path: str
    mode: str
    content: str


@dataclass(frozen=True)
class Place(ABC):
    """`owner` is a path or a service's name, and `users` are the logins that must end up with the values.

    `also` has further files of the same kind that get the same lines.
    """

    scope: ClassVar[str]
    #: Whether every user's login reads it.
    is_shared: ClassVar[bool] = False
    #: What `owner` must look like, and the same in words.
    owner_form: ClassVar[tuple[str, str]] = (r"(?!.*/\.\.(/|$))/[^\x00-\x1f]+", 'be an absolute path without ".."')
    #: The command that makes a changed file count.
    reload_command: ClassVar[str] = ""

    owner: str = ""
    users: tuple[str, ...] = ()
    also: tuple[str, ...] = ()

    @property
    def params(self) -> dict[str, Any]:
        """The playbook parameters that name this place."""
        return {"scope": self.scope, "owner": self.owner, "users": list(self.users)} | (
            {"also": list(self.also)} if self.also else {}
        )

    def check_owner(self) -> None:
        """Raises ValueError."""
        pattern, words = self.owner_form
        if not re.fullmatch(pattern, self.owner):
            raise ValueError(f'"owner" must {words}')

    @abstractmethod
    def files(self, edit: Edit) -> list[File]:
        """The files that make the edit. Their names sort last, so that earlier settings lose."""

    @abstractmethod
    def readers(self, facts: Facts) -> "list[Workload] | None":
        """The workloads that should get the values, or None where the facts do not show them."""

    @property
    def caveat(self) -> str:
        """What the operator must know about who does not get the values."""
        return ""

    def label_for(self, edit: Edit) -> str:
        return edit.label

    def completed(self, edit: Edit, facts: Facts) -> dict[str, Any]:
        """The keys of a `set_environment` step that follow from the facts. Raises CannotPlanError."""
        return {}

    def facts_after(self, edit: Edit, facts: Facts) -> Facts:
        """The facts as a later edit of the same place must see them."""
        return facts


@dataclass(frozen=True)
class Nowhere(Place):
    """For a workload whose variables only a person can change. A remedy that would write here is only advice."""

    scope = "nowhere"

    def files(self, edit: Edit) -> list[File]:
        return []

    def readers(self, facts: Facts) -> "list[Workload] | None":
        return None
