"""fleetcuda beside its peers on the rack, in one run: python -m tests.benchmarks. Exits with 1 if a goal is missed."""

import argparse
import compileall
import os
import sys
import tempfile
from pathlib import Path

from fleetcuda.resources import PACKAGE
from tests.benchmarks import starting, trials
from tests.lab import cache, layers, machine
from tests.lab.rack import Rack
from tests.lab.shell import check

ON_THE_RACK = {
    each.__name__: each for each in (trials.probe, trials.bare, trials.peers, trials.hung, trials.limits, trials.scale)
}
TRIALS = ["start", *ON_THE_RACK]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=TRIALS)
    parser.add_argument("--hosts", type=int, default=200)
    parser.add_argument("--targets", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--in-own-network", action="store_true", help=argparse.SUPPRESS)
    sizes = parser.parse_args()
    chosen = sizes.only or TRIALS
    on_the_rack = [trial for name, trial in ON_THE_RACK.items() if name in chosen]
    if on_the_rack and (obstacle := machine.obstacle()):
        parser.error(obstacle)
    if on_the_rack and not sizes.in_own_network:
        cache.stack([layers.BASE, layers.DRIVER, layers.PROXMOX, *trials.HEALTHY_LAYERS])  # while there is a network
        os.execvp(
            "unshare", ["unshare", "--net", sys.executable, "-m", "tests.benchmarks", "--in-own-network", *sys.argv[1:]]
        )
    compileall.compile_dir(PACKAGE, quiet=1)  # as pip has done for the peers

    print(
        f"{os.cpu_count()} cores, shared by the controller and all hosts; medians of {sizes.rounds} rounds, unless said"
    )
    verdicts = starting.start(sizes) if "start" in chosen else []
    if on_the_rack:
        check("ip", "link", "set", "lo", "up")
        with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
            os.environ["FLEETCUDA_STATE_DIR"] = f"{folder}/state"
            hosts = trials.add_hosts(rack, sizes.hosts)
            verdicts += [each for trial in on_the_rack for each in trial(rack, hosts, sizes)]
    print("\nAll goals", *(each.line for each in verdicts), sep="\n")
    sys.exit(not all(verdicts))


main()
