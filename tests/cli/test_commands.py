import json
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from fleetcuda.probe import load_probes, parse_facts
from tests.support.cli import fleetcuda, surveyed
from tests.support.sshd import free_port

ROOT = Path(__file__).parents[2]
LOCAL = ROOT / "inventories/local.toml"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="targets run Linux")


def test_init_writes_a_valid_inventory_and_never_overwrites(tmp_path):
    assert fleetcuda("init", cwd=tmp_path).returncode == 0
    assert "1 target" in fleetcuda("validate", "inventory.toml", cwd=tmp_path).stdout
    (tmp_path / "inventory.toml").write_text("mine")
    assert fleetcuda("init", cwd=tmp_path).returncode == 2
    assert (tmp_path / "inventory.toml").read_text() == "mine"


def test_validate_shows_a_selection():
    result = fleetcuda("validate", ROOT / "inventories/example.toml", "--limit", "inference,!gpu[03-16]")
    assert result.stdout.splitlines()[1] == "  gpu[01-02],pve1/200"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["survey", "missing.toml"], "missing.toml: No such file"),
        (["validate", ROOT], "Is a directory"),
        (["survey", LOCAL, "--limit", "locahost"], 'Did you mean "localhost"?'),
        (["show", LOCAL, "other"], "matches no target"),
        (["survey", LOCAL, "--format", "yaml"], "yaml"),
        (["survey", LOCAL, "-K"], "no password was given"),
        (["explain", "header-missing"], 'Did you mean "headers-missing"?'),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    result = fleetcuda(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_explain():
    assert "never reads CUDA_HOME" in fleetcuda("explain", "nvcc-conflict").stdout
    log = "ptxas fatal : Unsupported .version 9.2; current version is '9.0'\nld: cannot find -lcudart"
    causes = json.loads(fleetcuda("explain", "--log", "-", "--format", "json", stdin=log).stdout)["causes"]
    assert [cause["code"] for cause in causes] == ["compiler-parts-mismatch", "link-libraries-missing"]


@on_linux
def test_the_printed_script_runs():
    output = subprocess.run(["sh", "-s"], input=fleetcuda("script").stdout, capture_output=True, text=True, check=True)
    assert (
        parse_facts(output.stdout, load_probes()).system.kernel
        == Path("/proc/sys/kernel/osrelease").read_text().strip()
    )


@on_linux
def test_a_users_probe_is_a_fact_and_a_column(tmp_path):
    playbook = tmp_path / "site.toml"
    playbook.write_text('[[probes]]\nname = "answer"\nrun = "echo $((6 * 7))"\ncolumn = "The answer"')

    assert surveyed(LOCAL, "--playbook", playbook)["localhost"]["facts"]["custom"] == {"answer": "42"}
    header, row = fleetcuda("survey", LOCAL, "--playbook", playbook).stdout.splitlines()[:2]
    assert row[header.index("THE ANSWER") :].startswith("42")


@on_linux
def test_hosts_that_fail_cost_only_their_own_rows(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        (tmp_path / "inventory.toml").write_text(f"""
            defaults = {{ address = "127.0.0.1", ssh_config = "/dev/null" }}
            hosts = [
                {{ name = "closed", port = {free_port()}, containers = [200] }},
                {{ name = "silent", port = {silent.getsockname()[1]} }},
                {{ name = "here", transport = "local" }},
            ]""")
        options = ("--connect-timeout", 1, "--fail-on", "never", "--format", "json")
        result = fleetcuda("survey", tmp_path / "inventory.toml", *options, HOME=str(tmp_path))

    closed, container, silent, here = json.loads(result.stdout)["targets"]
    assert (result.returncode, result.stderr) == (3, "")
    assert [each["status"] for each in (closed, container, silent)] == ["unreachable"] * 3
    assert container["reason"].startswith("its node: connection refused")
    assert here["facts"]["system"]["kernel"]


def test_a_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    where = subprocess.run(
        [sys.executable, "-c", "from fleetcuda.resources import playbooks_folder as f; print(f())"],
        cwd=tmp_path / "site",
        capture_output=True,
        text=True,
    )
    assert where.stdout.startswith(str(tmp_path))
    assert "fc_section toolkits" in fleetcuda("script", cwd=tmp_path / "site").stdout
    assert fleetcuda("init", cwd=tmp_path / "site").returncode == 0
