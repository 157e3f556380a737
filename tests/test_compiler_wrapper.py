"""A build is given only the architectures that its GPUs can run, and a C++ that torch accepts."""

import subprocess

import pytest

from fleetcuda.resources import source


def options(*names):
    return [word for name in names for word in ("-gencode", f"arch=compute_{name[3:]},code={name}")]


@pytest.mark.parametrize(
    ("gpus", "given", "kept"),
    [
        ("120", ["sm_80", "sm_90", "sm_120", "sm_121"], ["sm_120"]),
        ("89;90", ["sm_75", "sm_80", "sm_90a", "sm_100"], ["sm_80", "sm_90a"]),
        ("120", ["sm_80", "sm_90a"], ["sm_80", "sm_90a"]),
        ("103", ["sm_80", "sm_100a"], ["sm_80", "sm_100a"]),
    ],
)
def test_what_nvcc_gets(gpus, given, kept):
    command = ["sh", "-c", source("building/compiler.sh"), "nvcc", "-c", "a b.cu", *options(*given)]

    said = subprocess.check_output(
        command, env={"CUDAARCHS": gpus, "CUDACXX": "/bin/echo", "PATH": "/usr/bin:/bin"}, text=True
    )

    assert said.replace("-gencode=", "-gencode ") == " ".join(["-c", "a b.cu", *options(*kept)]) + "\n"


@pytest.mark.parametrize(
    ("given", "gets"),
    [
        ("-I/env/torch/include -std=c++17", "-I/env/torch/include -std=c++20"),
        ("-I/env/torch/include -std=c++23", "-I/env/torch/include -std=c++23"),
        ("-I/other -std=c++17", "-I/other -std=c++17"),
    ],
)
def test_the_standard_is_raised_only_for_torchs_headers(given, gets):
    variables = {"CUDAARCHS": "90;120", "FC_CXX": "/bin/echo wrapped", "FC_STANDARD": "20"}

    said = subprocess.check_output(
        ["/bin/sh", "-c", source("building/compiler.sh"), "c++", *given.split()], env=variables, text=True
    )

    assert said == f"wrapped {gets}\n"
