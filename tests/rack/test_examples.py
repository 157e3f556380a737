"""The files in examples/: a real fabfile under the real fab, and the Python API."""

import subprocess
import sys
from pathlib import Path

import pytest

from fleetcuda import api, fabric
from tests.lab import layers
from tests.support.cli import command_environment, fleetcuda

EXAMPLES = Path(__file__).parents[2] / "examples"


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=command_environment(**variables), input="", capture_output=True, text=True)


def fab(*arguments, **variables):
    return python("-B", "-m", "fabric", "--search-root", EXAMPLES, *arguments, **variables)


def test_a_group_of_hosts_and_containers_and_an_imported_task(rack):
    selection = ("--inventory", rack.inventory, "--limit")
    result = fab("release", *selection, "gpu01,pve1,!pve1/[201-203]", "survey", *selection, "gpu04")
    assert result.stdout.splitlines()[:3] == ["gpu01 gpu01 12", "pve1 pve1 12", "pve1/200 ct200 12"]
    assert "headers-missing" in result.stdout
    assert (result.returncode, result.stderr) == (1, "")


def test_a_container_is_never_taken_for_its_node(rack):
    with fabric.group(rack.inventory, "pve1/200") as (container,):
        with container.cd("/srv"):
            result = container.run('echo "$PWD $A $CUDA_HOME"; exit 5', env={"A": "b"}, warn=True, in_stream=False)
        assert (result.stdout, result.exited) == ("/srv b \n", 5)
        with pytest.raises(NotImplementedError, match="would act on its node"):
            container.put(__file__, "/tmp/file")


@pytest.mark.slow
def test_tasks_follow_fabs_own_hosts_and_config(rack, tmp_path):
    home = rack.home(tmp_path)
    result = fab("-H", "gpu01", "survey", **home)
    assert (result.returncode, "1 target: 1 ok" in result.stdout) == (0, True)
    assert fab("survey", **home).returncode == 2
    (tmp_path / ".fabric.yml").write_text(f"fleetcuda:\n  inventory: {rack.inventory}\n")
    assert "nvcc-not-found" in fab("show", "gpu05", **home).stdout
    assert "select-toolkit" in fab("-H", "gpu05", "plan", **home).stdout


def test_the_api_example_leaves_a_sound_target_alone(rack):
    result = python(EXAMPLES / "fix_errors.py", rack.inventory, "pve1,!pve1/*")
    assert (result.returncode, result.stdout, result.stderr) == (0, "pve1 ok\n", "")


@pytest.mark.slow
def test_the_api_example_fixes_a_host(new_rack):
    setup = "echo 'export CUDA_HOME=/usr/local/cuda-12.1' >/etc/profile.d/a.sh"
    host = new_rack.add_host("gpu01", [layers.toolkits("13.0")], setup, transport="openssh")
    result = python(EXAMPLES / "fix_errors.py", new_rack.inventory)
    first, *_, last = result.stdout.splitlines()
    assert (result.returncode, result.stderr) == (0, "")
    assert first.startswith("gpu01 error") and "cuda-home-invalid" in first and last.startswith("gpu01 fixed")
    assert host.run("echo $CUDA_HOME", login=True).stdout.strip() == "/usr/local/cuda-13.0"


@pytest.mark.slow
async def test_the_api_and_the_command_share_their_guards_and_journals(new_rack, tmp_path):
    host, inventory = new_rack.add_host("gpu01"), api.load(new_rack.inventory)
    step = 'name = "mark"\n[[steps]]\naction = "run"\nrun = "touch $path"\nverify = "test -e $path"\n'
    (tmp_path / "once.toml").write_text(step + "irreversible = true")
    (tmp_path / "mark.toml").write_text(step + 'undo = "rm $path"')

    planned = await api.plan(inventory, playbook=tmp_path / "once.toml", params={"path": "/marked"})
    with pytest.raises(api.InputError, match="cannot be undone"):
        await api.apply(inventory, planned.plan)
    with pytest.raises(api.InputError, match="matches no target"):
        await api.survey(inventory, "gpu02")

    planned = await api.plan(inventory, playbook=tmp_path / "mark.toml", params={"path": "/marked"})
    applied = await api.apply(inventory, planned.plan)
    host.check("test -e /marked")
    assert fleetcuda("rollback", new_rack.inventory, applied.run, "--yes").returncode == 0
    host.check("test ! -e /marked")
