"""Real builds that fail in a target's own login, and pass under the exports of `fleetcuda env`."""

import json

import pytest

from tests.lab import builds, layers
from tests.support.cases import HELPERS
from tests.support.cli import fleetcuda

# Unlike builds.TORCH_EXTENSION, it leaves the interpreter and the architectures to the exports.
UV_BUILD = """
set -e
cd "$(mktemp -d)"
echo '#include <cuda/std/version>
__global__ void fill(int *out) { *out = 1; }' >kernel.cu
cat >setup.py <<'END'
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="kernel", ext_modules=[CUDAExtension("kernel", ["kernel.cu"])], cmdclass=dict(build_ext=BuildExtension))
END
uv build --wheel --no-build-isolation
"""


def under(exports, target, script):
    return target.run(f'eval "$(cat)"\n{script}', login=True, stdin=exports)


def test_cmake_finds_nvcc_under_the_exports(rack):
    result = fleetcuda("env", rack.inventory, "gpu05")

    build = under(result.stdout, rack["gpu05"], builds.CMAKE_CONFIGURE)

    assert (result.returncode, build.returncode) == (0, 0), build.stderr
    assert "The CUDA compiler identification is NVIDIA 13.0" in build.stdout


@pytest.mark.slow
def test_uv_builds_a_torch_extension_where_everything_selects_another_toolkit(new_rack):
    setup = f"""{HELPERS}
        choose /usr/local/cuda-12.8
        login 'export CPATH=/usr/local/cuda-12.8/include PYTORCH_NVCC=/usr/local/cuda-12.8/bin/nvcc'
        login 'export TORCH_CUDA_ARCH_LIST=7.0'
        old_env /root/other
        ln -s /srv/venv /opt/current
    """
    host = new_rack.add_host("a", [layers.toolkits("12.8", "13.0"), layers.TORCH, layers.UV], setup)
    assert "mismatches the version" in host.run(builds.TORCH_EXTENSION, login=True).stderr
    assert fleetcuda("env", new_rack.inventory, "a").returncode == 2

    exports = fleetcuda("env", new_rack.inventory, "a", "--python", "/opt/current").stdout
    build = under(exports, host, UV_BUILD)

    assert build.returncode == 0, build.stderr
    assert "code=sm_120" in build.stdout + build.stderr


@pytest.mark.slow
def test_a_toolkit_of_wheels_in_a_container(rack):
    exports = fleetcuda("env", rack.inventory, "pve1/203").stdout
    build = rack["pve1/203"].run(f'eval "$(cat)"\n{builds.TORCH_EXTENSION}', stdin=exports)
    assert build.returncode == 0, build.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status", "words"), [("gpu06", 1, "cuda-toolkit-13-0"), ("pve1/204", 3, "stopped")])
def test_without_exports_there_is_nothing_to_eval(rack, name, status, words):
    text, document = (fleetcuda("env", rack.inventory, name, "--format", form) for form in ("text", "json"))
    assert (text.returncode, text.stdout, words in text.stderr) == (status, "", True)
    assert (document.returncode, json.loads(document.stdout)["exports"], words in document.stdout) == (status, {}, True)
