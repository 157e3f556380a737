"""The groups of a build: what each will get, and why one got nothing."""

import io
import re
from typing import Any

from rich.console import Console

from fleetcuda import hostsets
from fleetcuda.logs.first_error import FirstError
from fleetcuda.logs.scanning import Clue, lines_of, scan
from fleetcuda.operations.building import FleetBuild, Group
from fleetcuda.report.commands import Commands
from fleetcuda.report.console import plain, print_indented, print_steps
from fleetcuda.report.plan import folded, print_heading
from fleetcuda.report.terminal import print_list
from fleetcuda.rules import RULES
from fleetcuda.text import last_line, listing


def print_groups(console: Console, build: FleetBuild) -> None:
    for group in build.groups:
        print_heading(console, group.names, str(group.kind))
        print_steps(console, "into:  ", [listing((each.env.prefix for each in group.members), 3)], 2)
        print_steps(console, "wheel: ", [_origin(group)], 2)
        locks = [each.env.lock_file for each in group.members if each.env.lock_file]
        print_steps(console, "note:  ", [f"the next sync with {lock} will undo this" for lock in locks[:1]], 2)
    absent = [f"{hostsets.fold(build.without_environment)}: no such environment"] * bool(build.without_environment)
    print_list(console, "left out", [*folded(build.left_out.items()), *absent])
    console.print()


def _origin(group: Group) -> str:
    if group.wheel:
        return f"{group.wheel.path.name}, kept from an earlier build"
    if group.failure:
        return group.failure
    builder = group.jobs[0].builder
    toolkit, exports = builder.build.toolkit, builder.build.exports
    jobs = exports.variables.get("MAX_JOBS", "some") if exports else ""
    return (
        f"to be built on {builder.target.name}, as {group.builder}, with {toolkit and toolkit.root} and MAX_JOBS={jobs}"
    )


def print_results(console: Console, build: FleetBuild, commands: Commands) -> None:
    for group in build.groups:
        if group.wheel and group.built_on:
            print_indented(console, plain(f"built  {group.wheel.path.name} on {group.built_on}", "green"), 0)
            print_steps(console, "kept: ", [str(group.wheel.path)], 2)
        elif group.failure:
            print_indented(console, plain(f"failed  {hostsets.fold(group.names)}: {group.failure}", "bold red"), 0)
            _print_why(console, group, commands)
    console.print()


def _print_why(console: Console, group: Group, commands: Commands) -> None:
    clues, error = _read(group.log)
    for clue in clues[:1]:
        rule = RULES[clue.code]
        print_steps(console, "cause: ", [f"{clue.code}: {rule.title}", clue.line, rule.remedy], 2)
    if group.log and not clues:
        print_steps(console, "cause: ", ["no rule knows it. The first real error is:", error], 2)
    lacking = re.findall(r"^build tool (.*): not to be had", group.log, re.MULTILINE)
    print_steps(console, "note:  ", [f"its indexes lack the build tool {each}" for each in lacking], 2)
    print_steps(console, "log:   ", [str(group.log_file)] if group.log_file else [], 2)
    if clues or not group.jobs:
        print_steps(
            console, "next:  ", [f"$ {commands.spell('fix', [group.built_on] if group.built_on else group.names)}"], 2
        )


def _read(log: str) -> tuple[list[Clue], str]:
    first = FirstError()
    clues = scan(first.watching(lines_of(io.StringIO(log, newline=""))))
    return clues, first.found.line if first.found else last_line(log)


def groups_as_json(build: FleetBuild) -> list[dict[str, Any]]:
    return [
        {
            "targets": group.names,
            "kind": vars(group.kind),
            "builder": group.builder,
            "built_on": group.built_on,
            "wheel": group.wheel and str(group.wheel.path),
            "sha256": group.wheel and group.wheel.sha256,
            "failure": group.failure,
            "causes": [clue.code for clue in _read(group.log)[0]],
            "log": group.log_file and str(group.log_file),
        }
        for group in build.groups
    ]
