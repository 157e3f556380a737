"""Stages settings on a machine with real GPUs, and holds each verdict against what a real program does.

A setting exists only in a private mount namespace and in the variables of one login, so nothing on the machine changes.
"""

import os
import shlex
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fleetcuda.inventory import Host, Target
from fleetcuda.logs.scanning import clues_in
from fleetcuda.probe import ProbeScript, load_probes, parse_facts
from fleetcuda.remote.shell import for_standard_input
from fleetcuda.results import TargetResult


@dataclass(frozen=True)
class Staging:
    """stagings.toml describes the fields."""

    program: str
    login: str = ""
    mount: str = ""
    code: str = ""
    says: str = ""


_TABLE = tomllib.loads(Path(__file__).with_name("stagings.toml").read_text())
PROGRAMS = _TABLE["programs"]
STAGINGS = {name: Staging(**keys) for name, keys in _TABLE["stagings"].items()}
_AT_A_TIME = min(8, os.cpu_count())  # each program takes about 1 GB of a GPU


def staged(staging, command):
    """A shell command that runs `command` under the staging, with a /tmp and a /var/tmp of its own."""
    script = f"""
        mount -t tmpfs tmpfs /tmp && mount -t tmpfs tmpfs /var/tmp && cp -a /etc/profile.d /var/tmp &&
            mount --bind /var/tmp/profile.d /etc/profile.d || exit 99
        uuid=$(sed -n 's/^GPU UUID:.*GPU-//p' /proc/driver/nvidia/gpus/*/information | head -n 1)
        printf '%s\\n' "UUID=$uuid" {shlex.quote(staging.login)} >/etc/profile.d/zzz.sh
        {staging.mount}
        exec {command}"""
    return shlex.join(["unshare", "--mount", "sh", "-c", script])


def survey(run, staging):
    probes = load_probes()
    output = run(staged(staging, "sh -s"), stdin=for_standard_input(ProbeScript(probes).body())).stdout
    return TargetResult.judged(Target(Host("local", "local")), parse_facts(output, probes))


def complaint(run, python, staging):
    """Return what the program prints as it fails, or None if it passes. Its caches start empty."""
    login = ["bash", "-lc", 'cd /tmp && HOME=/var/tmp exec "$0" -B -c "$1"', python, PROGRAMS[staging.program]]
    result = run(staged(staging, shlex.join(login)), stdin="")
    return result.stdout + result.stderr if result.returncode else None


def codes(result):
    return {finding.code for finding in result.findings}


def check(run, stagings=STAGINGS):
    """Yield each staging's name, whether the verdict agrees (None where it could not be tried), and why."""
    unstaged = {program: Staging(program) for program in PROGRAMS}
    healthy = survey(run, unstaged["driver"])
    with_torch = [each.workload.python.prefix for each in healthy.toolchains if each.workload.torch_cuda]
    python = f"{with_torch[0]}/bin/python3" if with_torch else "python3"
    with ThreadPoolExecutor(_AT_A_TIME) as pool:

        def for_each(function, table):
            return dict(zip(table, pool.map(function, table.values()), strict=True))

        broken = for_each(partial(complaint, run, python), unstaged)
        tried = {name: each for name, each in stagings.items() if broken[each.program] is None}
        # No program runs during a survey, which would take it for a workload.
        surveys = for_each(partial(survey, run), tried)
        complaints = for_each(partial(complaint, run, python), tried)

    runs = broken["torch" if with_torch else "driver"] is None
    outcome = f"the survey says {healthy.status} {sorted(codes(healthy))}; the program {'runs' if runs else 'fails'}"
    yield "nothing staged", healthy.status != ("error" if runs else "ok"), outcome
    for name, staging in stagings.items():
        if name in tried:
            yield name, *_compare(staging, complaints[name], codes(surveys[name]) - codes(healthy))
        else:
            yield name, None, "its program fails here even with nothing staged"


def _compare(staging, said, named):
    """A fault must be named by the survey and by the program's log. Where the program runs, nothing may be named."""
    names = f"the survey names {', '.join(sorted(named)) or 'nothing'}"
    if said is None:
        return not named, f"the program runs; {names}"
    is_explained = not staging.says or staging.code in [clue.code for clue in clues_in(said)]
    if staging.code in named and is_explained:
        return True, f"the program fails; {names}"
    return False, f"{names}; the program fails with {said[-600:]!r}"
