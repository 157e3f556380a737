"""Moves of the driver on a real kernel, with DKMS, a module that is really in use, and real reboots."""

import pytest

from tests.lab.drivers import BLIND, NEW, OLD, UNBUILDABLE
from tests.lab.emulated import EmulatedHost
from tests.support.fixing import endings, operate, start

pytestmark = pytest.mark.slow

PATIENT = ("--probe-timeout", 120)
BOOT = "cat /proc/sys/kernel/random/boot_id"
IN_USE = "setsid -f sleep 9999 3</dev/nvidia0 </dev/null >/dev/null 2>&1"


def driver(host):
    return host.check("nvidia-smi --query-gpu=driver_version --format=csv,noheader").strip()


def test_a_reload_and_two_moves_that_fail(new_rack):
    host = EmulatedHost(new_rack, "vm")
    host.write("/etc/systemd/system/serve.service", "[Service]\nExecStart=sh -c 'exec sleep 9999 </dev/nvidia0'\n")
    host.check("systemctl start serve")
    boot = host.check(BOOT)

    for version in (UNBUILDABLE, BLIND):
        assert endings(operate(new_rack, "fix", "--driver-version", version, *PATIENT)) == (1, {"vm": "failed"})
        assert driver(host) == OLD
    assert endings(operate(new_rack, "fix", "--driver-version", NEW, *PATIENT)) == (0, {"vm": "fixed"})

    assert driver(host) == NEW and host.check(f"systemctl is-active -q serve; {BOOT}") == boot


def test_a_module_in_use_takes_a_reboot_that_outlives_its_controller(new_rack):
    host = EmulatedHost(new_rack, "vm")
    host.check(IN_USE)
    boot = host.check(BOOT)

    with start(new_rack, "fix", "--driver-version", NEW, "--reboot", "--timeout", 2000, *PATIENT) as controller:
        assert any("rebooting" in line for line in controller.stdout)
        controller.kill()
    host.wait_for_another_boot(boot)
    assert endings(operate(new_rack, "resume", *PATIENT, controller="other")) == (0, {"vm": "fixed"})
    assert driver(host) == NEW

    host.check(IN_USE)
    boot = host.check(BOOT)
    assert endings(operate(new_rack, "rollback", "--reboot", *PATIENT)) == (0, {"vm": "rolled back"})
    assert driver(host) == OLD and host.check(BOOT) != boot
