"""Rules, and the findings that they give."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from fleetcuda.cuda.workloads import Workload


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Finding(BaseModel):
    """One cause. Findings with the same code and subject are one, however many workloads share it."""

    model_config = ConfigDict(frozen=True)

    code: str
    severity: Severity
    message: str
    subject: str
    workloads: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    symptom: str | None = None
    remedy: tuple[str, ...] = ()
    fixable: bool = False
    wanted: dict[str, str] = {}
    proof: Literal["proven", "withdrawn"] | None = None


class AcceptedFinding(Finding):
    """A finding that the inventory says to live with."""

    reason: str
    expires: date | None = None


@dataclass(frozen=True)
class Rule:
    """The one record behind a finding's code, `explain` and docs/rules.md."""

    code: str
    title: str
    explanation: str
    remedy: str

    def finding(
        self,
        severity: Severity,
        workload: Workload | None,
        subject: str,
        message: str,
        *,
        evidence: Iterable[str] = (),
        symptom: str | None = None,
        remedy: Iterable[str] = (),
        fixable: object = ...,
        wanted: dict[str, str] | None = None,
    ) -> Finding:
        """`fixable` says that a built-in playbook covers it. By default `wanted` does, which holds its parameters.

        What merely could matter is never fixed unasked.
        """
        definite = workload is None or workload.definite
        if severity is Severity.ERROR and not definite:
            severity = Severity.WARNING
        return Finding(
            code=self.code,
            severity=severity,
            message=message,
            subject=subject,
            workloads=(workload.name,) if workload else (),
            evidence=tuple(dict.fromkeys(filter(None, evidence))),
            symptom=symptom,
            remedy=tuple(remedy),
            fixable=bool((wanted if fixable is ... else fixable) and definite and severity is not Severity.INFO),
            wanted=wanted or {},
        )


def error_if(condition: object) -> Severity:
    return Severity.ERROR if condition else Severity.WARNING
