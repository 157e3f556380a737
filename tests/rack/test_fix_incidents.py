"""The built-in playbooks, held against real builds."""

import json

import pytest

from tests.lab import builds, layers, practice
from tests.support.cases import HELPERS, build_case
from tests.support.cli import fleetcuda, surveyed
from tests.support.fixing import endings, fix_and_roll_back, operate, passes, planned, snapshot

FAILING = {
    "gpu04": builds.COMPILE_AND_LINK,
    "gpu05": builds.CMAKE_CONFIGURE,
    "gpu06": builds.TORCH_EXTENSION,
    **dict.fromkeys(["pve1/200", "pve1/201", "pve1/202"], builds.COMPILE_AND_LINK),
}
CURAND_GONE = practice.select(practice.CUDA_13_0) + practice.REMOVE_CURAND_HEADERS
NO_REPOSITORY = "; rm /var/lib/apt/lists/*Packages* /var/cache/apt/*.bin -f"


@pytest.mark.slow
def test_all_four_incidents_are_fixed_and_rolled_back(new_rack):
    practice.populate(new_rack)
    targets = [new_rack[name] for name in FAILING]
    before = list(map(snapshot, targets))
    assert fleetcuda("plan", new_rack.inventory).returncode == 1
    assert fleetcuda("fix", new_rack.inventory).returncode == 2
    assert list(map(snapshot, targets)) == before
    assert all(target.run("test -e /var/lib/fleetcuda").returncode for target in targets)
    drift = ("drift", new_rack.inventory, "--format", "json")
    fleetcuda(*drift)

    assert endings(operate(new_rack, "fix")) == (0, dict.fromkeys(FAILING, "fixed"))

    assert [name for name, build in FAILING.items() if not passes(new_rack[name], build)] == []
    assert new_rack["gpu06"].check("readlink -f /usr/local/cuda") == "/usr/local/cuda-12.8\n"
    assert {each["status"] for each in surveyed(new_rack.inventory).values()} == {"ok", "stopped"}
    changes = json.loads(fleetcuda(*drift).stdout)["changes"]
    assert {change["target"] for change in changes} == set(FAILING) and all(change["run"] for change in changes)
    fixed = list(map(snapshot, targets))
    assert operate(new_rack, "fix") == (0, {})
    assert list(map(snapshot, targets)) == fixed

    for name in ("pve1/200", "pve1/201"):
        new_rack[name].check(f"mount -t tmpfs none {layers.WHEEL_FOLDER}")  # undo needs no index
    assert endings(operate(new_rack, "rollback", controller="colleague")) == (0, dict.fromkeys(FAILING, "rolled back"))

    assert [snapshot(target) ^ was for target, was in zip(targets, before, strict=True)] == [set()] * len(targets)
    assert [name for name, build in FAILING.items() if passes(new_rack[name], build)] == []


@pytest.mark.parametrize(
    ("case", "playbooks"),
    [
        pytest.param("curand-borrowed-and-dangling", ["complete-headers"], marks=pytest.mark.slow),
        ("default-link-dangling", ["set-default-toolkit"]),
        pytest.param("named-among-several-environments", ["install-toolkit", "select-toolkit"], marks=pytest.mark.slow),
        pytest.param("nvcc-beside-the-compiler-beats-path", ["select-toolkit"], marks=pytest.mark.slow),
        ("service-differs-from-login", ["select-toolkit"]),
        pytest.param("environment-made-under-umask-002", ["select-toolkit"], marks=pytest.mark.slow),
        pytest.param("wrapper-misleads-torch", ["select-toolkit"], marks=pytest.mark.slow),
        pytest.param("one-curand-header-short", ["complete-headers"], marks=pytest.mark.slow),
        pytest.param("no-libcuda-name", ["add-link-names"], marks=pytest.mark.slow),
        pytest.param("flashinfer-without-toolkit", ["install-toolkit", "select-toolkit"], marks=pytest.mark.slow),
        pytest.param("only-compiler-and-runtime-under-flashinfer", ["complete-headers"], marks=pytest.mark.slow),
    ],
)
def test_a_case_is_fixed_and_rolled_back(new_rack, case, playbooks):
    target = build_case(new_rack, case)
    assert planned(new_rack) == playbooks

    def has_no_error():
        assert surveyed(new_rack.inventory)[target.name]["status"] != "error"

    fix_and_roll_back(new_rack, target, between=has_no_error)


@pytest.mark.parametrize(
    ("setup", "arguments", "playbook"),
    [
        (NO_REPOSITORY, [], "copy-headers"),
        pytest.param(
            NO_REPOSITORY + f"; chown -R nobody {layers.PIP_CUDA_HOME}/include",
            [],
            "fetch-headers",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "",
            ["--playbook", "borrow-headers", "--param", "source=/usr/local/cuda-12.8/include"],
            "borrow-headers",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["wheel on the host", "wheel from the index", "links when asked"],
)
def test_other_sources_of_headers(new_rack, setup, arguments, playbook):
    own = "\necho '// mine' >/usr/local/cuda/include/curand_mtgp32_host.h"
    host = new_rack.add_host("a", [layers.toolkits("12.8", "13.0"), layers.FLASHINFER], CURAND_GONE + own + setup)
    assert planned(new_rack, *arguments) == [playbook]

    def is_whole():
        assert passes(host)
        links = host.check("find /usr/local/cuda/include/ -name 'curand*' -type l").split()
        assert len(links) == (16 if arguments else 0)
        assert host.check("cat /usr/local/cuda/include/curand_mtgp32_host.h") == "// mine\n"

    fix_and_roll_back(new_rack, host, *arguments, between=is_whole)


@pytest.mark.slow
def test_include_first_verifies_with_matching_headers_and_not_with_the_bundled_cccl(new_rack):
    side = f"{layers.VENV}/bin/pip install --no-deps --target /opt/side nvidia-cuda-runtime==13.2.75"
    setup = practice.select(layers.PIP_CUDA_HOME) + practice.ADD_LINK_NAMES + side
    host = new_rack.add_host("a", [practice.NEWER_COMPILER], setup)
    bundled = f"{layers.VENV}/lib/python3.11/site-packages/flashinfer/data/cccl/libcudacxx/include"
    before = snapshot(host)

    code, outcomes = operate(new_rack, "fix", "--playbook", "include-first", "--param", f"folder={bundled}")

    assert (code, outcomes["a"]["status"], snapshot(host) ^ before) == (1, "failed", set())
    assert "headers are incompatible" in outcomes["a"]["output"]

    matching = ("--playbook", "include-first", "--param", "folder=/opt/side/nvidia/cu13/include")
    assert endings(operate(new_rack, "fix", *matching)) == (0, {"a": "fixed"})
    assert passes(host)


def test_a_fix_that_something_unseen_overrides_is_undone(new_rack):
    setup = "echo 'for name in HOME; do export CUDA_$name=/usr/local/cuda-12.8; done' >>~/.bashrc"
    host = new_rack.add_host("a", [layers.toolkits("12.8", "13.0"), layers.TORCH], setup)
    before = snapshot(host)

    code, outcomes = operate(new_rack, "fix")

    assert (code, outcomes["a"]["status"], snapshot(host) ^ before) == (1, "failed", set())
    assert "CUDA_HOME=/usr/local/cuda-12.8" in outcomes["a"]["reason"]


def test_a_build_that_fails_for_no_known_reason_undoes_the_fix_and_shows_in_a_deep_survey(new_rack):
    spoil = "\nsed -i '1i #error spoiled by hand' /usr/local/cuda/include/cuda_fp16.h"
    host = new_rack.add_host(
        "a", [layers.toolkits("13.0")], "echo 'export CUDA_HOME=/usr/local/cuda' >>~/.bashrc" + spoil
    )
    before = snapshot(host)

    code, outcomes = operate(new_rack, "fix")

    assert (code, outcomes["a"]["status"], snapshot(host) ^ before) == (1, "failed", set())
    assert "spoiled by hand" in outcomes["a"]["output"]
    deep = {each["code"]: each for each in surveyed(new_rack.inventory, "--deep")["a"]["findings"]}
    assert "spoiled by hand" in str(deep["build-check-failed"]["evidence"])


@pytest.mark.parametrize("installer", [pytest.param("borrowed pip", marks=pytest.mark.slow), "uv"])
def test_wheels_go_in_as_the_owner_where_there_is_no_pip(new_rack, installer):
    setup = f"""{HELPERS}
        useradd -m -s /bin/bash ann
        su ann -c 'python3 -m venv ~/env && cd ~/env &&
            bin/python -m pip install -q "cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.0.3" &&
            bin/python -m pip install -q -U nvidia-nvvm && bin/python -m pip uninstall -qy pip'
        echo 'export CUDA_HOME="$HOME/env/lib/python3.11/site-packages/nvidia/cu13"' >>~ann/.profile
        echo 'PATH=$CUDA_HOME/bin:$PATH' >>~ann/.profile
    """
    host = new_rack.add_host("a", [layers.UV] if installer == "uv" else [], setup, users=["ann"])

    def is_anns():
        assert host.check("find ~ann ! -user ann") == ""
        assert (
            host.check("cat ~ann/env/lib/*/site-packages/nvidia_nvvm-13.0.88.dist-info/INSTALLER").strip() in installer
        )

    fix_and_roll_back(new_rack, host, between=is_anns)


def test_a_toolkit_that_would_bring_a_driver_is_refused(new_rack):
    new_rack.add_host("a")
    result = fleetcuda("plan", new_rack.inventory, "--playbook", "complete-headers", "--param", "packages=cuda-13-0")
    assert result.returncode == 3
    assert "would touch the driver (cuda-drivers)" in result.stdout


def test_the_default_link_moves_only_when_asked(new_rack):
    host = new_rack.add_host("a", [layers.toolkits("12.8")])
    arguments = ("--playbook", "install-toolkit", "--param", "release=13.0", "--param", "make_default=true")

    def has_moved():
        assert host.check("readlink -f /usr/local/cuda") == "/usr/local/cuda-13.0\n"

    fix_and_roll_back(new_rack, host, *arguments, between=has_moved)


def test_a_baseline_is_met(new_rack):
    host = new_rack.add_host("a", [layers.toolkits("13.0", "13.2")], practice.select(practice.CUDA_13_0))
    new_rack.inventory.with_name("baseline.toml").write_text('version = 1\n[[wanted]]\nnvcc = ">=13.2"\ndriver = "600"')
    new_rack.inventory.write_text('baseline = "baseline.toml"\n' + new_rack.inventory.read_text())

    def departs_only_in_the_driver():
        findings = surveyed(new_rack.inventory)["a"]["findings"]
        assert [each["subject"] for each in findings if each["code"] == "baseline-departure"] == ["driver"]

    fix_and_roll_back(new_rack, host, between=departs_only_in_the_driver)


def test_busy_gpus_stale_modules_and_restarts(new_rack):
    cache = "/root/.cache/flashinfer/0.7.6/120f/cached_ops"
    setup = f"""{practice.select(layers.PIP_CUDA_HOME)}{practice.serve(layers.PIP_CUDA_HOME)}
        mkdir -p {cache}/failed {cache}/foreign; touch {cache}/failed/build.ninja {cache}/foreign/foreign.so
        echo 'cuda_home = /opt/elsewhere' >{cache}/foreign/build.ninja
        cp -r /root/.cache/flashinfer/0.7.6 /root/.cache/flashinfer/0.5.0
    """
    node = new_rack.add_node("pve1", health={"sglang": "echo asked >>/tmp/health; test $(wc -l </tmp/health) -ge 2"})
    container = new_rack.add_container(node, 200, [practice.NEWER_CICC], setup)

    def pid():
        return container.check("systemctl show -p MainPID sglang")

    first = pid()
    node.write("/run/gpu-apps", "4242 9000 trainer\n")
    code, outcomes = operate(new_rack, "fix")
    assert (code, outcomes["pve1/200"]["reason"][:26]) == (3, "busy: trainer on the GPUs.")

    assert endings(operate(new_rack, "fix", "--force", "--restart-services")) == (0, {"pve1/200": "fixed"})
    second = pid()
    assert second != first and container.check("cat /tmp/health") == "asked\nasked\n"
    assert [name[:16] for name in container.check(f"ls {cache}").split()] == ["failed.fleetcuda", "foreign.fleetcud"]
    assert container.check(f"ls {cache.replace('0.7.6', '0.5.0')}").split() == ["failed", "foreign"]

    container.check(f"mkdir {cache}/failed")
    assert endings(operate(new_rack, "rollback", "--force")) == (0, {"pve1/200": "rolled back"})
    assert pid() == second and container.run(f"test -e {cache}/failed/build.ninja").returncode == 0
