"""Repairs under --driver. Each is judged by the command that an operator would try."""

import pytest

from tests.lab import drivers, emulated, layers
from tests.lab.drivers import ASK, NEW, OLD
from tests.support.cli import surveyed
from tests.support.drivers import HOLD, SECURE_BOOT, START_CUDA, node_with_containers, plan, serve, versions
from tests.support.fixing import endings, operate

pytestmark = pytest.mark.slow


def test_after_an_unattended_upgrade_the_module_is_reloaded_and_the_container_follows(new_rack):
    node, container = node_with_containers(new_rack, 200)
    node.check(f"apt-get install --yes libcuda1={NEW}-1 nvidia-kernel-dkms={NEW}-1")
    assert "mismatch" in node.run(ASK).stdout and endings(operate(new_rack, "fix")) == (3, {})

    code, _ = operate(new_rack, "fix", "--driver")

    assert code == 0 and versions(node, container) == {NEW}


def test_a_process_that_nvidia_smi_cannot_judge_makes_the_host_busy(new_rack):
    (node,) = node_with_containers(new_rack)
    node.check(f"{HOLD} </dev/null >/dev/null 2>&1 & apt-get install --yes libcuda1={NEW}-1 nvidia-kernel-dkms={NEW}-1")

    code, outcomes = operate(new_rack, "fix", "--driver")

    assert code == 3 and outcomes["pve1"]["reason"].startswith("busy: python3 on the GPUs, though maybe idle")
    assert node.check("pgrep -c python3") == "1\n"


@pytest.mark.parametrize(
    ("setup", "said"), [(SECURE_BOOT, "is not enrolled"), ("touch /usr/bin/nvidia-uninstall", "both")]
)
def test_a_reload_that_could_not_work_is_not_planned(new_rack, setup, said):
    (node,) = node_with_containers(new_rack)
    node.check(f"apt-get install --yes libcuda1={NEW}-1 nvidia-kernel-dkms={NEW}-1\n{setup}")

    assert said in plan(new_rack, "--driver") and operate(new_rack, "fix", "--driver")[1] == {}


def test_containers_keep_the_libraries_of_a_module_that_cannot_be_taken_back(new_rack):
    node, container = node_with_containers(new_rack, 200)
    new_rack.inventory.write_text(new_rack.inventory.read_text() + 'health = { serve = "pkill -9 python3; false" }\n')
    serve(container)
    node.check(f"apt-get install --yes libcuda1={NEW}-1 nvidia-kernel-dkms={NEW}-1")

    assert endings(operate(new_rack, "fix", "--driver")) == (1, {"pve1": "in doubt"})
    operate(new_rack, "rollback")

    assert versions(node, container) == {NEW}


def test_a_container_gets_its_nodes_libraries_only_under_the_option(new_rack):
    node, container = node_with_containers(new_rack, 200)
    container.check(f"apt-get install --yes libcuda1={NEW}-1")
    assert "it needs --driver" in plan(new_rack) and "libcuda1" not in str(operate(new_rack, "fix")[1])

    assert endings(operate(new_rack, "fix", "--driver")) == (0, {"pve1/200": "fixed"})

    assert versions(node, container) == {OLD}


def test_the_real_dkms_builds_the_module_for_the_next_kernel(new_rack):
    setup = f"dkms uninstall nvidia/{OLD} -k $(ls /lib/modules); mkdir -p /lib/modules/5.0.0/updates\n"
    setup += "touch /boot/vmlinuz-5.0.0 /lib/modules/5.0.0/updates/nvidia.ko; load-nvidia --running 5.0.0"
    host = new_rack.add_host("host", [emulated.WITH_DKMS], setup)
    built = "modinfo -k $(ls /lib/modules | tail -n 1) -F version nvidia"
    assert host.run(built).returncode

    assert endings(operate(new_rack, "fix", "--driver")) == (0, {"host": "fixed"})
    assert host.check(built) == f"{OLD}\n"

    assert endings(operate(new_rack, "rollback")) == (0, {"host": "rolled back"}) and host.run(built).returncode


def test_a_kernel_that_booted_with_no_module_gets_ubuntus_and_loads_it(new_rack):
    boot = "load-nvidia --unload; load-nvidia --install 6.8.0-86-generic; umount /proc/sys/kernel/osrelease\n"
    boot += "load-nvidia --running 6.8.0-86-generic"
    host = new_rack.add_host("host", [drivers.UBUNTU], drivers.INSTALL_UBUNTUS + boot)
    assert host.run(START_CUDA).returncode

    assert endings(operate(new_rack, "fix", "--driver")) == (0, {"host": "fixed"})
    assert host.run(START_CUDA).returncode == 0 and versions(host) == {OLD}

    assert endings(operate(new_rack, "rollback")) == (0, {"host": "rolled back"})
    assert host.run(ASK).returncode and not host.check("find /lib/modules/6.8.0-86-generic -name nvidia.ko")


@pytest.mark.parametrize("old", [None, NEW])
def test_a_container_with_no_packages_gets_the_runfile(new_rack, monkeypatch, old):
    monkeypatch.setenv("FLEETCUDA_RUNFILES", f"{drivers.RUNFILES.folder()}{drivers.FOLDER}")
    (node,) = node_with_containers(new_rack)
    no_libraries = "rm /usr/lib/x86_64-linux-gnu/lib[cn][uv][di][ad]*.so.*; ldconfig"
    setup = drivers.run_runfile(old, "--no-kernel-modules") if old else no_libraries
    container = new_rack.add_container(node, 200, [drivers.RUNFILES, *[layers.TORCH] * (not old)], setup)
    assert container.run(START_CUDA).returncode

    assert endings(operate(new_rack, "fix", "--driver", "--errors-only")) == (0, {"pve1/200": "fixed"})
    assert container.run(START_CUDA).returncode == 0

    assert endings(operate(new_rack, "rollback")) == (0, {"pve1/200": "rolled back"})
    assert container.run(START_CUDA).returncode


@pytest.mark.parametrize(
    "edit",
    ["s/c 511:/c 508:/", "/nvidia-uvm/d", "s/cgroup2/cgroup/"],
    ids=["stale major", "uvm not passed", "rules for cgroup 1"],
)
def test_passthrough_is_mended_on_the_node(new_rack, edit):
    node, container, sibling = node_with_containers(new_rack, 200, 201)
    config = "/etc/pve/lxc/200.conf"
    container.stop()
    node.check(f"sed -i --follow-symlinks '{edit}' {config}; printf '[old]\\n%s\\n' \"$(cat {config})\" >>{config}")
    container.start()
    before, siblings_init = node.check(f"cat {config}"), sibling.check("stat -c %Y /proc/1")
    start_cuda = f"pct exec 200 -- {START_CUDA}"  # under the container's device rules
    assert node.run(start_cuda).returncode
    assert "its fix runs on pve1, which is not selected" in plan(new_rack, "--driver", "--limit", "pve1/200")

    assert endings(operate(new_rack, "fix", "--driver", "--fail-on", "error")) == (0, {"pve1": "fixed"})

    assert node.run(start_cuda).returncode == 0 and sibling.check("stat -c %Y /proc/1") == siblings_init
    assert node.check(f"cat {config}").partition("[old]")[2] == before.partition("[old]")[2]
    assert "nvidia-modprobe" in node.check("cat /etc/systemd/system/pve-guests.service.d/*")
    assert endings(operate(new_rack, "rollback")) == (0, {"pve1": "rolled back"})
    assert node.check(f"cat {config}") == before


def test_a_pinned_driver_outlasts_the_real_unattended_upgrade_and_still_moves(new_rack):
    setup = drivers.install("libcuda1", "nvidia-kernel-dkms")
    setup += """echo 'Unattended-Upgrade::Origins-Pattern { "o=lab"; };
        Unattended-Upgrade::Package-Blacklist { "nvidia-"; };' >/etc/apt/apt.conf.d/99lab"""
    host = new_rack.add_host("host", [drivers.PACKAGES, drivers.UNATTENDED_UPGRADES], setup)
    would_upgrade = "unattended-upgrade --dry-run --verbose 2>&1 | grep 'will be upgraded: .*libcuda1'"
    assert host.check(would_upgrade) and endings(operate(new_rack, "fix")) == (0, {})

    assert endings(operate(new_rack, "fix", "--driver")) == (0, {"host": "fixed"})
    assert host.run(would_upgrade).returncode
    assert endings(operate(new_rack, "rollback")) == (0, {"host": "rolled back"}) and host.check(would_upgrade)

    operate(new_rack, "fix", "--driver")
    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {"host": "fixed"})
    assert host.run(would_upgrade).returncode and surveyed(new_rack.inventory)["host"]["findings"] == []
