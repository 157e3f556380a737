"""Fixing through the system's ssh, whose processes are not the controller's own."""

import subprocess
import sys

import pytest

from tests.support.cli import command_environment, exit_status, fleetcuda, on_a_terminal

pytestmark = pytest.mark.slow

PLAYBOOK = """
name = "mark"
[[steps]]
action = "run"
run = "touch /begun; until [ -e /go ]; do sleep 0.1; done; touch /marked"
undo = "rm /marked"
verify = "test -e /marked"
"""


@pytest.fixture
def fix(new_rack, tmp_path):
    """The arguments that mark gpu01, which is behind a bastion."""
    bastion = new_rack.add_host("bastion", gpu=False)
    new_rack.add_host("gpu01", gpu=False, transport="openssh", jump=f"root@127.0.0.1:{bastion.port}")
    (tmp_path / "mark.toml").write_text(PLAYBOOK)
    return ["fix", new_rack.inventory, "--limit", "gpu01", "--playbook", tmp_path / "mark.toml", "--yes"]


def wait_until_begun(host):
    host.check("timeout 120 sh -c 'until [ -e /begun ]; do sleep 0.1; done'")


def test_ctrl_c_reaches_no_ssh_so_the_host_is_finished(new_rack, fix):
    terminal = on_a_terminal(*fix)
    terminal.expect("run 2")
    wait_until_begun(new_rack["gpu01"])
    terminal.sendintr()
    terminal.expect("stopping")
    new_rack["gpu01"].check("touch /go")
    assert exit_status(terminal) == 0
    new_rack["gpu01"].check("test -e /marked")


def test_a_killed_controller_frees_its_lock(new_rack, fix, tmp_path_factory):
    variables = command_environment(TMPDIR=str(tmp_path_factory.mktemp("t")))
    controller = subprocess.Popen([sys.executable, "-m", "fleetcuda", *fix], env=variables, stdin=subprocess.DEVNULL)
    wait_until_begun(new_rack["gpu01"])
    controller.kill()
    controller.wait()
    new_rack["gpu01"].check("touch /go; flock -w 60 /var/lib/fleetcuda/lock true")
    assert fleetcuda("resume", new_rack.inventory, "--yes").returncode == 0
    new_rack["gpu01"].check("test -e /marked")
