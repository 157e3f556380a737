"""Repairs and moves of the driver, by the real apt. Each is judged by nvidia-smi on the host and in its containers."""

import pytest

from tests.lab import drivers, emulated, engines
from tests.lab.drivers import BLIND, NEW, OLD, OLDER, UNBUILDABLE
from tests.support.cases import HELPERS
from tests.support.cli import fleetcuda
from tests.support.fixing import endings, operate

HOLD = "/usr/bin/python3 -c \"import os, signal; os.open('/dev/nvidia0', os.O_PATH); signal.pause()\""
ASK = "nvidia-smi --query-gpu=driver_version --format=csv,noheader"


def node_with_containers(rack, *ids):
    node = rack.add_node("pve1", [drivers.PACKAGES], drivers.install("libcuda1", "nvidia-kernel-dkms"))
    return node, *(rack.add_container(node, each, [drivers.PACKAGES], drivers.install("libcuda1")) for each in ids)


def versions(*targets):
    return {line for target in targets for line in target.run(ASK).stdout.splitlines()}


def plan(rack, *arguments):
    return " ".join(fleetcuda("plan", rack.inventory, *arguments).stdout.split())


def test_a_node_moves_with_its_containers_and_comes_back_offline(new_rack):
    node, serving, idle = targets = node_with_containers(new_rack, 200, 201)
    serving.check(f"{HELPERS}\ncat >/srv/hold <<'END'\nexec {HOLD}\nEND\nunit 'ExecStart=/bin/sh /srv/hold'; sleep 0.5")
    server = serving.check("systemctl show -p MainPID serve")
    assert "stopped and started again: 200/service:serve" in plan(new_rack, "--driver-version", NEW)

    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {"pve1": "fixed"})
    assert versions(*targets) == {NEW} and serving.check("systemctl show -p MainPID serve") not in (
        server,
        "MainPID=0\n",
    )
    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {})

    for target in (node, serving, idle):
        target.check(f"rm {drivers.FOLDER}/*.deb")
    assert endings(operate(new_rack, "rollback")) == (0, {"pve1": "rolled back"})
    assert versions(*targets) == {OLD} and serving.check("systemctl is-active serve")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "setup", "reason"),
    [
        ("595", ":", f"the driver is {BLIND}, and shows 0 of 2 GPUs"),
        (UNBUILDABLE, ":", "Bad return status for module build"),
        (NEW, f"{HOLD} </dev/null >/dev/null 2>&1 & sleep 0.5", "The controller runs on this machine"),
        (NEW, f"pct exec 200 -- sh -c 'rm {drivers.FOLDER}/libcuda1_{OLD}*'", "no way back"),
    ],
)
def test_a_move_that_fails_ends_on_the_old_driver(new_rack, version, setup, reason):
    node, container = node_with_containers(new_rack, 200)
    node.check(setup)
    holders = node.run("pgrep python3").stdout

    code, outcomes = operate(new_rack, "fix", "--driver-version", version, "--reboot")

    assert endings((code, outcomes)) == (1, {"pve1": "failed"}) and reason in outcomes["pve1"]["reason"]
    assert versions(node, container) == {OLD} and node.check("dpkg --audit; pgrep python3 || :") == holders


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "setup", "said"),
    [
        ("600.1", ":", "do not offer libcuda1 and nvidia-kernel-dkms 600.1"),
        (NEW, "touch /usr/bin/nvidia-uninstall", "both a runfile (/usr/bin/nvidia-uninstall) and packages"),
        (NEW, "mkdir -p /run/nvidia/driver/usr", "the GPU Operator"),
        (NEW, "pct exec 200 -- touch /usr/bin/nvidia-uninstall", "in 200: the driver was installed by both"),
        (NEW, "load-nvidia --pci 0000:01:00.0 1db4 030200 nvidia", "no driver after branch 580"),
    ],
)
def test_a_move_that_cannot_work_is_not_planned(new_rack, version, setup, said):
    node, _ = node_with_containers(new_rack, 200)
    node.check(setup)

    assert said in plan(new_rack, "--driver-version", version)
    assert endings(operate(new_rack, "fix", "--driver-version", version)) == (3, {})


@pytest.mark.slow
def test_after_an_unattended_upgrade_the_module_is_reloaded_and_the_container_follows(new_rack):
    node, container = node_with_containers(new_rack, 200)
    node.check(f"apt-get install --yes libcuda1={NEW}-1 nvidia-kernel-dkms={NEW}-1")
    assert "mismatch" in node.run(ASK).stdout and endings(operate(new_rack, "fix")) == (3, {})

    code, _ = operate(new_rack, "fix", "--driver")

    assert code == 0 and versions(node, container) == {NEW}


@pytest.mark.slow
def test_a_container_gets_its_nodes_libraries_only_under_the_option(new_rack):
    node, container = node_with_containers(new_rack, 200)
    container.check(f"apt-get install --yes libcuda1={NEW}-1")
    assert "it needs --driver" in plan(new_rack) and "libcuda1" not in str(operate(new_rack, "fix")[1])

    assert endings(operate(new_rack, "fix", "--driver")) == (0, {"pve1/200": "fixed"})

    assert versions(node, container) == {OLD}


@pytest.mark.slow
def test_the_real_dkms_builds_the_module_for_the_next_kernel(new_rack):
    setup = f"dkms uninstall nvidia/{OLD} -k $(ls /lib/modules); mkdir -p /lib/modules/5.0.0/updates\n"
    setup += "touch /boot/vmlinuz-5.0.0 /lib/modules/5.0.0/updates/nvidia.ko; load-nvidia --running 5.0.0"
    host = new_rack.add_host("host", [emulated.WITH_DKMS], setup)
    built = "modinfo -k $(ls /lib/modules | tail -n 1) -F version nvidia"
    assert host.run(built).returncode

    assert endings(operate(new_rack, "fix", "--driver")) == (0, {"host": "fixed"})
    assert host.check(built) == f"{OLD}\n"

    assert endings(operate(new_rack, "rollback")) == (0, {"host": "rolled back"}) and host.run(built).returncode


@pytest.mark.slow
def test_a_containers_torch_keeps_its_node_from_an_older_driver(new_rack):
    node, container = node_with_containers(new_rack, 200)
    container.check(f"{HELPERS}\nold_env /srv/venv; SITE=$site; torch_is 2.14.1 \"'13.0'\"")

    assert "in pve1/200, the torch in /srv/venv is built for CUDA 13.0" in plan(new_rack, "--driver-version", OLDER)

    container.check("rm -r /srv/venv")
    assert endings(operate(new_rack, "fix", "--driver-version", OLDER)) == (0, {"pve1": "fixed"})
    assert versions(node, container) == {OLDER}


@pytest.mark.slow
def test_what_cannot_be_started_again_is_not_stopped_and_a_rollback_looks_first(new_rack):
    node, container = node_with_containers(new_rack, 200)
    node.check("apt-mark hold libcuda1")
    container.write("/srv/hold", f"exec {HOLD}")
    container.check(f"{HELPERS}\nunit 'ExecStart=/bin/sh /srv/hold'; systemd-run --unit train sh /srv/hold; sleep 0.5")

    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (1, {"pve1": "failed"})
    assert versions(node, container) == {OLD} and container.check("systemctl is-active serve train") == "active\n" * 2

    container.check("systemctl stop train")
    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {"pve1": "fixed"})
    container.check("systemctl stop serve; systemd-run --unit train sh /srv/hold; sleep 0.5")
    assert "was not in the plan" in operate(new_rack, "rollback")[1]["pve1"]["reason"]
    container.stop()
    assert "start it first" in operate(new_rack, "rollback")[1]["pve1"]["reason"] and versions(node) == {NEW}

    container.start()
    assert endings(operate(new_rack, "rollback")) == (0, {"pve1": "rolled back"})
    assert container.run("systemctl is-active serve").returncode and node.check("apt-mark showhold") == "libcuda1\n"


@pytest.mark.slow
def test_guests_are_started_anew_on_the_new_libraries(new_rack):
    setup = drivers.install("libcuda1", "nvidia-kernel-dkms") + engines.CDI + engines.PODMAN
    start = f"podman run -d --stop-timeout 0 --device nvidia.com/gpu=all {{}} {engines.IMAGE} sleep 999\n"
    setup += start.format("--name serve") + start.format("--name once --rm")
    host = new_rack.add_host("gpu01", [drivers.PACKAGES, engines.ENGINES, engines.TOOLKIT], setup)
    assert "podman:once was started with --rm" in plan(new_rack, "--driver-version", NEW)
    host.check("podman stop once")
    backup = host.check("cat /etc/cdi/nvidia.yaml | tee /etc/cdi/nvidia.yaml.bak")

    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {"gpu01": "fixed"})

    assert NEW in host.check(f"podman exec serve {ASK}")
    assert host.check("cat /etc/cdi/nvidia.yaml.bak") == backup
