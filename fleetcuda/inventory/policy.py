"""The inventory's tables on what to live with and what to remember: [[accept]] and [drift]."""

import re
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from fleetcuda import hostsets
from fleetcuda.errors import did_you_mean
from fleetcuda.rules import RULES
from fleetcuda.tomlfile import Table, as_list


def _known_code(code: str) -> str:
    if (spelled := code.lower().replace("_", "-")) not in RULES:
        raise ValueError(f'there is no rule "{code}".{did_you_mean(code, RULES)}')
    return spelled


def _day(value: Any) -> date:
    """Year first only: 01/02/2027 is another day in another country."""
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    if match := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]\d.*)?", str(value).strip()):
        return date(*map(int, match.groups()))
    raise ValueError(f'"{value}" is not a date; write it like 2027-03-31')


def _filled(text: str) -> str:
    if not text:
        raise ValueError("is empty; say why this finding can stay")
    return text


class Selecting(Table):
    """A table that is about some targets: those of `limit`, as in `--limit`, or else all."""

    limit: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)] = ()


class Acceptance(Selecting):
    code: Annotated[str, AfterValidator(_known_code)]
    #: Patterns as in `--workload`. Without any, it holds for the whole target.
    workload: Annotated[
        tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(as_list), Field(min_length=1)
    ] = ()
    reason: Annotated[str, AfterValidator(_filled)]
    expires: Annotated[date, BeforeValidator(_day)] | None = None

    @property
    def scope(self) -> tuple[str, frozenset[str], frozenset[str]]:
        """What it is about: the code, the terms of its limit and its workloads."""
        terms = (term for limit in self.limit for term in hostsets.split(limit))
        return self.code, frozenset(terms), frozenset(self.workload)

    def holds_on(self, day: date) -> bool:
        return self.expires is None or day <= self.expires


class DriftSettings(Table):
    keep_days: Annotated[int, Field(ge=1, le=36500)] = 400
    ignore: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
