"""Follows each guide to the letter, as a user whose SSH config knows the rack's hosts."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.lab import layers, practice
from tests.support import guides
from tests.support.cli import command_environment, exit_status, on_a_terminal, surveyed
from tests.support.fixing import endings, operate

# The practice hosts that a guide changes, if any, and what its reader must get to see.
GUIDES = {
    "first-survey": ((), ["gpu[01-03]", "--transport=openssh too", "inventory.toml is valid: 6 targets"]),
    "fixing-a-rack": (("gpu01", "gpu02", "gpu03", "gpu04", "gpu05"), ["2 fixed", "5 ok", "2 rolled back"]),
    "nightly-drift": (("gpu01", "gpu02", "gpu03"), ["fail on gpu02", "/usr/local/cuda-12.1", "enable --now"]),
    "writing-a-playbook": (("gpu01",), ["1 fixed", "NCCL", "1 rolled back"]),
    "from-broken-to-built": (("gpu06",), ["torch-toolkit-mismatch", "built  causal_conv1d", "1.7.0\n"]),
    "proxmox": ((), ["header-version-mismatch", "pve1/[200-203]  exit 0\n  active", "nvidia_cuda_nvcc-13.2"]),
    "on-a-host": ((), ["+ gpu01: sh: probes system"]),
}


def test_every_guide_is_followed():
    assert set(guides.names()) == GUIDES.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", GUIDES)
def test_a_guide(name, request, tmp_path, monkeypatch):
    changed, expected = GUIDES[name]
    rack = request.getfixturevalue("new_rack" if changed else "rack")
    for host in changed:
        _, _, stack, setup = practice.HOSTS[host]
        rack.add_host(
            host, stack + [layers.BUILD_TOOLS, layers.sdist("causal-conv1d", "1.7.0")] * ("built" in name), setup
        )
    variables = rack.home(tmp_path)
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), variables["PATH"]])
    monkeypatch.chdir(tmp_path)
    for file, text in guides.files(name).items():
        Path(file).write_text(text)

    seen = ""
    for line, status in guides.commands(name):
        if line.startswith("fleetcuda shell"):
            terminal = on_a_terminal(*shlex.split(line, comments=True)[1:], **variables)
            terminal.expect("> ")
            terminal.sendline('test -x "$CUDA_HOME/bin/nvcc"; exit')
            assert exit_status(terminal) == status, line
        else:
            options = {"env": command_environment(**variables), "capture_output": True, "text": True}
            result = subprocess.run(["bash", "-c", line], input="", check=False, **options)
            assert result.returncode == status, f"{line}\n{result.stdout}{result.stderr}"
            seen += result.stdout + result.stderr
    assert [words for words in expected if words not in seen] == [], seen


def test_the_architectures_example_of_a_new_rule_works_as_written(new_rack, tmp_path):
    root = Path(__file__).parents[2]
    for part in ("fleetcuda", "playbooks"):
        shutil.copytree(root / part, tmp_path / part)
    (tmp_path / "tests/cases").mkdir(parents=True)
    blocks = re.findall(
        r"^```\w+\n# (\S+)\n(.*?)^```", (root / "ARCHITECTURE.md").read_text(), re.MULTILINE | re.DOTALL
    )
    for name, text in blocks:
        with (tmp_path / name).open("a") as file:
            file.write(f"\n{text}")
    cases = tomllib.loads((tmp_path / blocks[-1][0]).read_text())
    for name, case in cases.items():
        new_rack.add_host(name, setup=case["setup"])

    def findings():
        seen = surveyed(new_rack.inventory, cwd=tmp_path)
        return [[f"{each['severity']} {each['code']}" for each in seen[name]["findings"]] for name in cases]

    assert findings() == [case["findings"] for case in cases.values()] != [[], []]
    assert endings(operate(new_rack, "fix", cwd=tmp_path)) == (0, {"inductor-cache-of-root": "fixed"})
    assert findings() == [[], []]
