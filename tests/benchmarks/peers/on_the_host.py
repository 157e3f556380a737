"""Runs on a test host, where no SSH is in the way. Reads [commands by name, rounds], and prints their median costs."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path


def counters():
    """Seconds, the host's CPU seconds, and its newest process id, which counts forks and threads."""
    cpu = int(Path("/sys/fs/cgroup/cpu.stat").read_text().split()[1]) / 1e6
    return time.perf_counter(), cpu, int(Path("/proc/loadavg").read_text().split()[-1])


commands, rounds = json.load(sys.stdin)
costs = {name: [] for name in commands}
for _ in range(rounds):
    for name, command in commands.items():
        before = counters()
        subprocess.run(command, shell=True, check=True, capture_output=True)
        costs[name].append([now - then for then, now in zip(before, counters(), strict=True)])
json.dump({name: list(map(statistics.median, zip(*each, strict=True))) for name, each in costs.items()}, sys.stdout)
