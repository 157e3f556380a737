"""Past runs, as `runs`, `rollback` and `prune` print them."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.history.times import format_time
from fleetcuda.remedy.record import UNFINISHED, Record
from fleetcuda.remedy.runs import Run
from fleetcuda.report.console import plain, print_indented, print_steps
from fleetcuda.report.plan import folded, print_heading
from fleetcuda.report.terminal import print_list
from fleetcuda.text import listing


def print_run(console: Console, run: Run) -> None:
    print_indented(
        console, Text("  ").join([plain(run.id, "bold"), plain(format_time(run.time)), plain(run.first.who)]), 0
    )
    alike: dict[tuple[str, str, bool], list[str]] = {}
    for target, record in run.records.items():
        alike.setdefault((_state(record), listing(_playbooks(record)), record.state in UNFINISHED), []).append(
            target.name
        )
    for (state, playbooks, unfinished), names in alike.items():
        line = [plain(state, "bold yellow" if unfinished else ""), plain(hostsets.fold(names)), plain(playbooks, "dim")]
        print_indented(console, Text("  ").join(line), 2)


def print_undo(console: Console, records: Mapping[str, Record]) -> None:
    """Print what a rollback would do, once for all targets with the same steps."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, record in records.items():
        steps = [record.plan.steps[index] for index in record.to_undo()]
        if steps:
            alike.setdefault(tuple(f"{step.name}: {step.do.describe_undo()}" for step in steps), []).append(name)
    for lines, names in alike.items():
        console.print()
        print_heading(console, names, "")
        print_steps(console, "undo: ", lines, 2)
    console.print()


def run_json(run: Run) -> dict[str, Any]:
    targets = [
        {"name": target.name, "state": record.state, "pruned": record.pruned, "playbooks": _playbooks(record)}
        for target, record in run.records.items()
    ]
    return {"id": run.id, "time": run.time.isoformat(), "who": run.first.who, "targets": targets}


def print_missed(console: Console, missed: Mapping[str, str]) -> None:
    print_list(console, "not read", folded(missed.items()))


def _state(record: Record) -> str:
    words = f"{record.state}, not finished" if record.state in UNFINISHED else str(record.state)
    return words.replace("-", " ") + (", pruned" if record.pruned else "")


def _playbooks(record: Record) -> list[str]:
    return list(dict.fromkeys(step.playbook for step in record.plan.steps))
