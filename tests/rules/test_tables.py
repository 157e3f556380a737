"""The tables are sound data, and what is newer than them is unknown, never at fault."""

import re
import tomllib

import pytest

from fleetcuda.cuda import releases
from fleetcuda.cuda.drivers import runs_on
from fleetcuda.cuda.headers import FAMILIES
from fleetcuda.cuda.releases import Release, builds_for, default_architecture
from fleetcuda.package_managers import APT
from fleetcuda.resources import PACKAGE
from tests.support.recordings import replay, target

TABLES = sorted(path.stem for path in (PACKAGE / "cuda/data").glob("*.toml"))


def edits(*pairs):
    def edit(output):
        for pattern, replacement in pairs:
            output, count = re.subn(pattern, replacement, output, flags=re.MULTILINE)
            assert count, pattern
        return output

    return edit


NEXT_CUDA = [
    (r"release 13\.0, V13\.0", "release 14.0, V14.0"),
    (r"\t13000$", r"\t14000"),
    (r"\b13\.0\.(?=\d)", "14.0."),
]
AND_ITS_TORCH = (r"= '13\.0'", "= '14.0'")
NVCC_NOT_ASKED = (r"^architectures\t.*\n", "")
NEXT_GPU = (r", 12\.0, NVIDIA RTX", ", 14.0, NVIDIA RTX")


def errors(result):
    return [finding.code for finding in result.findings if finding.severity == "error"]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_has_a_version_and_sources(name):
    data = tomllib.loads((PACKAGE / f"cuda/data/{name}.toml").read_text())
    assert (data["version"], bool(data["sources"]), bool(data[name])) == (1, True, True)


def test_the_tables_agree_with_each_other():
    named = {row[key] for row in releases.table("architectures").values() for key in row}
    assert named <= releases.table("releases").keys()
    assert all(releases.is_known_architecture(capability) for _, capability in releases.GPU_BY_PCI_ID.values())
    assert len(releases.GPU_BY_PCI_ID) == sum(len(row["devices"]) for row in releases.table("gpus").values())


@pytest.mark.parametrize("name", ["gpu04", "only-ptxas-is-newer"])
def test_the_architectures_are_those_that_real_compilers_list(name):
    for nvcc in replay(name).facts.nvccs.values():
        by_table = {
            each for each in releases.table("architectures") if builds_for(releases.release(nvcc.version), each)
        }
        assert by_table == set(nvcc.architectures)


def test_beyond_the_tables_only_what_was_dropped_is_known():
    assert builds_for(Release(14, 0), "12.0") is None
    assert builds_for(Release(13, 0), "14.0") is None
    assert builds_for(Release(14, 0), "7.0") is False


def test_a_whole_newer_release_is_healthy():
    result = replay("gpu01", edit=edits(*NEXT_CUDA, AND_ITS_TORCH))
    assert result.findings == ()
    assert "newer than fleetcuda's tables" not in str(result.unchecked)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ((r"^file\t.*\tcuda_fp16.h\n", ""), "if it should have cuda_fp16.h"),
        ((r"^file\t.*\tcurand_precalc.h\n", ""), "if it should have curand_precalc.h"),
        ((r"^file\t.*\tlibcudadevrt.a\n", ""), "if its nvcc still links -lcudadevrt"),
        ((r"^part\t.*\tcicc\t.*\n", ""), "where it keeps the compiler's parts"),
        ((r"(\tcicc\t.*)release 1\d\.0, V1\d\.0", r"\1release 14.1, V14.1"), "builds while cicc is 14.1"),
    ],
)
def test_what_is_an_error_in_a_known_release_is_unknown_in_a_newer_one(change, note):
    if "14.1" not in note:
        assert errors(replay("gpu01", edit=edits(change)))

    result = replay("gpu01", edit=edits(*NEXT_CUDA, AND_ITS_TORCH, change))

    assert errors(result) == []
    assert any("newer than fleetcuda's tables" in each and note in each for each in result.unchecked), result.unchecked


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ([*NEXT_CUDA, NVCC_NOT_ASKED], "unknown if nvcc 14.0 builds for compute capability 12.0"),
        ([NEXT_GPU, NVCC_NOT_ASKED], "unknown if nvcc 13.0 builds for compute capability 14.0"),
        ([(r"0x2BB510DE, 12\.0", "0x3FFF10DE, [N/A]")], "the compute capability of NVIDIA RTX PRO 6000"),
    ],
)
def test_an_architecture_that_nothing_vouches_for_is_unknown(changes, note):
    result = replay("toolkit-selected", edit=edits(*changes))

    assert errors(result) == []
    assert note in " ".join(result.unchecked)


def test_nvcc_itself_is_believed_about_a_newer_gpu_and_no_release_is_guessed():
    knows_it = edits(NEXT_GPU, ("sm_121$", "sm_121 sm_140"))
    assert errors(replay("toolkit-selected", edit=knows_it)) == []

    (finding,) = replay("v100-with-cuda-13", target(gpu_arch=("14.0",))).findings

    assert finding.code == "arch-unsupported"
    assert finding.remedy == ("install a toolkit that knows compute capability 14.0; fleetcuda's tables name none",)


@pytest.mark.parametrize("entry", ["Feynman", "12.0f", "9.0,12.0"])
def test_what_a_newer_torch_makes_of_an_odd_architecture_is_unknown(entry):
    odd = (r"\t9\.0,12\.0$", rf"\t{entry}")
    assert errors(replay("arch-list-with-commas", edit=edits(odd))) == ["arch-unsupported"]

    result = replay("arch-list-with-commas", edit=edits(odd, (r"2\.14\.1", "2.99.0")))

    assert errors(result) == []
    assert any(each.startswith("torch 2.99.0") and entry in each for each in result.unchecked)


@pytest.mark.parametrize(
    ("family", "cuda", "package"),
    [
        ("CCCL", (13, 2), "cuda-cccl-13-2"),
        ("CCCL", (13, 3), "cccl-13-3"),
        ("crt", (12, 1), "cuda-nvcc-12-1"),
        ("crt", (12, 2), "cuda-crt-12-2"),
    ],
)
def test_a_header_package_has_the_name_of_its_release(family, cuda, package):
    (found,) = [each for each in FAMILIES if each.name == family]
    assert found.system_package(APT, Release(*cuda)) == package


def test_nvccs_default_architecture_changes_with_13_and_is_unknown_beyond_the_tables():
    known = [Release(10, 2), Release(11, 0), Release(12, 9), Release(13, 0), Release(14, 0)]

    assert list(map(default_architecture, known)) == [None, "5.2", "5.2", "7.5", None]


@pytest.mark.parametrize(
    ("cuda", "driver", "runs"),
    [("10.2", "418.87.01", False), ("10.1", "418.87.01", True), ("11.0", "450.36", True), ("11.1", "450.36", False)],
)
def test_until_11_each_release_has_its_own_oldest_driver(cuda, driver, runs):
    assert runs_on(releases.release(cuda), driver) is runs
