"""Moves of the driver on a real kernel, with DKMS, a module that is really in use, and real reboots."""

import pytest
import tomli_w

from tests.lab.drivers import BLIND, NEW, OLD, UNBUILDABLE
from tests.lab.emulated import EmulatedHost
from tests.support.fixing import endings, operate, start

pytestmark = pytest.mark.slow

PATIENT = ("--probe-timeout", 120)
BOOT = "cat /proc/sys/kernel/random/boot_id"
IN_USE = "setsid -f sleep 9999 3</dev/nvidia0 </dev/null >/dev/null 2>&1"


def driver(host):
    return host.check("nvidia-smi --query-gpu=driver_version --format=csv,noheader").strip()


def serve(host):
    """Start a service that holds the driver, and that no boot starts."""
    host.write("/etc/systemd/system/serve.service", "[Service]\nExecStart=sh -c 'exec sleep 9999 </dev/nvidia0'\n")
    host.check("systemctl start serve")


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
