"""Moves of the driver on a real kernel, with DKMS, a module that is really in use, and real reboots."""

import signal
import time
from itertools import takewhile

import pytest
import tomli_w

from tests.lab.drivers import ASK, BLIND, NEW, OLD, OLDER, UNBUILDABLE
from tests.lab.emulated import EmulatedHost
from tests.support.drivers import after_the_install
from tests.support.fixing import endings, operate, start

pytestmark = pytest.mark.slow

PATIENT = ("--probe-timeout", 120)
BOOT = "cat /proc/sys/kernel/random/boot_id"
IN_USE = "setsid -f sleep 9999 3</dev/nvidia0 </dev/null >/dev/null 2>&1"


def driver(host):
    return host.check(ASK).strip()


def serve(host):
    """Start a service that holds the driver, and that no boot starts."""
    host.write("/etc/systemd/system/serve.service", "[Service]\nExecStart=sh -c 'exec sleep 9999 </dev/nvidia0'\n")
    host.check("systemctl start serve")


def test_a_node_is_not_rebooted_under_its_own_guest_or_an_unlisted_process(new_rack):
    host = EmulatedHost(new_rack, "vm")
    boot = host.check(f"{IN_USE}; {BOOT}")
    gateway = host.check("ip neigh show 10.0.2.2").split()[4]  # through which QEMU lets the controller in
    host.write("/etc/pve/qemu-server/100.conf", f"net0: virtio={gateway.upper()},bridge=vmbr0\n")
    move = ("fix", "--driver-version", NEW, "--reboot", *PATIENT)

    assert "comes from its own guest" in operate(new_rack, *move)[1]["vm"]["reason"]

    host.check("rm -r /etc/pve; " + after_the_install(IN_USE))
    assert "so no reboot may end it" in operate(new_rack, *move)[1]["vm"]["reason"]
    assert driver(host) == OLD and host.check(BOOT) == boot


def test_a_bastion_is_not_rebooted_even_if_the_host_behind_it_is_not_selected(new_rack):
    host = EmulatedHost(new_rack, "vm")
    new_rack.add_host("behind", gpu=False, jump=f"root@127.0.0.1:{host.port}")
    boot = host.check(f"{IN_USE}; {BOOT}")

    _, outcomes = operate(new_rack, "fix", "--limit", "vm", "--driver-version", NEW, "--reboot", *PATIENT)

    assert "Other hosts are reached through this one" in outcomes["vm"]["reason"]
    assert driver(host) == OLD and host.check(BOOT) == boot


def test_a_reload_and_two_moves_that_fail(new_rack):
    host = EmulatedHost(new_rack, "vm")
    serve(host)
    boot = host.check(BOOT)

    for version in (UNBUILDABLE, BLIND):
        assert endings(operate(new_rack, "fix", "--driver-version", version, *PATIENT)) == (1, {"vm": "failed"})
        assert driver(host) == OLD
    assert endings(operate(new_rack, "fix", "--driver-version", NEW, *PATIENT)) == (0, {"vm": "fixed"})

    assert driver(host) == NEW and host.check(f"systemctl is-active -q serve; {BOOT}") == boot


def test_a_module_in_use_takes_a_reboot_that_outlives_its_controller(new_rack):
    host = EmulatedHost(new_rack, "vm")
    serve(host)
    host.check(IN_USE)
    boot = host.check(BOOT)

    with start(new_rack, "fix", "--driver-version", NEW, "--reboot", *PATIENT) as controller:
        assert any("rebooting" in line for line in controller.stdout)
        controller.kill()
    host.wait_for_another_boot(boot)
    assert endings(operate(new_rack, "resume", *PATIENT, controller="other")) == (0, {"vm": "fixed"})
    assert driver(host) == NEW and host.check("systemctl is-active serve")

    host.check(IN_USE)
    boot = host.check(BOOT)
    assert endings(operate(new_rack, "rollback", "--reboot", *PATIENT)) == (0, {"vm": "rolled back"})
    assert driver(host) == OLD and host.check(f"systemctl is-active -q serve && {BOOT}") != boot


def test_a_host_that_does_not_come_back_stops_the_rollout_and_stays_drained(new_rack, tmp_path):
    host = EmulatedHost(new_rack, "vm")
    host.check(f"{IN_USE}; systemctl disable ssh")
    mark = tmp_path / "drained"
    hooks = {"drained": f"test -e {mark}", "drain": f"touch {mark}", "undrain": f"rm {mark}"}
    with new_rack.inventory.open("a") as inventory:
        inventory.write("[hosts.hooks]\n" + tomli_w.dumps(hooks | {"on": "controller", "reboot_wait": 10}))

    code, outcomes = operate(new_rack, "fix", "--driver-version", NEW, "--reboot", *PATIENT)

    assert endings((code, outcomes)) == (1, {"vm": "lost"}) and "is not back" in outcomes["vm"]["reason"]
    assert mark.exists()


def test_a_node_moves_with_two_containers_while_each_controller_is_killed(new_rack):
    host = EmulatedHost(new_rack, "vm", containers="all")
    for vmid in (200, 201):
        host.add_container(vmid)
    host.check(IN_USE)
    boot, command = host.check(BOOT), ("fix", "--driver-version", NEW)

    for moment in ("building what works now", "step 1 of 3", "step 2 of 3", "step 3 of 3", "rebooting", "proving it"):
        with start(new_rack, *command, "--reboot", *PATIENT) as controller:
            said = "".join(takewhile(lambda line: moment not in line, controller.stdout))  # noqa: B023
            if moment != "proving it":  # which reuses the last step's probe, and is over in a second
                time.sleep(1)
            controller.kill()
        assert controller.returncode == -signal.SIGKILL, said
        if moment == "rebooting":
            host.wait_for_another_boot(boot)
        boot, command = host.check(BOOT), ("resume", "--break-lock", "--force")

    assert endings(operate(new_rack, "resume", *PATIENT, controller="other")) == (0, {"vm": "fixed"})
    assert host.check(f"{ASK}; for id in 200 201; do pct exec $id -- {ASK}; done").split() == [NEW] * 3


def test_fabric_manager_is_matched_and_then_moves_with_the_driver(new_rack):
    host = EmulatedHost(new_rack, "vm")
    host.check(f"""set -e; apt-get install --yes nvidia-fabricmanager={OLDER}-1
        cd /sys/bus/pci/devices; mount -t tmpfs tmpfs $PWD; cd $PWD
        device() {{ mkdir $1; echo 0x10de >$1/vendor; echo $2 >$1/device; echo $3 >$1/class
            ln -s /sys/module/nvidia $1/driver; }}
        device 0000:01:00.0 0x2bb5 0x030200; device 0000:05:00.0 0x22a3 0x068000""")
    running = "for is in enabled active; do systemctl is-$is nvidia-fabricmanager; done; nv-fabricmanager --version"

    assert endings(operate(new_rack, "fix", "--driver", *PATIENT)) == (0, {"vm": "fixed"})
    assert OLD in host.check(running)

    assert endings(operate(new_rack, "fix", "--driver-version", NEW, *PATIENT)) == (0, {"vm": "fixed"})
    assert NEW in host.check(running)
