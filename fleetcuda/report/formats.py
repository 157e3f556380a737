"""The frame of every JSON document, and a survey as JSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from fleetcuda.results import TargetResult

SCHEMA = 1


def json_document(**content: Any) -> str:
    return json.dumps({"schema": SCHEMA, **content}, indent=2) + "\n"


def survey_json(results: Sequence[TargetResult]) -> Iterator[str]:
    """Yield the JSON one target at a time, since the whole text of a large fleet would not fit in memory."""
    head, _, tail = json_document(targets=[]).partition("[]")
    yield f"{head}["
    for number, result in enumerate(results):
        text = f"\n{json.dumps(target_json(result), indent=2)}"
        yield "," * bool(number) + text.replace("\n", "\n    ")
    yield "\n  " * bool(results) + f"]{tail}"


def target_json(result: TargetResult) -> dict[str, Any]:
    return {
        "name": result.target.name,
        "status": result.status,
        "rack": result.target.rack,
        "groups": result.target.groups,
        "reason": result.reason,
        "detail": result.detail,
        "facts": result.facts.model_dump(mode="json") if result.facts else {},
        "findings": [finding.model_dump(mode="json") for finding in result.findings],
        "accepted": [finding.model_dump(mode="json") for finding in result.accepted],
        "unchecked": result.unchecked,
    }
