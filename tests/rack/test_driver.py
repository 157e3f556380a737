"""Containers beside their node, and an nvidia-smi that fails, on the rack."""

import json

import pytest

from tests.lab import layers
from tests.support.cases import HELPERS
from tests.support.cli import codes, fleetcuda, surveyed

ALLOW = "printf 'lxc.cgroup2.devices.allow: c %s:* rwm\\n' 195 511 >>/etc/pve/lxc/200.conf"
NEW_MAJOR = "sed s/511/509/ /run/proc-devices >/run/new; cat /run/new >/run/proc-devices"
NEW_DEVICE = "umount /dev/nvidia-uvm; rm /dev/nvidia-uvm; mknod /dev/nvidia-uvm c 509 0"
MARK = '[[steps]]\nname = "mark"\naction = "run"\nrun = "touch /x"\nundo = "rm -f /x"\nverify = "test -e /x"\n'


def test_a_container_alone_is_judged_with_its_node(new_rack):
    node = new_rack.add_node("pve1")
    new_rack.add_container(node, 200, setup=NEW_DEVICE)
    node.check(f"{ALLOW}\n{NEW_MAJOR}")

    assert codes(surveyed(new_rack.inventory, "--limit", "pve1/200")["pve1/200"]) == ["container-cgroup-stale"]

    node.check("echo 'unprivileged: 1' >>/etc/pve/lxc/200.conf")
    assert codes(surveyed(new_rack.inventory, "--limit", "pve1/200")["pve1/200"]) == []


@pytest.mark.slow
def test_drift_and_fixes_see_the_node_too(new_rack, tmp_path):
    node = new_rack.add_node("pve1")
    container = new_rack.add_container(node, 200)
    node.check(ALLOW)

    def changes(*arguments):
        result = fleetcuda("drift", new_rack.inventory, "--state-dir", tmp_path, "--format", "json", *arguments)
        return [(each["target"], each["key"]) for each in json.loads(result.stdout)["changes"]]

    assert changes() == []
    node.check(NEW_MAJOR)
    container.check(NEW_DEVICE)
    assert changes("--limit", "pve1/200") == [("pve1/200", "finding container-cgroup-stale: /dev/nvidia-uvm")]

    playbook = tmp_path / "mark.toml"
    playbook.write_text(f'name = "mark"\nfindings = ["container-cgroup-stale"]\n{MARK}')
    fix = fleetcuda("fix", new_rack.inventory, "--playbook", playbook, "--yes", "--state-dir", tmp_path)
    assert "container-cgroup-stale is still there" in " ".join(fix.stdout.split()), "a fresh probe sees the node too"
    assert changes() == []


@pytest.mark.slow
def test_a_fix_in_a_container_is_not_put_off_by_a_fault_of_its_node(new_rack, tmp_path):
    node = new_rack.add_node("pve1", setup="load-nvidia --pci 0000:05:00.0 22a3 068000 nvidia-nvswitch")
    new_rack.add_container(node, 200, [layers.toolkits("13.0")], f"{HELPERS}login 'export CUDA_HOME=/gone'")

    fix = fleetcuda("fix", new_rack.inventory, "--limit", "pve1/200", "--yes", "--state-dir", tmp_path)

    assert fix.returncode == 0, fix.stdout
    assert codes(surveyed(new_rack.inventory)["pve1/200"]) == ["fabric-manager-mismatch"]


@pytest.mark.slow
def test_a_node_without_its_driver_is_one_cause(new_rack):
    node = new_rack.add_node("pve1", setup="load-nvidia --unload")
    new_rack.add_container(node, 200)
    new_rack.add_container(node, 201, gpu=False)

    output = fleetcuda("survey", new_rack.inventory).stdout

    assert [line for line in output.splitlines() if line.startswith("error  ")] == [
        "error  driver-not-loaded  pve1,pve1/200"
    ]
    assert surveyed(new_rack.inventory, "--limit", "pve1/201")["pve1/201"]["status"] == "ok"


@pytest.mark.slow
def test_devices_are_looked_at_before_nvidia_smi_can_make_them(new_rack):
    setup = "umount /dev/nvidia-uvm; rm /dev/nvidia-uvm; sed -i '2i mknod /dev/nvidia-uvm c 511 0' /usr/bin/nvidia-smi"
    container = new_rack.add_container(new_rack.add_node("pve1"), 200, setup=setup)

    assert codes(surveyed(new_rack.inventory)["pve1/200"]) == ["container-device-missing"]
    assert container.run("test -c /dev/nvidia-uvm").returncode == 0


@pytest.mark.slow
def test_nvidia_smi_that_fails(new_rack):
    lost = "Unable to determine the device handle for GPU 0000:11:00.0: GPU is lost.  Reboot the system"
    setups = {
        "driver-not-loaded": "load-nvidia --unload",
        "driver-library-mismatch": "load-nvidia --libraries 595.45.04",
        "kernel-module-flavour": "load-nvidia 590.48.01 proprietary; rm -r /proc/driver/nvidia/gpus",
        "gpu-missing": "rm -r /proc/driver/nvidia/gpus",
        "gpu-unresponsive": f"sed -i '2i echo {lost}; exit 15' /usr/bin/nvidia-smi",
    }
    for code, setup in setups.items():
        new_rack.add_host(code, setup=setup, gpus=2)

    targets = surveyed(new_rack.inventory)

    assert {name: codes(each) for name, each in targets.items()} == {code: [code] for code in setups}


@pytest.mark.parametrize(
    ("arguments", "severity"), [(["--probe-timeout", 4], "warning"), pytest.param([], "error", marks=pytest.mark.slow)]
)
def test_nvidia_smi_that_hangs_and_leaves_a_child_on_its_pipes(new_rack, arguments, severity):
    new_rack.add_host("a", setup="sed -i '2i setsid sleep 600 & sleep 600' /usr/bin/nvidia-smi")

    target = surveyed(new_rack.inventory, *arguments)["a"]

    assert (codes(target, severity), target["reason"]) == (["gpu-unresponsive"], "gpus: timed out")


@pytest.mark.slow
def test_an_nvidia_smi_that_waits_and_wakes_is_not_stuck(new_rack):
    # Each vfork() shows state D, as a monitor does while it waits for the driver's lock.
    setup = """
        echo 'int main() { for (;;) { if (!vfork()) { usleep(200000); _exit(0); } wait(0); } }' |
            gcc -w -x c -o /tmp/nvidia-smi -
        setsid -f /tmp/nvidia-smi >/dev/null 2>&1
        sleep 8
    """
    new_rack.add_host("a", setup=setup)

    assert surveyed(new_rack.inventory, "--probe-timeout", 8)["a"]["status"] == "ok"
