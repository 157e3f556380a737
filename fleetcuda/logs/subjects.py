"""A sign says what kind of fault it was. The words around it may show that it was not a finding's own."""

import re

from fleetcuda.rules import Finding
from fleetcuda.rules.diagnosis import Diagnosis
from fleetcuda.stacks import STACKS, Stack, stack_of


def is_about_another_subject(text: str, finding: Finding) -> bool:
    return _is_about_another_library(text, finding) or _is_about_another_stack(text, finding)


def _is_about_another_stack(text: str, finding: Finding) -> bool:
    """Tell whether the finding is of one stack, and the text names only others."""
    name = finding.subject.partition(" in /")[0]
    own = next((stack for stack in STACKS if stack.name == name), None) or stack_of(name)
    named = [stack for stack in STACKS if _is_named(stack, text.lower().replace("_", "-"))]
    return bool(own and named) and own not in named


def _is_named(stack: Stack, text: str) -> bool:
    return any(name.lower().rstrip("*") in text for name in (stack.name, *stack.packages))


def _is_about_another_library(text: str, finding: Finding) -> bool:
    missing = re.findall(r"(\S+\.so[.\d]*): cannot open shared object", text)
    own = re.match(r"(\S+): cannot open shared object", finding.symptom or "")
    named = re.findall(r"\S+\.so[.\d]*", " ".join([finding.symptom or "", *finding.evidence]))
    return bool(own and missing) and not any(name.endswith(tuple(named)) for name in missing)


def is_about_another_environment(text: str, finding: Finding, diagnosis: Diagnosis) -> bool:
    """Tell whether the text names a package folder of the target, and only other environments have the finding."""
    workloads = [each.workload for each in diagnosis.toolchains]
    sites = {each.id: each.python.sites for each in workloads if each.python}
    named = {workload for workload, own in sites.items() if any(f"{site}/" in text for site in own)}
    cause = finding.code, finding.subject
    affected = {each.workload_id for each in diagnosis.by_workload if (each.code, each.subject) == cause}
    return bool(named and affected) and affected <= sites.keys() - named
