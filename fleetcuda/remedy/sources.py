"""The values that a playbook's parameters can take from a finding."""

import re

from fleetcuda.results import TargetResult
from fleetcuda.rules import Finding

_FORMS = r"subject|user|service|python|driver|(wanted|value|file|line)\.\w+"


def known_source(text: str) -> str:
    if not re.fullmatch(_FORMS, text):
        names = "subject, user, service, python, driver, wanted.KEY, value.VARIABLE, file.VARIABLE or line.VARIABLE"
        raise ValueError(f'"{text}" should be {names}')
    return text


def values_of(finding: Finding, result: TargetResult) -> dict[str, str]:
    """Return all that is known. For a container, `driver` is the version that its node has loaded."""
    state = result.facts.driver_state if result.facts else None
    module = (state.node or state).loaded if state else None
    values: dict[str, object] = {"subject": finding.subject, "driver": module and module.version}
    values |= {f"wanted.{key}": value for key, value in finding.wanted.items()}
    if toolchain := result.diagnosis.toolchain(finding.workload_id):
        workload = toolchain.workload
        values |= {"user": workload.user, "python": workload.python and workload.python.prefix}
        values["service"] = workload.owner if workload.id.startswith("service:") else None
        for name, variable in workload.variables.items():
            file, _, line = (variable.origin or "").rpartition(":")
            values |= {f"value.{name}": variable.value, f"file.{name}": file, f"line.{name}": line}
    return {key: value for key, value in values.items() if isinstance(value, str) and value}
