"""For tests that change a driver."""

from tests.lab import drivers
from tests.support.cli import fleetcuda

#: Holds the driver, also where no module is behind its device.
HOLD = "/usr/bin/python3 -c \"import os, signal; os.open('/dev/nvidia0', os.O_PATH); signal.pause()\""
#: As a CUDA program starts. nvidia-smi passes where this fails.
START_CUDA = "python3 -c \"import ctypes; exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)\""


def node_with_containers(rack, *ids):
    node = rack.add_node("pve1", [drivers.PACKAGES], drivers.install("libcuda1", "nvidia-kernel-dkms"))
    return node, *(rack.add_container(node, each, [drivers.PACKAGES], drivers.install("libcuda1")) for each in ids)


def versions(*targets):
    return {line for target in targets for line in target.run(drivers.ASK).stdout.splitlines()}


def plan(rack, *arguments):
    return " ".join(fleetcuda("plan", rack.inventory, *arguments).stdout.split())
