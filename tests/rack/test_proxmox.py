"""Containers as Proxmox starts them. The verdicts are held against the container's own nvidia-smi."""

import pytest

from tests.lab import layers
from tests.support.cases import HELPERS
from tests.support.cli import codes, surveyed
from tests.support.fixing import fix_and_roll_back

CONFIG = "/etc/pve/lxc/200.conf"
NO_ALLOW_LINES = f"sed -i --follow-symlinks /devices.allow/d {CONFIG}"


def started_with(rack, edit, stack=(), setup="", **how):
    node = rack.add_node("pve1")
    container = rack.add_container(node, 200, stack, setup, running=False, **how)
    node.check(edit)
    return node, container


def finding_codes(rack):
    return codes(surveyed(rack.inventory)["pve1/200"])


def test_an_unprivileged_container_needs_no_allow_line_and_trusts_what_is_bound_in(new_rack):
    bind = f"echo 'lxc.mount.entry: /usr/bin/nvidia-smi usr/bin/nvidia-smi none bind' >>{CONFIG}"
    node, container = started_with(new_rack, f"{NO_ALLOW_LINES}; {bind}", unprivileged=True)
    container.start()
    node.check("pct exec 200 -- nvidia-smi -L")
    assert container.check("stat -c %U /usr/bin/nvidia-smi") == "nobody\n"

    seen = surveyed(new_rack.inventory)["pve1/200"]
    assert (seen["status"], seen["unchecked"], seen["facts"]["driver_state"]["smi"]["gpus"]) == ("ok", [], 2)

    container.check("install -o nobody /usr/bin/nvidia-smi /usr/local/bin")
    assert "others can change it" in str(surveyed(new_rack.inventory)["pve1/200"]["unchecked"])


@pytest.mark.slow
def test_an_unprivileged_container_is_fixed_and_rolled_back(new_rack):
    setup = f"{HELPERS}\nlogin 'export CUDA_HOME=/gone'"
    container = new_rack.add_container(
        new_rack.add_node("pve1"), 200, [layers.toolkits("13.0")], setup, unprivileged=True
    )

    fix_and_roll_back(new_rack, container)


@pytest.mark.parametrize(
    "edit",
    [NO_ALLOW_LINES, pytest.param(f"sed -i --follow-symlinks s/cgroup2/cgroup/ {CONFIG}", marks=pytest.mark.slow)],
)
def test_a_privileged_container_that_is_allowed_nothing_and_the_advice_for_it(new_rack, edit):
    node, container = started_with(new_rack, edit)
    container.start()
    assert node.run("pct exec 200 -- nvidia-smi -L").returncode
    (finding,) = surveyed(new_rack.inventory)["pve1/200"]["findings"]
    assert finding["code"] == "container-cgroup-stale"

    node.check(f"sed -i --follow-symlinks /mount.entry/d {CONFIG}; ln -s /bin/true /usr/bin/nvidia-modprobe")
    node.check("\n".join(line[2:] for line in finding["remedy"] if line.startswith("$ ")))

    assert "GPU 1" in node.check("pct exec 200 -- nvidia-smi -L") and finding_codes(new_rack) == []
    assert "ExecStartPre=-/bin/sh" in node.check("cat /etc/systemd/system/pve-guests.service.d/*")
    node.check("pct stop 200; rm /dev/nvidia-uvm")
    assert "does not exist" in node.run("pct start 200").stderr


@pytest.mark.slow
def test_a_container_from_an_oci_image_is_judged_by_its_main_process(new_rack):
    image = f"printf 'entrypoint: /bin/sleep 999\\nenv: PATH=/usr/bin\\0CUDA_VISIBLE_DEVICES=7\\n' >>{CONFIG}"
    node, _ = started_with(new_rack, image)
    node.check("pct start 200")

    (finding,) = surveyed(new_rack.inventory)["pve1/200"]["findings"]

    assert (finding["code"], finding["workloads"]) == ("gpus-hidden", ["the main process"])
