"""What a target costs the controller, with ClusterShell's tree and without: python -m tests.benchmarks.tree"""

import resource
import statistics
import tempfile
from pathlib import Path

import tomli_w

from tests.lab import gateways, layers, practice
from tests.lab.rack import Rack
from tests.lab.targets import ADDRESS
from tests.support.cli import surveyed

FEW, MANY = 4, 204
ROUNDS = 3
HOST = ([layers.toolkits("13.0"), layers.TORCH], practice.select("/usr/local/cuda"))


def controller_seconds():
    """Of our children and theirs, so that the controller's ssh counts. The rack's processes have other parents."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def gateway_seconds(rack):
    usage = (rack[name].check("head -n 1 /sys/fs/cgroup/cpu.stat") for name in ("gw1", "gw2"))
    return sum(int(line.removeprefix("usage_usec")) for line in usage) / 1e6


def survey(rack, variables, transport, targets):
    """The CPU seconds of the controller and of the gateways. One sshd poses as all the hosts."""
    keys = {"address": ADDRESS, "port": rack["gpu"].port, "user": "root", "transport": transport}
    files = {"identity_file": str(rack.identity_file), "known_hosts": str(rack.known_hosts)}
    inventory = rack.inventory.with_name("many.toml")
    inventory.write_text(tomli_w.dumps({"hosts": [{"name": f"gpu[1-{targets}]", **keys, **files}]}))

    on_gateways = gateway_seconds(rack)
    on_controller = controller_seconds()
    rows = surveyed(inventory, "--concurrency", 4, "--probe-timeout", 120, **variables)
    on_controller = controller_seconds() - on_controller
    assert [row["status"] for row in rows.values()] == ["ok"] * targets
    return on_controller, gateway_seconds(rack) - on_gateways


def per_target(rack, variables, transport):
    """In milliseconds, less what it costs to start."""
    few, many = (survey(rack, variables, transport, targets) for targets in (FEW, MANY))
    return [1000 * (more - less) / (MANY - FEW) for less, more in zip(few, many, strict=True)]


def main(rack):
    rack.add_host("gpu", *HOST)
    both = [gateways.add_gateway(rack, name) for name in ("gw1", "gw2")]
    routes = ["gw[1-2]", f"gw[1-2]: gpu[1-{MANY}]"]
    variables = gateways.connect(rack, both, routes, rack.inventory.with_name("clustershell"))
    survey(rack, variables, "clustershell", FEW)  # warms the caches

    rounds = [[per_target(rack, variables, each) for each in ("ssh", "clustershell")] for _ in range(ROUNDS)]
    direct = statistics.median(ssh[0] for ssh, _ in rounds)
    tree, on_gateways = (statistics.median(tree[side] for _, tree in rounds) for side in (0, 1))
    print(f"CPU time per target, median of {ROUNDS} surveys of {MANY}:")
    print(f"  controller, built-in client  {direct:6.1f} ms")
    print(f"  controller, tree             {tree:6.1f} ms, ratio {tree / direct:.2f}")
    print(f"  gateway, tree                {on_gateways:6.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
        main(rack)
