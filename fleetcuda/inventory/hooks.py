"""The inventory's scripts for taking a host out of service while it is fixed."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fleetcuda.tomlfile import Table, one_of


class Hooks(Table):
    drain: str | None = None
    undrain: str | None = None
    drained: str | None = None
    idle: str | None = None
    wait: Annotated[int, Field(ge=0)] = 3600
    #: Seconds for the host to come back from a reboot.
    reboot_wait: Annotated[int, Field(ge=1)] = 900
    #: Where the scripts and the scheduler's commands run. Default: the host, but the controller for kubectl.
    on: Annotated[str | None, one_of("host", "controller")] = None

    @model_validator(mode="after")
    def _can_tell_whose_drain_it_is(self) -> Self:
        if len({bool(self.drain), bool(self.undrain), bool(self.drained)}) > 1:
            raise ValueError(
                '"drain", "undrain" and "drained" go together: without the last, someone else\'s drain would be undone'
            )
        return self
