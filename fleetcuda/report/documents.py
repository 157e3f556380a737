"""The JSON that commands write, as models. The schemas in docs/schema are made from them."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema

from fleetcuda.facts import Fact, Facts
from fleetcuda.history.drift import Drift
from fleetcuda.history.events import Change, Event, Unseen
from fleetcuda.history.peers import Outlier
from fleetcuda.operations.executing import Execution
from fleetcuda.report.content import Report
from fleetcuda.report.formats import json_document
from fleetcuda.report.toml_schemas import toml_schemas
from fleetcuda.results import Status
from fleetcuda.rules import AcceptedFinding, Finding


class Document(Fact):
    """A command's JSON. Keys may be added under the same `schema` number, but none is renamed or removed."""

    model_config = ConfigDict(populate_by_name=True)

    version: Literal[1] = Field(alias="schema")

    def text(self) -> str:
        return json_document(**self.model_dump(mode="json", exclude={"version"}))


class JudgedTarget(Fact):
    name: str
    status: Status
    findings: Sequence[Finding]
    accepted: Sequence[AcceptedFinding]


class SurveyedTarget(JudgedTarget):
    rack: str | None
    groups: Sequence[str]
    reason: str | None
    detail: str | None
    facts: Facts
    unchecked: Sequence[str]


class SurveyDocument(Document):
    """What `fleetcuda survey --format json` writes."""

    targets: Sequence[SurveyedTarget]


class DriftDocument(Document):
    """What `fleetcuda drift --format json` writes. `previous` is null on the first run."""

    changes: Sequence[Change]
    unseen: Sequence[str]
    inventory: str
    time: datetime
    previous: datetime | None
    unseen_details: Sequence[Unseen]
    returned: Sequence[str]
    first_seen: Sequence[str]
    accepted_changes: Sequence[Change]
    outliers: Sequence[Outlier]
    undelivered_alerts: int
    targets: Sequence[JudgedTarget]


class HistoryDocument(Document):
    """What `fleetcuda history --format json` writes: the oldest event first."""

    events: Sequence[Event]


class DiffDocument(Document):
    """What `fleetcuda diff --format json` writes. `before` is the value in `old`, and `after` that in `new`."""

    old: str
    new: str
    changes: Sequence[Change]
    unseen: Sequence[str]


class ExecDocument(Document):
    """What `fleetcuda exec --format json` writes."""

    targets: Sequence[Execution]


def schemas() -> dict[str, str]:
    """Return the JSON Schema of each command's output, and of each file that people write, as text."""
    models: dict[str, type[Document]] = {
        "survey": SurveyDocument,
        "drift": DriftDocument,
        "history": HistoryDocument,
        "diff": DiffDocument,
        "exec": ExecDocument,
    }
    dialect = {"$schema": GenerateJsonSchema.schema_dialect}
    described = toml_schemas() | {name: model.model_json_schema() for name, model in models.items()}
    return {name: json.dumps(dialect | schema, indent=1) + "\n" for name, schema in described.items()}


def drift_json(report: Report, drift: Drift) -> str:
    return DriftDocument(
        version=1,
        changes=drift.changes,
        unseen=[each.target for each in drift.unseen],
        inventory=report.inventory.name,
        time=drift.time,
        previous=drift.previous,
        unseen_details=drift.unseen,
        returned=drift.returned,
        first_seen=drift.first_seen,
        accepted_changes=drift.accepted_changes,
        outliers=report.outliers,
        undelivered_alerts=report.undelivered,
        targets=[
            JudgedTarget(name=each.target.name, status=each.status, findings=each.findings, accepted=each.accepted)
            for each in report.results
        ],
    ).text()
