"""An environment that uv made has no pip, so the advice must be uv's. It is followed to the letter."""

import pytest

from tests.lab import builds, layers
from tests.support.cli import codes, surveyed

SETUP = """
    mkdir ~/project && cd ~/project && uv venv --quiet --python /usr/bin/python3
    uv pip install --quiet 'cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.0.3'
    uv pip install --quiet --upgrade nvidia-nvvm
    home=~/project/.venv/lib/python3.11/site-packages/nvidia/cu13
    ln -s lib $home/lib64 && ln -s libcudart.so.13 $home/lib/libcudart.so
    echo "export CUDA_HOME=$home PATH=$home/bin:\\$PATH" >>~/.bashrc
"""


@pytest.mark.slow
def test_the_advice_for_a_uv_environment_mends_it(new_rack):
    host = new_rack.add_host("a", [layers.UV], SETUP)
    assert "Unsupported .version 9.2" in host.run(builds.PLAIN_NVCC, login=True).stderr
    seen = surveyed(new_rack.inventory)["a"]
    assert codes(seen) == ["compiler-parts-mismatch"]

    (command,) = seen["findings"][0]["remedy"]
    host.check(command.removeprefix("$ "))

    assert host.run(builds.PLAIN_NVCC, login=True).returncode == 0
    assert codes(surveyed(new_rack.inventory)["a"]) == []
