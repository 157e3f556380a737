"""The program that a container runs, where it has no init system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fleetcuda.facts import Facts, Login
from fleetcuda.facts.workloads import ENTRYPOINT
from fleetcuda.text import listing
from fleetcuda.workloads.base import export_command
from fleetcuda.workloads.login import LoginWorkload
from fleetcuda.workloads.places import Nowhere, Place


@dataclass(frozen=True)
class MainProcessWorkload(LoginWorkload):
    """It stands where a login would. Its variables come from its image and its options, which no fix can change."""

    is_interactive = False

    @classmethod
    def is_kind_of(cls, login: Login) -> bool:
        return login.is_main_process

    @classmethod
    def id_from_name(cls, name: str) -> None:
        return None

    @property
    def id(self) -> str:
        return f"main:{self.python.prefix}" if self.python else "main"

    @property
    def label(self) -> str:
        return "the main process"

    @property
    def reads_shared_toolkit(self) -> bool:
        return False

    def toolkit_place(self, *, shared: bool, wrong: Sequence[str] = ()) -> Place:
        return Nowhere()

    def variable_place(self, facts: Facts, names: Sequence[str], *, at_the_source: bool = False) -> Place:
        return Nowhere()

    def places_that_follow(self, place: Place) -> list[Place]:
        return []

    def advise_setting(self, values: Mapping[str, str], first_on_path: str | None = None) -> list[str]:
        overridden = [name for name in values if name in self.variables and self.variables[name].origin == ENTRYPOINT]
        warning = [f"its entrypoint sets {listing(overridden)} anew, so take that out"] if overridden else []
        return ["give the container these variables:", export_command(values, first_on_path), *warning]
