"""fleetcuda beside its peers on the rack, in one run: python -m tests.benchmarks. Exits with 1 if a goal is missed."""

import argparse
import compileall
import os
import socket
import sys
import tempfile
from pathlib import Path

from fleetcuda.resources import PACKAGE
from tests.benchmarks import trials
from tests.lab import cache, layers, machine
from tests.lab.rack import Rack
from tests.lab.shell import check

TRIALS = {each.__name__: each for each in (trials.probe, trials.peers, trials.hung, trials.limits, trials.scale)}
# All of 127.0.0.0/8, which is safe only because the namespace has no other interface.
ON_EVERY_ADDRESS = "\nsed -i 's/ListenAddress [^:]*/ListenAddress 0.0.0.0/' /etc/ssh/sshd_config.d/lab.conf"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=TRIALS)
    parser.add_argument("--hosts", type=int, default=200)
    parser.add_argument("--targets", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    sizes = parser.parse_args()
    if obstacle := machine.obstacle():
        parser.error(obstacle)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        cache.stack([layers.BASE, layers.DRIVER, layers.PROXMOX, *trials.HEALTHY_LAYERS])  # while there is a network
        os.execvp("unshare", ["unshare", "--net", sys.executable, "-m", "tests.benchmarks", *sys.argv[1:]])
    check("ip", "link", "set", "lo", "up")
    compileall.compile_dir(PACKAGE, quiet=1)  # as pip has done for the peers

    print(f"{os.cpu_count()} cores, shared by the controller and all hosts; medians of {sizes.rounds} rounds")
    with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
        setup = trials.HEALTHY_SETUP + ON_EVERY_ADDRESS
        hosts = [rack.add_host(f"gpu{number:03}", trials.HEALTHY_LAYERS, setup) for number in range(sizes.hosts)]
        met = [each for name in sizes.only or TRIALS for each in TRIALS[name](rack, hosts, sizes)]
    sys.exit(not all(met))


main()
