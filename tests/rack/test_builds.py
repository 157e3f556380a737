"""The rack's faults are real: each stops a real build with the error that users report."""

import pytest

from tests.lab import builds

BUILDS = {
    "nvcc": builds.COMPILE_AND_LINK,
    "cmake": builds.CMAKE_CONFIGURE,
    "torch": builds.TORCH_EXTENSION,
    "flashinfer-sampling": builds.flashinfer_jit("sampling"),
    "flashinfer-quantization": builds.flashinfer_jit("quantization"),
}


@pytest.mark.parametrize(
    ("target", "build", "error"),
    [
        ("pve1/200", "nvcc", "CUDA compiler and CUDA toolkit headers are incompatible"),
        ("pve1/201", "nvcc", "Unsupported .version 9.2; current version is '9.0'"),
        ("pve1/202", "nvcc", "cannot find -lcudart"),
        ("gpu04", "nvcc", "curand_kernel.h: No such file or directory"),
        ("gpu04", "flashinfer-sampling", "curand.h: No such file or directory"),
        ("gpu05", "cmake", "Failed to detect a default CUDA architecture"),
        ("gpu06", "torch", "mismatches the version"),
    ],
)
def test_a_broken_target_fails_its_build(rack, target, build, error):
    assert rack[target].run('"$CUDA_HOME/bin/nvcc" --version', login=True).returncode == 0

    result = rack[target].run(BUILDS[build], login=True)

    assert result.returncode != 0
    assert error in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("target", "build"),
    [
        *((target, build) for target in ("gpu01", "pve1/203") for build in ("nvcc", "cmake", "torch")),
        pytest.param("pve1/203", "flashinfer-quantization", marks=pytest.mark.slow),
    ],
)
def test_a_healthy_target_passes_the_build(rack, target, build):
    result = rack[target].run(BUILDS[build], login=True)

    assert result.returncode == 0, result.stdout + result.stderr
