import pytest

from fleetcuda.probe.parsers.gpus import parse_gpus
from fleetcuda.probe.parsers.programs import version_in
from fleetcuda.probe.sections import Section
from tests.support.recordings import replay

ON_BUS = "pci\t0000:01:00.0\t0x1db1\tnvidia\n"
PROPRIETARY = "module\tNVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 22:23:56 UTC 2024\n"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"


@pytest.mark.parametrize(
    ("output", "gpus", "driver", "gap"),
    [
        ("", [], None, None),
        ("gpu\t0, 580.95.05, 81559, 0x233010DE, 9.0, NVIDIA H100", [("NVIDIA H100", "9.0", 81559)], "580.95.05", None),
        ("old-gpu\t0, 470.57.02, 16160, 0x1DB110DE, Tesla V100", [("Tesla V100", "7.0", 16160)], "470.57.02", None),
        ("gpu\t0, 570.26, [N/A], 0x2E1210DE, [N/A], [Unknown Error]", [("GB10", "12.1", None)], "570.26", None),
        (ON_BUS + PROPRIETARY + f"smi-failed\t{MISMATCH}", [("V100", "7.0", None)], "550.54.15", MISMATCH),
        (ON_BUS, [("V100", "7.0", None)], None, None),
        (ON_BUS.replace("nvidia", "vfio-pci"), [], None, None),
        ("smi-failed\tNVIDIA-SMI couldn't communicate with the NVIDIA driver", [], None, None),
        (PROPRIETARY + f"smi-failed\t{MISMATCH}", None, "550.54.15", MISMATCH),
    ],
)
def test_gpus(output, gpus, driver, gap):
    gaps = []
    found, version = parse_gpus(Section(output), gaps, [])
    assert (None if found is None else [(g.name, g.compute_capability, g.memory_mib) for g in found]) == gpus
    assert (version, [each.reason for each in gaps]) == (driver, [f"nvidia-smi: {gap}"] if gap else [])


@pytest.mark.parametrize(
    ("banner", "version"),
    [
        ("Cuda compilation tools, release 13.0, V13.0.88", "13.0.88"),
        ("g++ (Ubuntu 13.2.0-23ubuntu4) 13.2.0", "13.2.0"),
        ("g++ (GCC) 11.4.1 20231218 (Red Hat 11.4.1-3)", "11.4.1"),
        ("Ubuntu clang version 18.1.3 (1ubuntu1)", "18.1.3"),
        ("1.11.1.git.kitware.jobserver-1", "1.11.1"),
        ("", None),
    ],
)
def test_versions(banner, version):
    assert version_in(banner) == version


def test_the_facts_of_a_host():
    facts = replay("gpu04").facts

    assert (facts.system.os, facts.system.glibc, facts.driver) == (
        "Debian GNU/Linux 12 (bookworm)",
        "2.36",
        "590.48.01",
    )
    assert [gpu.compute_capability for gpu in facts.gpus] == ["12.0", "12.0"]
    assert {link: facts.paths[link].real for link in facts.links} == {
        "/usr/local/cuda": "/usr/local/cuda-13.0",
        "/usr/local/cuda-12": "/usr/local/cuda-12.8",
        "/usr/local/cuda-13": "/usr/local/cuda-13.0",
    }
    assert [facts.paths[f"/usr/bin/{name}"].version for name in ("g++", "cmake", "ninja")] == [
        "12.2.0",
        "3.25.1",
        "1.11.1",
    ]
    assert [each.kind for each in facts.toolkits] == ["pip", "nvidia", "nvidia"]
    assert facts.python[0].torch.model_dump() == {"version": "2.14.1+cu130", "cuda": "13.0", "pinned_toolkit": "13.0.3"}


def test_each_part_has_its_own_version():
    (toolkit,) = replay("pve1-201").facts.toolkits
    assert toolkit.parts == {
        "nvcc": "13.0.88",
        "ptxas": "13.0.88",
        "cicc": "13.2.78",
        "crt": "13.2.78",
        "runtime": "13.0",
    }


@pytest.mark.parametrize(("name", "kind"), [("conda-layout", "conda"), ("distribution-layout", "distribution")])
def test_other_layouts(name, kind):
    assert [(each.kind, each.parts["runtime"]) for each in replay(name).facts.toolkits] == [(kind, "12.8")]
