"""Reading apt's simulations. The real dnf is in tests/rack/test_dnf.py."""

import pytest

from fleetcuda.actions import parse_action
from fleetcuda.facts import Facts
from fleetcuda.probe.sections import Section


def assess(manager, simulation, package, **keys):
    text = f"manager\t{manager}\n" + "".join(f"simulation\t{line}\n" for line in simulation.splitlines())
    return parse_action({"action": "system_packages", "packages": package, **keys}).assess(Section(text), Facts())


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
