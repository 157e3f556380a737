"""Moves of the driver, by the real apt and by runfiles. nvidia-smi judges each, on the host and in containers."""

import shutil

import pytest

from tests.lab import drivers, engines
from tests.lab.drivers import ASK, BLIND, CRASHING, NEW, OLD, OLDER, UNBUILDABLE
from tests.support.cases import HELPERS
from tests.support.cli import fleetcuda
from tests.support.drivers import (
    HOLD,
    SECURE_BOOT,
    after_the_install,
    host_with_debians_driver,
    node_with_containers,
    plan,
    serve,
    versions,
)
from tests.support.fixing import endings, operate


def test_a_node_moves_with_its_containers_and_comes_back_offline(new_rack):
    node, serving, idle = targets = node_with_containers(new_rack, 200, 201)
    serve(serving)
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
        (CRASHING, ":", "no kernel runs on GPU 0: cuLaunchKernel gives error 719"),
        (NEW, f"touch /run/unavailable-{NEW}", "cuDevicePrimaryCtxRetain gives error 46"),
        (CRASHING, after_the_install("/usr/sbin/rmmod nvidia; /usr/sbin/modprobe nvidia"), "gives error 719"),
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
        (NEW, "dpkg --purge nvidia-kernel-dkms", "its module is from none"),
        (NEW, "rm /var/lib/dpkg/info/libcuda1.list", "unknown means: no package and no runfile has /usr/lib/"),
        (NEW, "install /dev/null /usr/sbin/dkms", "has no headers, so DKMS would remove its module"),
        (NEW, "echo 2 >/run/gpu-mig", "it has MIG instances"),
        (
            NEW,
            f"apt-get install --yes libcuda1={OLDER}-1 nvidia-kernel-dkms={OLDER}-1 --allow-downgrades",
            "repair that first",
        ),
        (NEW, SECURE_BOOT, "the key with which DKMS signs is not enrolled"),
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
def test_a_containers_torch_keeps_its_node_from_an_older_driver(new_rack):
    node, container = node_with_containers(new_rack, 200)
    container.check(f"{HELPERS}\nold_env /srv/venv; SITE=$site; torch_is 2.14.1 \"'13.0'\"")

    assert "in pve1/200, torch is built for CUDA 13.0 in" in plan(new_rack, "--driver-version", OLDER)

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


@pytest.mark.slow
def test_under_secure_boot_an_enrolled_key_lets_it_move(new_rack):
    (node,) = node_with_containers(new_rack)
    node.check(f"{SECURE_BOOT}\nsed -i 's/is not/is already/' /usr/bin/mokutil")

    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {"pve1": "fixed"})


@pytest.mark.slow
def test_a_server_that_is_up_and_does_not_serve_undoes_the_move(new_rack):
    node, container = node_with_containers(new_rack, 200)
    health = f"{ASK} | grep -q {OLD} || {{ pkill -9 python3; false; }}"
    new_rack.inventory.write_text(new_rack.inventory.read_text() + f'health = {{ serve = "{health}" }}\n')
    serve(container)

    code, outcomes = operate(new_rack, "fix", "--driver-version", NEW)

    assert code == 1 and "on pve1/200, serve did not become healthy" in outcomes["pve1"]["reason"]
    assert versions(node, container) == {OLD} and container.check("systemctl is-active serve")


@pytest.mark.slow
def test_ubuntus_prebuilt_modules_move_to_another_branch_with_the_32_bit_libraries(new_rack):
    host = new_rack.add_host("gpu01", [drivers.UBUNTU], drivers.INSTALL_UBUNTUS)
    listing = "dpkg -l '*nvidia*' | grep ^ii; apt-mark showauto '.*nvidia.*'"
    before = host.check(listing)
    assert "with nothing in its place" in plan(new_rack, "--driver-version", "570")

    assert endings(operate(new_rack, "fix", "--driver-version", "595")) == (0, {"gpu01": "fixed"})
    assert versions(host) == {NEW} and "590" not in host.check(listing)
    assert "libnvidia-compute-595:i386" in host.check(listing) and "595-open-generic" in host.check(listing)

    assert endings(operate(new_rack, "rollback")) == (0, {"gpu01": "rolled back"})
    assert versions(host) == {OLD} and host.check(listing) == before


@pytest.mark.slow
def test_runfiles_are_fetched_once_and_checked_and_go_back(new_rack, monkeypatch, tmp_path):
    setup = drivers.run_runfile(OLD, "--allow-installation-with-running-driver")
    node = new_rack.add_node("pve1", [drivers.RUNFILES], setup)
    by_runfile = new_rack.add_container(node, 200, [drivers.RUNFILES], drivers.run_runfile(OLD, "--no-kernel-modules"))
    by_apt = new_rack.add_container(node, 201, [drivers.PACKAGES], drivers.install("libcuda1"))
    mirror = shutil.copytree(f"{drivers.RUNFILES.folder()}{drivers.FOLDER}", tmp_path / "mirror")
    monkeypatch.setenv("FLEETCUDA_RUNFILES", str(mirror))
    (mirror / f"NVIDIA-Linux-x86_64-{CRASHING}.run").write_text("cut short")
    assert "a runfile needs a whole version" in plan(new_rack, "--driver-version", "595")

    for version, reason in {CRASHING: "does not have the checksum", UNBUILDABLE: "Building kernel modules"}.items():
        assert reason in operate(new_rack, "fix", "--driver-version", version)[1]["pve1"]["reason"]
        assert versions(node, by_runfile, by_apt) == {OLD}
    (mirror / f"NVIDIA-Linux-x86_64-{OLD}.run").unlink()

    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {"pve1": "fixed"})
    assert versions(node, by_runfile, by_apt) == {NEW} and by_runfile.run("ls /lib/modules/*/updates").returncode

    assert endings(operate(new_rack, "rollback")) == (0, {"pve1": "rolled back"})
    assert versions(node, by_runfile, by_apt) == {OLD}
    assert fleetcuda("prune", new_rack.inventory, "--older-than", "0", "--yes").returncode == 0
    assert not any(each.check("ls /var/cache/fleetcuda") for each in (node, by_runfile, by_apt))


@pytest.mark.slow
def test_debians_real_packages_move_with_a_real_build(new_rack):
    host = host_with_debians_driver(new_rack)

    assert endings(operate(new_rack, "fix", "--driver-version", "535")) == (0, {"gpu01": "fixed"})

    assert f"nvidia-current/{drivers.REAL_NEW}" in host.check("dkms status | grep installed")
    assert versions(host) == {drivers.REAL_NEW} and drivers.REAL_OLD not in host.check("dpkg -l | grep ^ii")


@pytest.mark.slow
@pytest.mark.parametrize(("version", "ending", "ends_on"), [(NEW, "fixed", NEW), (UNBUILDABLE, "failed", OLD)])
def test_a_service_that_a_package_script_ends_is_started_again(new_rack, version, ending, ends_on):
    node, container = node_with_containers(new_rack, 200)
    serve(container)
    node.check(after_the_install("pct exec 200 -- systemctl kill -s KILL serve"))

    assert operate(new_rack, "fix", "--driver-version", version)[1]["pve1"]["status"] == ending

    assert versions(node, container) == {ends_on} and container.check("systemctl is-active serve")


@pytest.mark.slow
def test_a_container_that_cannot_go_back_does_not_break_its_node(new_rack):
    node, stuck, other = node_with_containers(new_rack, 200, 201)
    stuck.write("/etc/apt/apt.conf.d/99stuck", f'DPkg::Pre-Invoke {{"dpkg-query -W libcuda1 | grep -q {OLD}";}};')

    assert endings(operate(new_rack, "fix", "--driver-version", CRASHING)) == (1, {"pve1": "in doubt"})
    assert versions(node, other) == {OLD}

    stuck.check("rm /etc/apt/apt.conf.d/99stuck")
    assert operate(new_rack, "rollback")[0] == 0 and versions(node, stuck, other) == {OLD}


@pytest.mark.slow
def test_the_next_kernel_keeps_a_module(new_rack):
    newer = (
        "load-nvidia --install 6.8.0-86-generic; apt-get install --yes linux-modules-nvidia-590-open-6.8.0-86-generic"
    )
    new_rack.add_host("gpu01", [drivers.UBUNTU], drivers.INSTALL_UBUNTUS + newer)

    assert "6.8.0-86-generic, with nothing in its place" in plan(new_rack, "--driver-version", "595")
