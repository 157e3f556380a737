"""Simulations by apt, and by dnf 4.14 against a repository of empty packages with NVIDIA's names."""

from pathlib import Path

import pytest

from fleetcuda.actions import parse_action
from fleetcuda.facts import Facts
from fleetcuda.probe.sections import Section


def assess(manager, simulation, package, **keys):
    text = f"manager\t{manager}\n" + "".join(f"simulation\t{line}\n" for line in simulation.splitlines())
    return parse_action({"action": "system_packages", "packages": package, **keys}).assess(Section(text), Facts())


def recorded(name):
    return (Path(__file__).with_name("dnf") / f"{name}.txt").read_text()


def test_dnf_installs():
    assessment = assess("dnf", recorded("libcurand-devel-13-0"), "libcurand-devel-13-0")
    assert (assessment.refusal, assessment.inputs["A_NEW"]) == (None, "libcurand-devel-13-0 libcurand-13-0")
    assert assessment.after[0] == "libcurand-devel-13-0 10.4.0.35-1"


def test_dnf_reinstalls():
    assessment = assess("dnf", recorded("reinstall"), "cuda-cccl-13-0", reinstall=True)
    assert (assessment.refusal, assessment.inputs["A_NEW"], assessment.inputs["A_REPLACED"]) == (
        None,
        "",
        "cuda-cccl-13-0",
    )


@pytest.mark.parametrize(
    ("package", "refusal"),
    [
        ("cuda-13-0", "would touch the driver (kmod-nvidia-open-dkms and nvidia-driver-cuda)"),
        ("cuda-cudart-13-0", "would replace cuda-toolkit-config-common"),
        ("cuda-cccl-13-0", "would remove old-headers"),
        ("cuda-curand-dev-13-0", "No match for argument: cuda-curand-dev-13-0"),
    ],
)
def test_dnf_is_refused(package, refusal):
    assert refusal in assess("dnf", recorded(package), package).refusal


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        ("Inst cuda-driver-dev-13-0 (13.0.96-1 NVIDIA CUDA:developer [amd64])", None),
        ("Inst nvidia-cuda-toolkit (12.0.140~12.0.1-4build4 Ubuntu:24.04/noble [amd64]) []", None),
        (
            "Inst libnvidia-compute-580:i386 [580.65.06-1] (580.95.05-1 NVIDIA [i386])",
            "driver (libnvidia-compute-580:i386)",
        ),
        ("Inst linux-modules-nvidia-580-open-generic (6.8.0-85.85 Ubuntu [amd64])", "driver"),
        ("Remv nvidia-open [580.65.06-1]", "driver (nvidia-open)"),
        ("Remv g++-12 [12.2.0-14] [g++:amd64 ]", "would remove g++-12"),
        ("E: Unable to locate package x", "is not possible: Unable to locate package x"),
    ],
)
def test_apt(line, refusal):
    found = assess("apt", line, "x").refusal
    assert found is None if refusal is None else refusal in found


def test_an_upgrade_keeps_the_old_version_and_counts_as_disturbing():
    assessment = assess("apt", "Inst cuda-toolkit-config-common [12.8.90-1] (13.0.96-1 NVIDIA [all])", "x")
    assert (assessment.inputs["A_OLD"], assessment.disturbs) == ("cuda-toolkit-config-common=12.8.90-1", True)
