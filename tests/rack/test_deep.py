"""`survey --deep`: real checks confirm and withdraw findings, and find what facts cannot show."""

import pytest

from tests.lab import layers
from tests.support.cases import CASES, HELPERS, build_case
from tests.support.cli import codes, fleetcuda, surveyed
from tests.support.fixing import snapshot
from tests.support.projects import offer_wheel

TOOLKIT = [layers.toolkits("13.0")]
SELECTED = f"{HELPERS}choose /usr/local/cuda\n"
# Where a case has vLLM, it has only its name.
_EMPTY_VLLM = "mkdir vllm && touch vllm/_C.py && echo LLM = None >vllm/__init__.py"


def verdicts(target):
    return [(each["severity"], each["code"], each["proof"]) for each in target["findings"]]


def outcomes(target):
    return {each["check"]: each["passed"] for each in target["facts"]["checks"]}


@pytest.mark.slow
def test_the_incidents_are_proven_and_healthy_targets_pass_everything(rack):
    seen = surveyed(rack.inventory, "--deep", "--limit", "gpu01,gpu0[4-6],pve1/[200-203]")

    assert {name: [code for _, code, proof in verdicts(each) if proof] for name, each in seen.items()} == {
        "gpu01": [],
        "gpu04": ["headers-missing"],
        "gpu05": ["nvcc-not-found"],
        "gpu06": ["torch-toolkit-mismatch"],
        "pve1/200": ["header-version-mismatch"],
        "pve1/201": ["compiler-parts-mismatch"],
        "pve1/202": ["link-libraries-missing"],
        "pve1/203": [],
    }
    for name in ("gpu01", "pve1/203"):
        assert (seen[name]["status"], seen[name]["unchecked"]) == ("ok", [])
        assert list(outcomes(seen[name]).values()) == [True] * 4


def test_a_finding_is_proven_where_the_build_fails_and_withdrawn_where_it_passes(new_rack):
    too_new = f"{SELECTED}gcc_limit /usr/local/cuda 11; rm /usr/bin/cmake\n"
    host = new_rack.add_host("fails", TOOLKIT, too_new)
    new_rack.add_host("passes", TOOLKIT, too_new + "login 'export NVCC_APPEND_FLAGS=-D__NV_NO_HOST_COMPILER_CHECK'")
    before = snapshot(host), host.check("ls -A /tmp /root")

    result = fleetcuda("survey", new_rack.inventory, "--deep")

    assert "error  host-compiler-unsupported  fails  (proven" in result.stdout
    assert "info  host-compiler-unsupported  passes  (withdrawn" in result.stdout
    assert "compile and link: passes on passes; fails on fails" in result.stdout
    assert (snapshot(host), host.check("ls -A /tmp /root")) == before


def test_extensions_are_imported_as_their_owner(new_rack):
    setup = f"""{HELPERS}
        flash_attn 2.8.3 _ZN2at7removedEv
        echo 'import os; os.makedirs(f"/tmp/imported-as-{{os.getuid()}}", exist_ok=True)' >"$SITE/mark.pth"
        useradd --uid 1234 --create-home ann; chown ann /srv/venv
    """
    host = new_rack.add_host("a", [layers.TORCH], setup, python=[layers.VENV])
    assert codes(surveyed(new_rack.inventory)["a"]) == ["extension-mismatch"]
    assert "imported" not in host.check("ls /tmp")

    seen = surveyed(new_rack.inventory, "--deep")["a"]

    assert verdicts(seen) == [("error", "extension-mismatch", "proven")]
    assert "undefined symbol: _ZN2at7removedEv" in seen["findings"][0]["symptom"]
    assert host.check("ls /tmp | grep imported") == "imported-as-1234\n"


def test_each_package_on_top_of_a_stack_is_imported(new_rack):
    host = new_rack.add_host("a", [], "python3 -m venv /srv/venv", gpu=False, python=[layers.VENV])
    needs_a_gpu = "import os\nassert os.environ['CUDA_VISIBLE_DEVICES'], 'No CUDA GPUs are available'"
    packages = {
        "torch": ({"torch/__init__.py": "", "torch/version.py": "__version__ = '1.0'\ncuda = None\n"}, []),
        "aged": ({"aged/__init__.py": "from . import nets", "aged/nets.py": "\nimport torch._six"}, ["torch"]),
        "crashing": ({"crashing/__init__.py": "import os; os.abort()"}, ["torch"]),
        "eager": ({"eager/__init__.py": needs_a_gpu}, ["torch"]),
        "module": ({"module.py": "import torch; torch.accelerator"}, ["torch"]),
        "plug-in": ({"plug_in/__init__.py": "1/0"}, ["torch"]),
        "sound": ({"sound/__init__.py": "", "tests/__init__.py": "1/0", "tests/a.py": ""}, ["torch", "plug-in>=1"]),
        "unrelated": ({"unrelated/__init__.py": "1/0"}, []),
    }
    for name, (files, requires) in packages.items():
        offer_wheel(host, "/srv/index", name, "1.0", files, requires)
    host.check("/srv/venv/bin/pip install -q /srv/index/*")

    seen = surveyed(new_rack.inventory, "--deep")["a"]

    assert [(each["severity"], each["subject"]) for each in seen["findings"]] == [
        ("warning", "import of aged with /srv/venv"),
        ("warning", "import of crashing with /srv/venv"),
        ("warning", "import of module with /srv/venv"),
    ]
    assert seen["findings"][0]["evidence"][1:] == [
        f"in {layers.SITE}/aged/nets.py, line 2",
        "ModuleNotFoundError: No module named 'torch._six'",
    ]
    assert [each for each in seen["unchecked"] if "import of eager" in each and "asks for a GPU" in each]
    assert outcomes(seen) == {"import": True, "import of a package on top": False}


@pytest.mark.slow
def test_a_kernel_is_run_only_when_asked_and_where_there_is_a_gpu(new_rack):
    new_rack.add_host("gpu", TOOLKIT, SELECTED)
    new_rack.add_host("builder", TOOLKIT, SELECTED, gpu=False, gpu_arch="12.0")
    assert fleetcuda("survey", new_rack.inventory, "--run-kernel").returncode == 2

    seen = surveyed(new_rack.inventory, "--deep", "--run-kernel")

    assert outcomes(seen["builder"]) == {"compile and link": True, "CMake configure": True}
    # The stand-in driver runs nothing, and the real runtime says so.
    assert verdicts(seen["gpu"]) == [("error", "build-check-failed", "proven")]
    assert "counting the GPUs: CUDA error" in str(seen["gpu"]["findings"][0]["evidence"])
    assert surveyed(new_rack.inventory, "--deep", "--limit", "gpu")["gpu"]["status"] == "ok"


@pytest.mark.slow
def test_equal_workloads_are_checked_once(new_rack):
    setup = f"""{HELPERS}
        rm /usr/bin/cmake
        printf '#!/bin/sh\\necho >>/var/tmp/links\\nexec /usr/bin/g++ "$@"\\n' >/usr/local/bin/c++
        chmod +x /usr/local/bin/c++
        unit Environment=CUDA_HOME=/usr/local/cuda 'ExecStart=/bin/sleep 600'
        cp /etc/systemd/system/serve.service /etc/systemd/system/twin.service
    """
    container = new_rack.add_container(new_rack.add_node("node"), 200, TOOLKIT, setup)

    seen = surveyed(new_rack.inventory, "--deep", "--limit", "node/200")["node/200"]

    assert seen["facts"]["builds"] == {"service serve": True, "service twin": True}
    assert container.check("wc -l </var/tmp/links") == "1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "compiler-variable-names-nothing",
        "glibc-2-41-with-12-8",
        "python-headers-removed",
        "no-ninja-anywhere",
        "no-compiler-for-triton",
        "triton-ptxas-12-8-on-gb10",
        "wheel-without-its-library",
        "nccl-for-12-over-nccl-for-13",
        "extension-for-cuda-12",
        "older-nvjitlink-on-the-library-path",
    ],
)
def test_a_real_failure_is_put_down_to_its_finding(new_rack, name):
    target = build_case(new_rack, name)
    target.run(f"cd {layers.SITE} && test -d vllm-*.dist-info && {_EMPTY_VLLM}")

    seen = surveyed(new_rack.inventory, "--deep")[target.name]

    assert verdicts(seen) == [(*CASES[name]["findings"][0].split(), "proven")], seen["findings"][-1]["evidence"]


@pytest.mark.slow
def test_a_toolkit_inside_an_environment_is_not_asked_of_the_bare_login(new_rack):
    setup = f"""{HELPERS}
        old_env /srv/train; cd /srv/train; rm -r lib/*/site-packages/torch*; site=$(echo lib/*/site-packages)
        mkdir -p $site/nvidia/cu13 $site/nvidia_cuda_nvcc-13.0.88.dist-info
        cp -a /usr/local/cuda/. $site/nvidia/cu13; rm -r /usr/local/cuda*
    """
    new_rack.add_host("a", TOOLKIT, setup)

    checks = surveyed(new_rack.inventory, "--deep")["a"]["facts"]["checks"]

    assert "root's login" not in [each["workload"] for each in checks]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("extension-whose-package-first-loads-its-kernels", []),
        ("variants-for-other-torches-that-came-with-another-package", [("info", "extension-mismatch", None)]),
        ("python-with-the-home-of-another", [("error", "build-check-failed", "proven")] * 2),  # torch and Triton
    ],
)
def test_what_the_loader_leaves_in_doubt_is_judged_by_the_real_import(new_rack, name, expected):
    target = build_case(new_rack, name)

    assert verdicts(surveyed(new_rack.inventory, "--deep")[target.name]) == expected


def test_a_failure_on_a_full_gpu_is_no_verdict(new_rack):
    host = new_rack.add_host("a", [], "python3 -m venv /srv/venv", python=[layers.VENV])
    words = "INTERNAL: no supported devices found for platform CUDA"  # as JAX 0.11 says on a full H100
    files = {"jax/__init__.py": f"def default_backend(): raise RuntimeError({words!r})"}
    offer_wheel(host, "/srv/index", "jaxlib", "0.11.2", files, [])
    host.check("/srv/venv/bin/pip install -q /srv/index/*")
    assert outcomes(surveyed(new_rack.inventory, "--deep", "--run-kernel")["a"])["computation on the GPU"] is False
    host.check("echo 4242 97800 python3 >/run/gpu-apps")

    seen = surveyed(new_rack.inventory, "--deep", "--run-kernel")["a"]

    assert outcomes(seen)["computation on the GPU"] is None
    assert [each for each in seen["unchecked"] if "only 87 MiB free" in each and words in each]
    host.check("echo export CUDA_VISIBLE_DEVICES=1 >/etc/profile.d/other-gpu.sh")
    assert outcomes(surveyed(new_rack.inventory, "--deep", "--run-kernel")["a"])["computation on the GPU"] is False


def test_one_stacks_fall_back_is_not_blamed_on_another(new_rack):
    host = new_rack.add_host("a", [], "python3 -m venv /srv/venv", python=[layers.VENV])
    words = "a CUDA-enabled jaxlib is not installed"
    files = {"jax/__init__.py": f"def default_backend(): print('but {words}. Falling back to cpu.')"}
    for name, content in {"jaxlib": files, "jax-cuda13-plugin": {}, "onnxruntime": {}}.items():
        offer_wheel(host, "/srv/index", name, "0.11.2", content, [])
    host.check("/srv/venv/bin/pip install -q /srv/index/*")

    seen = surveyed(new_rack.inventory, "--deep", "--run-kernel")["a"]

    assert ("warning", "cpu-fallback", None) in verdicts(seen)
    assert [each for each in seen["findings"] if each["code"] == "build-check-failed" and words in str(each)]
