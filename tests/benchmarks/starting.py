"""How long the command line takes to answer, against Typer's import. It needs neither root nor the rack."""

import os
import statistics
import subprocess
import sys

from tests.benchmarks.jobs import PROGRAMS
from tests.benchmarks.measuring import verdict
from tests.support.cli import command_environment

FLEETCUDA = str(PROGRAMS / "fleetcuda")


def _tab(typed):
    words = {"COMP_WORDS": f"fleetcuda {typed}", "COMP_CWORD": str(len(typed.split()))}
    return [FLEETCUDA], {"_FLEETCUDA_COMPLETE": "complete_bash", **words}


#: Each with its variables, and a word that it must print.
COMMANDS = {
    "import typer": ([sys.executable, "-c", "import typer"], {}, ""),
    "--help": ([FLEETCUDA, "--help"], {}, "survey"),
    "--version": ([FLEETCUDA, "--version"], {}, "fleetcuda"),
    "Tab on a command": (*_tab("su"), "survey"),
    "Tab on an option": (*_tab("survey --li"), "--limit"),
}


def cpu_seconds(command, variables, word):
    with subprocess.Popen(command, env=command_environment(**variables), stdout=subprocess.PIPE, text=True) as process:
        assert word in process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def start(sizes):
    rounds = [[cpu_seconds(*each) for each in COMMANDS.values()] for _ in range(7 * sizes.rounds)]
    costs = dict(zip(COMMANDS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(f"\n{'starting':36}{'CPU':>9}")
    for name, seconds in costs.items():
        print(f"  {name:34}{seconds:9.3f}")
    typer = costs.pop("import typer")
    return [verdict(f"{name}: CPU against import typer", seconds / typer, at_most=2) for name, seconds in costs.items()]
