"""fleetcuda's own runs on a target, so that drift can label their changes and a plan can wait for them."""

import json
from contextlib import suppress

from fleetcuda.facts import RunMark
from fleetcuda.probe.sections import Section


def parse_runs(section: Section) -> tuple[RunMark, ...]:
    marks = []
    for run, who, state, detail in sorted(section.records("run", fields=4)):
        mark = RunMark(id=run, who=who, state=state, changed={})
        with suppress(ValueError, TypeError):
            mark = RunMark.model_validate(dict(mark) | json.loads(detail))
        marks.append(mark)
    return tuple(marks)
