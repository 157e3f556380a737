"""Public projects from their sdists, and real builds of torch. `make real-projects` runs these."""

import pytest

from tests.lab import layers, practice
from tests.support import projects
from tests.support.cli import codes, fleetcuda, surveyed
from tests.support.fixing import endings, operate, start

pytestmark = pytest.mark.slow

PYTHON = f"{layers.VENV}/bin/python -B"


def test_causal_conv1d_is_built_once_and_imported_on_three_targets(new_rack):
    index = [layers.TORCH, layers.BUILD_TOOLS, layers.sdist("causal-conv1d", "1.7.0")]
    builder = new_rack.add_host("builder", [layers.toolkits("13.0"), *index], practice.select(practice.CUDA_13_0))
    with_uv = new_rack.add_host("with-uv", [*index, layers.UV], f"rm -r {layers.SITE}/pip* /etc/pip.conf")
    container = new_rack.add_container(new_rack.add_node("pve1"), 200, index)

    controller = start(new_rack, "build", "causal-conv1d==1.7.0")
    said = controller.communicate()[0]

    assert controller.returncode == 0 and said.count("built  causal_conv1d") == 1 and "compiling [" in said, said
    for target in (builder, with_uv, container):
        target.check(f"{PYTHON} -c 'from causal_conv1d import causal_conv1d_fn'")
    assert (
        container.check(f"grep -aoE 'arch sm_[0-9]+' {layers.SITE}/causal_conv1d_cuda*.so | sort -u") == "arch sm_120\n"
    )


def test_a_conda_environment_gets_a_wheel(new_rack, tmp_path):
    host = new_rack.add_host("host", [layers.toolkits("13.0"), layers.CONDA_PYTHON, layers.BUILD_TOOLS])
    project = projects.cmake_project(tmp_path)
    lists = project / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("import torch", "import sys"))

    assert endings(operate(new_rack, "build", project, "--python", layers.CONDA_PREFIX)) == (0, {"host": "fixed"})
    host.check(f"{layers.CONDA_PREFIX}/bin/python -c 'import fast_ops'")

    assert endings(operate(new_rack, "rollback")) == (0, {"host": "rolled back"})
    assert host.run(f"{layers.CONDA_PREFIX}/bin/python -c 'import fast_ops'").returncode == 1


def test_the_third_incident_ends_with_the_import(new_rack, tmp_path):
    _, _, stack, setup = practice.HOSTS["gpu05"]
    host = new_rack.add_host("gpu05", [*stack, layers.BUILD_TOOLS], setup)

    assert endings(operate(new_rack, "build", projects.cmake_project(tmp_path))) == (0, {"gpu05": "fixed"})

    assert host.run(f"{PYTHON} -c 'import torch, fast_ops'", login=True).returncode == 0


def test_the_fourth_incident_gets_flash_attns_first_objects_for_this_gpu_alone(new_rack, tmp_path):
    _, _, stack, setup = practice.HOSTS["gpu06"]
    host = new_rack.add_host("gpu06", [*stack, layers.BUILD_TOOLS, layers.sdist("flash-attn", "2.8.3.post2")], setup)
    refused = fleetcuda("build", new_rack.inventory, "flash-attn", "--yes", "--state-dir", tmp_path)
    assert refused.returncode == 1 and "no toolkit that fits" in refused.stdout and "fleetcuda fix" in refused.stdout
    assert endings(operate(new_rack, "fix")) == (0, {"gpu06": "fixed"})

    with start(new_rack, "build", "flash-attn") as controller:
        said = []
        for line in controller.stdout:
            said.append(line)
            if "compiling [3/" in line:
                break
        controller.kill()

    assert "compiling [3/" in said[-1], "".join(said)
    objects = "$(find /var/tmp/fleetcuda-build.* -name '*_sm80.o')"
    assert host.check(f"grep -ahoE 'arch sm_[0-9]+' {objects} | sort -u") == "arch sm_120\n"


def test_a_real_torch_that_the_driver_cannot_run_is_replaced_and_comes_back(new_rack, tmp_path):
    driver = "load-nvidia 570.86.15; load-nvidia --libraries 570.86.15\n"
    # The rack's overlay would copy each file that is linked.
    driver += "mount -t tmpfs -o size=18g none /mnt; cp -a /srv/venv/. /mnt; mount --move /mnt /srv/venv"
    host = new_rack.add_host("host", [layers.TORCH, layers.TORCH_FOR_12_8], driver, python=[layers.VENV])
    cuda = f"{PYTHON} -c 'import torch; print(torch.version.cuda, torch.cuda.nccl.version()[:2], torch.ones(2).sum())'"
    before = host.check(cuda)
    assert codes(surveyed(new_rack.inventory)["host"]) == ["driver-too-old"]

    with start(new_rack, "fix", "--playbook", "replace-torch") as controller:
        said = controller.communicate()[0]
    print(said)
    assert controller.returncode == 0 and host.check(cuda).startswith("12.8 ")
    assert codes(surveyed(new_rack.inventory)["host"]) == []

    host.check(": >/etc/pip.conf")
    assert endings(operate(new_rack, "rollback")) == (0, {"host": "rolled back"})
    assert host.check(cuda) == before
