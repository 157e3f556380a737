"""`fleetcuda build`, with real compilers and installers. Each result is judged by the person's own import."""

import json
import signal

import pytest

from tests.lab import layers, practice
from tests.support import projects
from tests.support.cases import HELPERS
from tests.support.cli import fleetcuda
from tests.support.fixing import endings, operate, snapshot, start

BUILDER = [layers.toolkits("13.0"), layers.TORCH]
SELECTED = practice.select(practice.CUDA_13_0)
IMPORT = "/srv/venv/bin/python -B -c 'import torch, fast_ops, tabulate'"


def builds_on(target):
    """The user id of each build that has started there."""
    return target.run("cat /tmp/builds").stdout.split()


def test_one_build_serves_a_host_and_a_container_and_is_kept_for_the_next(new_rack, tmp_path):
    strong = new_rack.add_host("strong", BUILDER, SELECTED)
    container = new_rack.add_container(new_rack.add_node("pve1"), 200, [layers.TORCH])
    project, before = projects.torch_extension(tmp_path / "project"), snapshot(container)

    assert endings(operate(new_rack, "build", project)) == (0, {"strong": "fixed", "pve1/200": "fixed"})

    for target in (strong, container):
        target.check(IMPORT)
    assert (builds_on(strong), builds_on(container)) == (["0"], [])
    code = strong.check(f"grep -aoE 'arch sm_[0-9]+' {layers.SITE}/fast_ops/_C*.so | sort -u")
    assert code == "arch sm_120\n"
    assert (
        strong.check("ls -A /var/tmp /var/lib/fleetcuda/builds; ls -A /srv/venv | grep fleetcuda || :").count(
            "fleetcuda"
        )
        == 1
    )

    assert endings(operate(new_rack, "rollback")) == (0, {"strong": "rolled back", "pve1/200": "rolled back"})
    assert container.run(IMPORT).returncode != 0 and snapshot(container) ^ before == set()

    (project / "kernel.cu").touch()
    again = operate(new_rack, "build", project, "--limit", "pve1/200", "--transport", "openssh")
    assert endings(again) == (0, {"pve1/200": "fixed"}) and builds_on(strong) == ["0"]
    assert endings(operate(new_rack, "build", project, "--limit", "pve1/200")) == (0, {})


@pytest.mark.slow
def test_a_users_wheel_serves_only_that_user(new_rack, tmp_path):
    own = "python3 -m venv --without-pip /srv/env; ln -s $SITE/* /srv/env/lib/python3.11/site-packages"
    own += "; touch /tmp/builds; chmod 666 /tmp/builds"
    keys = {"user": "admin", "sudo": True}
    admin = "useradd -m admin; echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin"
    anns = f"{HELPERS}\n{admin}; user ann; {own}; chown -hR ann /srv/env\n"
    first = new_rack.add_host("first", BUILDER, anns + SELECTED, **keys)
    second = new_rack.add_host("second", [layers.TORCH], anns, **keys)
    roots = new_rack.add_host("roots", [layers.TORCH], f"{HELPERS}\n{own}")

    code, outcomes = operate(new_rack, "build", projects.torch_extension(tmp_path), "--python", "/srv/env")

    assert endings((code, outcomes)) == (1, {"first": "fixed", "second": "fixed"})
    assert builds_on(first) == [first.check("id -u ann").strip()]
    second.check("su ann -c \"/srv/env/bin/python -c 'import torch, fast_ops'\"")
    assert second.check("find /srv/env ! -user ann") == ""
    assert roots.run("/srv/env/bin/python -c 'import fast_ops'").returncode != 0


@pytest.mark.slow
@pytest.mark.parametrize("path", [f"{practice.CUDA_13_0}/include/cuda.h", "/usr/local/include", layers.WHEEL_FOLDER])
def test_root_does_not_build_with_what_a_user_can_change(new_rack, tmp_path, path):
    host = new_rack.add_host("host", BUILDER, f"{SELECTED}\nuseradd ann; chown ann {path}")

    result = fleetcuda(
        "build", new_rack.inventory, projects.torch_extension(tmp_path / "p"), "-y", "--state-dir", tmp_path
    )

    assert (result.returncode, builds_on(host)) == (1, []) and "others can change" in result.stdout


@pytest.mark.slow
def test_a_build_outlives_its_controller_and_is_joined(new_rack, tmp_path):
    host = new_rack.add_host("host", BUILDER, f"{SELECTED}\ntouch /tmp/gate")
    project = projects.torch_extension(tmp_path)
    controller = start(new_rack, "build", project)
    host.check("timeout 120 sh -c 'until [ -e /tmp/builds ]; do sleep 0.1; done'")
    controller.send_signal(signal.SIGKILL)
    controller.communicate()

    joining = start(new_rack, "build", project)
    assert any("joining its build" in line for line in joining.stdout)
    host.check("for pid in $(pgrep -f '^sshd: root'); do kill $pid; done")
    assert any("connecting again" in line for line in joining.stdout)
    host.check("rm /tmp/gate")

    assert joining.wait(300) == 0 and builds_on(host) == ["0"], joining.communicate()
    joining.communicate()
    host.check(IMPORT)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"kernel.cu": "#include <curand.h>"}, "headers-missing"),
        ({"kernel.cu": "int typo = ;"}, "expected an expression"),
        ({"fast_ops/__init__.py": "", "module.cpp": "void gone(); auto kept = gone;"}, "undefined symbol"),
        ({"fast_ops/__init__.py": "import absent"}, "No module named 'absent'"),
    ],
)
def test_a_failure_is_explained_and_installs_nothing(new_rack, tmp_path, files, said):
    host = new_rack.add_host("host", BUILDER, SELECTED + practice.REMOVE_CURAND_HEADERS)
    project = projects.torch_extension(tmp_path / "project", **files)

    result = fleetcuda("build", new_rack.inventory, project, "--yes", "--state-dir", tmp_path)

    assert result.returncode == 1 and said in result.stdout, result.stdout
    assert host.check(f"ls {layers.SITE} /var/tmp | grep -e fast -e tabulate -e fleetcuda || :") == ""


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_cmake_project_from_the_index_gets_its_tools_beside_the_environment(new_rack, tmp_path, installer):
    stack = [*BUILDER, layers.BUILD_TOOLS, *[layers.UV] * (installer == "uv")]
    host = new_rack.add_host("host", stack, f"rm -r {layers.SITE}/pip* /etc/pip.conf" if installer == "uv" else "")
    for file in projects.cmake_project(tmp_path / "project").rglob("*.*"):
        host.write(f"/root/fast_ops-1.0/{file.relative_to(tmp_path / 'project')}", file.read_text())
    host.check(f"cd /root && tar -czf {layers.WHEEL_FOLDER}/fast_ops-1.0.tar.gz fast_ops-1.0")

    result = fleetcuda("build", new_rack.inventory, "fast-ops>=1", "-y", "--state-dir", tmp_path, "--format", "json")

    assert (result.returncode, json.loads(result.stdout)["builds"][0]["built_on"]) == (0, "host"), result.stderr
    host.check("/srv/venv/bin/python -c 'import fast_ops'")
    assert "scikit" not in host.check(f"ls {layers.SITE}")
