"""For tests that change a driver."""

import shlex

from tests.lab import drivers
from tests.support.cases import HELPERS
from tests.support.cli import fleetcuda

#: Holds the driver, also where no module is behind its device.
HOLD = "/usr/bin/python3 -c \"import os, signal; os.open('/dev/nvidia0', os.O_PATH); signal.pause()\""
#: As a CUDA program starts. nvidia-smi passes where this fails.
START_CUDA = "python3 -c \"import ctypes; exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)\""
SECURE_BOOT = r"""
    mount -t tmpfs tmpfs /sys/firmware; mkdir -p /sys/firmware/efi/efivars /var/lib/dkms; touch /var/lib/dkms/mok.pub
    printf '\6\0\0\0\1' >/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
    printf '#!/bin/sh\necho "$2 is not enrolled"\n' | install /dev/stdin /usr/bin/mokutil
"""


def after_the_install(script):
    """Return a setup that has apt run the script once, as a package's own script would be."""
    once = shlex.quote(f"[ ! -e /srv/once ] || exit 0; touch /srv/once; {script}; :")
    return f"""echo {once} >/srv/hook; echo 'DPkg::Post-Invoke {{"sh /srv/hook";}};' >/etc/apt/apt.conf.d/99hook\n"""


def serve(container):
    """Start the service `serve`, which holds the driver."""
    container.write("/srv/hold", f"exec {HOLD}")
    container.check(f"{HELPERS}\nunit 'ExecStart=/bin/sh /srv/hold'; sleep 0.5")


def node_with_containers(rack, *ids):
    node = rack.add_node("pve1", [drivers.PACKAGES], drivers.install("libcuda1", "nvidia-kernel-dkms"))
    return node, *(rack.add_container(node, each, [drivers.PACKAGES], drivers.install("libcuda1")) for each in ids)


def host_with_debians_driver(rack):
    """The real libcuda and nvidia-modprobe cannot work here. With no python3, no kernel is tried."""
    setup = f"""{drivers.APT_SOURCE}
        load-nvidia {drivers.REAL_OLD} proprietary; load-nvidia --running $(ls /lib/modules)
        for bus in 01 11; do load-nvidia --pci 0000:$bus:00.0 2330 030200 nvidia; done
        sed -i s/value=12.0/value=9.0/ /usr/bin/nvidia-smi; rm /usr/bin/python3 /usr/bin/nvidia-modprobe
    """
    return rack.add_host("gpu01", [drivers.DEBIANS_OWN, drivers.MODULE_TOOLS], setup, gpu=False)


def versions(*targets):
    return {line for target in targets for line in target.run(drivers.ASK).stdout.splitlines()}


def plan(rack, *arguments):
    return " ".join(fleetcuda("plan", rack.inventory, *arguments).stdout.split())
