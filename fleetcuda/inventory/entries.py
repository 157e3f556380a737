"""A [[hosts]] table that was made from some other format."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from fleetcuda.errors import InputError
from fleetcuda.inventory.schema import HostEntry
from fleetcuda.text import printable
from fleetcuda.tomlfile import explain_error


@dataclass(frozen=True)
class Entry:
    """One host. `where` is its place in what the user wrote."""

    where: str
    table: dict[str, Any]

    def checked(self) -> HostEntry:
        """Raises InputError."""
        try:
            return HostEntry.model_validate(self.table)
        except ValidationError as error:
            place, cause = explain_error(error.errors()[0])
            keys = [str(key) for key in place[:1] if key != "name"]
            raise InputError(printable(": ".join([self.where, *keys, cause]))) from None
