"""Host compilers, torch builds and packages on systems that the rack does not have, from edited recordings."""

import re

import pytest

from fleetcuda.cuda.environments import runs_on
from fleetcuda.cuda.releases import release
from fleetcuda.source_build import plan_source_build
from tests.support.recordings import replay


def edited(name, *changes):
    def edit(output):
        for pattern, replacement in changes:
            output, made = re.subn(pattern, replacement, output, flags=re.MULTILINE)
            assert made, pattern
        return output

    return replay(name, edit=edit)


def finding(result, code):
    return next((each for each in result.findings if each.code == code), None)


@pytest.mark.parametrize(
    ("code", "gpu", "runs"),
    [
        ("sm_86", "8.9", True),
        ("sm_89", "8.6", False),
        ("sm_90", "12.0", False),
        ("sm_90 compute_90", "12.0", True),
        ("compute_90a", "12.0", False),
        ("sm_100a", "10.3", False),
        ("sm_100f", "10.3", True),
        ("sm_120", "12.1", True),
    ],
)
def test_which_code_runs_where(code, gpu, runs):
    assert runs_on(code.split(), release(gpu)) is runs


@pytest.mark.parametrize("version", ["2.15.0+cu126", "2.7.1a0+git1234"], ids=["newer", "built from source"])
def test_a_torch_that_the_table_does_not_have_is_unknown(version):
    result = edited("torch-for-12-6-on-blackwell", (r"2\.7\.1\+cu126", version))
    assert result.findings == () and f"which GPUs torch {version} was built for is not known" in result.unchecked


def test_a_gpu_newer_than_the_tables_is_unknown_to_torch():
    result = edited("torch-without-toolkit", (r"0x2BB510DE, 12\.0", "0x3FFF10DE, 14.0"))
    assert finding(result, "torch-arch-missing") is None
    assert "whether torch runs on compute capability 14.0 is not known" in result.unchecked


@pytest.mark.parametrize(("cuda", "refused", "unknown"), [("12.4", True, False), ("12.5", False, True)])
def test_an_older_nvcc_does_not_read_nvcc_ccbin(cuda, refused, unknown):
    result = edited("older-gcc-by-variable", (r"release 13\.0, V13\.0", f"release {cuda}, V{cuda}"))

    found = finding(result, "host-compiler-unsupported")
    assert (bool(found), "reads NVCC_CCBIN" in str(result.unchecked)) == (refused, unknown)
    assert not found or "NVCC_APPEND_FLAGS=-ccbin=/usr/bin/g++-11" in found.remedy[0]


def test_clang_has_a_limit_of_its_own():
    clang = (r"^(banner\t[^\t]*gcc[^\t]*\t).*", r"\1Debian clang version 21.1.0")
    found = finding(edited("toolkit-selected", clang), "host-compiler-unsupported")
    assert found.message == "The host compiler is clang 21.1.0, but nvcc 13.0 accepts 20 at most."


def test_glibc_2_42_also_clashes_with_13_0():
    found = finding(edited("glibc-2-41-with-13-0", (r"^glibc\t2\.41", "glibc\t2.42")), "glibc-incompatible")
    assert "rsqrt" in found.symptom and "13.2" in found.remedy[0]


@pytest.mark.parametrize(
    ("name", "command"),
    [("python-headers-removed", "dnf install python3-devel"), ("gcc-without-its-gxx", "dnf install gcc-c++")],
)
def test_packages_have_their_rhel_names(name, command):
    assert edited(name, (r"^manager\tapt", "manager\tdnf")).findings[0].remedy == (f"$ {command}",)


@pytest.mark.parametrize(("libcuda", "mismatch"), [("595.45.04", False), ("580.95.05", True)])
def test_a_container_runtime_may_mount_a_newer_libcuda(libcuda, mismatch):
    result = edited("pve1-203", (r"libcuda\.so\.590\.48\.01", f"libcuda.so.{libcuda}"))
    assert bool(finding(result, "container-driver-mismatch")) is mismatch


def test_advice_uses_uv_where_there_is_no_pip():
    result = edited("wheel-without-its-library", (r"^path\t/srv/venv/bin/pip\t.*\n", ""))
    assert result.findings[0].remedy[0].startswith("$ uv pip install --python /srv/venv/bin/python ")


def test_env_exports_an_older_gcc_that_is_installed():
    build = plan_source_build(replay("gcc-too-new-under-torch"))
    assert build.will_work and build.exports.variables["CC"] == "/usr/bin/gcc-11"
