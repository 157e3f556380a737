"""Runs commands in turn, and says what each cost the controller and the hosts."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from tests.lab import machine
from tests.lab.sandbox import JOIN_CGROUP
from tests.support.cli import command_environment


@dataclass(frozen=True)
class Job:
    """`check` gets the exit status and the file of output, and fails unless all the work was done."""

    name: str
    command: Sequence[object]
    check: Callable[[int, Path], None]
    stdin: Path | str = os.devnull


@dataclass(frozen=True)
class Cost:
    seconds: float
    controller_cpu: float
    hosts_cpu: float
    megabytes: float


def cpu_seconds(cgroup):
    """A cgroup also counts the processes that nobody waits for."""
    return int(Path(cgroup, "cpu.stat").read_text().split()[1]) / 1e6


def measure(job, hosts):
    controller = machine.own_cgroup() / f"fleetcuda-bench-{os.getpid()}"
    controller.mkdir()
    try:
        with tempfile.NamedTemporaryFile() as output, Path(job.stdin).open() as stdin:
            before, start = sum(cpu_seconds(host.cgroup) for host in hosts), time.perf_counter()
            process = subprocess.Popen(
                ["sh", "-c", JOIN_CGROUP, controller, *map(str, job.command)],
                stdin=stdin,
                stdout=output,
                env=command_environment(PYTHONWARNINGS="ignore"),
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            on_hosts = sum(cpu_seconds(host.cgroup) for host in hosts) - before
            job.check(process.returncode, Path(output.name))
        return Cost(seconds, cpu_seconds(controller), on_hosts, usage.ru_maxrss * 1024 / 1e6)
    finally:
        _end(controller)


def _end(cgroup):
    """Ansible leaves its connections open, and its next round must not find them."""
    while pids := (cgroup / "cgroup.procs").read_text().split():
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGTERM)
        time.sleep(0.5)
    cgroup.rmdir()


def medians(jobs, hosts, rounds):
    """Each job's cost, by name. They take turns, so that a change in the machine's mood meets all alike."""
    costs = {job.name: [] for job in jobs}
    for number in range(rounds):
        for job in jobs:
            if sys.stderr.isatty():
                print(f"round {number + 1} of {rounds}: {job.name}\x1b[K", end="\r", file=sys.stderr)
            costs[job.name].append(astuple(measure(job, hosts)))
    return {name: Cost(*map(statistics.median, zip(*each, strict=True))) for name, each in costs.items()}


def print_costs(title, costs):
    """The ratios are of the first job's costs to each one's."""
    first, *_ = costs.values()
    print(f"\n{title:36}{'seconds':>9}{'ratio':>7}{'controller CPU':>16}{'ratio':>7}{'hosts CPU':>11}")
    for name, cost in costs.items():
        print(
            f"  {name:34}{cost.seconds:9.1f}{first.seconds / cost.seconds:7.2f}"
            f"{cost.controller_cpu:16.1f}{first.controller_cpu / cost.controller_cpu:7.2f}{cost.hosts_cpu:11.1f}"
        )


@dataclass(frozen=True)
class Verdict:
    """A figure beside its goal. It is true if the goal is met."""

    line: str
    is_met: bool

    def __bool__(self):
        return self.is_met


def verdict(what, value, *, at_most=None, at_least=None):
    """Prints a figure beside its goal, and returns both."""
    met = value <= at_most if at_least is None else value >= at_least
    goal = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
    print(line := f"  {'met   ' if met else 'MISSED'}  {what}: {value:.4g} ({goal})", flush=True)
    return Verdict(line, met)
