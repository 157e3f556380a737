"""A sign says what kind of fault it was. The words around it may show that it was not a finding's own."""

import re

from fleetcuda.logs.signs import skeleton
from fleetcuda.rules import Finding
from fleetcuda.rules.cpu_builds import CPU_FALLBACK
from fleetcuda.rules.diagnosis import Diagnosis
from fleetcuda.stacks import STACKS


def is_about_another_subject(text: str, finding: Finding) -> bool:
    return _is_about_another_library(text, finding) or _is_another_stacks_fall_back(text, finding)


def _is_another_stacks_fall_back(text: str, finding: Finding) -> bool:
    """Each stack falls back to the CPU by itself, and some have words of their own for it."""
    if finding.code != CPU_FALLBACK.code or not finding.symptom or skeleton(finding.symptom) in skeleton(text):
        return False
    wordings = [stack.on_the_cpu for stack in STACKS if stack.on_the_cpu]
    return finding.symptom in wordings or any(skeleton(each) in skeleton(text) for each in wordings)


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
