"""A survey that was saved with `--format json`, read back."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from fleetcuda.errors import InputError
from fleetcuda.facts import Fact, Facts
from fleetcuda.inventory import Host, Target
from fleetcuda.inventory.targets import GUEST_NAME, RUNTIMES
from fleetcuda.results import TargetResult
from fleetcuda.rules import AcceptedFinding, Finding
from fleetcuda.text import printable

_VERSION = 1


class _SavedTarget(Fact):
    name: Annotated[str, Field(pattern=rf"^\w[\w.:-]*(/\d+)?(/({'|'.join(RUNTIMES)}):{GUEST_NAME})?$")]
    facts: Facts
    findings: tuple[Finding, ...]
    accepted: tuple[AcceptedFinding, ...] = ()
    unchecked: tuple[str, ...] = ()
    reason: str | None = None


class _SavedSurvey(Fact):
    targets: tuple[_SavedTarget, ...]


def load_survey(path: Path) -> list[TargetResult]:
    """Read a saved survey. It keeps the findings of its day, and is not judged again. Raises InputError."""
    hint = "`fleetcuda survey INVENTORY --format json` writes one"
    try:
        content = json.loads(path.read_bytes())
        version = content.get("schema") if isinstance(content, dict) else None
        if version not in (None, _VERSION):
            raise InputError(f"{path}: this is format version {version!r}, and this fleetcuda reads version {_VERSION}")
        targets = _SavedSurvey.model_validate(content).targets
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise InputError(printable(f"{path}: not a saved survey ({place}: {first['msg']}); {hint}")) from None
    except (ValueError, RecursionError) as error:
        raise InputError(printable(f"{path}: not a saved survey ({error}); {hint}")) from None
    return [
        TargetResult(
            Target(Host(each.name, each.name)),
            each.facts if each.facts.model_fields_set else None,
            each.findings,
            each.unchecked,
            each.reason,
            accepted=each.accepted,
        )
        for each in targets
    ]
