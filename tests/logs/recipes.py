"""Real builds on the rack, and the cause that each one's log must give first.

`python -m tests.logs.recipes [NAME...]` keeps their logs in tests/logs/recorded.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.lab import builds, layers, practice
from tests.lab.layers import FLASHINFER, PIP_CUDA_HOME, PIP_TOOLKIT, TORCH, UV, VENV
from tests.lab.rack import Rack
from tests.support.cases import HELPERS

RECORDED = Path(__file__).with_name("recorded")
CUDA = layers.toolkits("13.0")
CHOOSE = "choose /usr/local/cuda-13.0\n"
SITE = f"{VENV}/lib/python3.11/site-packages"

PROJECT = """
mkdir -p /root/kernel && cd /root/kernel
echo '#include <cuda/std/version>
__global__ void fill(int *out) { *out = 1; }' >kernel.cu
cat >setup.py <<'END'
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="kernel", ext_modules=[CUDAExtension("kernel", ["kernel.cu"])], cmdclass=dict(build_ext=BuildExtension))
END
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(k LANGUAGES CXX CUDA)
add_library(k kernel.cu)
END
export TORCH_CUDA_ARCH_LIST=${TORCH_CUDA_ARCH_LIST:-12.0} FORCE_COLOR=1 CLICOLOR_FORCE=1
"""
PIP = f"{PROJECT}{VENV}/bin/pip install --no-build-isolation ."
UV_PIP = f"{PROJECT}uv pip install --python {VENV} --no-build-isolation ."
CMAKE = f"{PROJECT}cmake -B build -G Ninja && ninja -v -C build"
IMPORT = f"{VENV}/bin/python -B -c 'import %s'"
SERVE = f"""
cat >/srv/serve.py <<'END'
from flashinfer.jit.quantization import gen_quantization_module
gen_quantization_module().build(verbose=False)
END
printf '%s\\n' '[Service]' Type=oneshot 'Environment=CUDA_HOME={PIP_CUDA_HOME} FLASHINFER_CUDA_ARCH_LIST=12.0f' \\
    'ExecStart={VENV}/bin/python -B /srv/serve.py' >/etc/systemd/system/sglang.service
systemctl start sglang 2>/dev/null
journalctl --sync
journalctl -u sglang
"""


@dataclass(frozen=True)
class Recipe:
    """Without a `cause`, the log must give none."""

    cause: str | None
    layers: tuple
    setup: str
    script: str
    container: bool = False

    def build(self, rack):
        setup = HELPERS + self.setup
        if self.container:
            return rack.add_container(rack.add_node("pve1"), 200, self.layers, setup)
        return rack.add_host("gpu01", self.layers, setup)

    def log(self, target):
        return target.run(f"exec 2>&1\n{self.script}", login=True).stdout


WHEELS = "choose $PIP_CUDA_HOME\n"
RECIPES = {
    "pip-other-major": Recipe(
        "torch-toolkit-mismatch", (layers.toolkits("12.8"), TORCH), "choose /usr/local/cuda", PIP
    ),
    "pip-no-toolkit": Recipe("nvcc-not-found", (TORCH,), "", PIP),
    "pip-home-removed": Recipe("cuda-home-invalid", (CUDA, TORCH), "choose /usr/local/cuda-12.1", PIP),
    "pip-no-link-names": Recipe("link-libraries-missing", (PIP_TOOLKIT,), WHEELS, PIP),
    "pip-bad-arch-list": Recipe(
        "arch-unsupported", (CUDA, TORCH), CHOOSE + "login 'export TORCH_CUDA_ARCH_LIST=7.0'", PIP
    ),
    "pip-passes-with-warnings": Recipe(None, (layers.toolkits("13.2"), TORCH), "choose /usr/local/cuda", f"{PIP} -v"),
    "pip-python-error": Recipe(None, (CUDA, TORCH), CHOOSE, PIP.replace("import setup", "import set_up")),
    "uv-mixed-wheels": Recipe("header-version-mismatch", (practice.NEWER_COMPILER, UV), WHEELS, UV_PIP),
    "uv-other-major": Recipe(
        "torch-toolkit-mismatch", (layers.toolkits("12.8"), TORCH, UV), "choose /usr/local/cuda", UV_PIP
    ),
    "uv-passes": Recipe(None, (CUDA, TORCH, UV), CHOOSE, f"{UV_PIP} -v"),
    "cmake-no-nvcc": Recipe("nvcc-not-found", (CUDA,), "login 'export CUDA_HOME=/usr/local/cuda'", CMAKE),
    "cmake-cudacxx-removed": Recipe("cuda-home-invalid", (CUDA,), "login 'export CUDACXX=/opt/gone/bin/nvcc'", CMAKE),
    "cmake-newer-cicc": Recipe("compiler-parts-mismatch", (practice.NEWER_CICC,), WHEELS, CMAKE),
    "cmake-failed-before": Recipe(
        "cmake-cache-stale", (CUDA,), "", f"({CMAKE}) >/dev/null 2>&1; export CUDACXX=/usr/local/cuda/bin/nvcc\n{CMAKE}"
    ),
    "cmake-cached-compiler-removed": Recipe(
        "cmake-cache-stale",
        (layers.toolkits("12.8", "13.0"),),
        CHOOSE,
        f"(export CUDACXX=/usr/local/cuda-12.8/bin/nvcc\n{CMAKE}) >/dev/null; rm -r /usr/local/cuda-12.8\n{CMAKE}",
    ),
    "cmake-passes": Recipe(None, (CUDA,), CHOOSE, CMAKE),
    "cmake-kernel-has-a-typo": Recipe(None, (CUDA,), CHOOSE, CMAKE.replace("*out = 1", "*uot = 1")),
    "ninja-no-curand": Recipe(
        "headers-missing",
        (CUDA, FLASHINFER),
        CHOOSE + practice.REMOVE_CURAND_HEADERS,
        builds.flashinfer_jit("sampling"),
    ),
    "ninja-no-python-headers": Recipe(
        "python-headers-missing",
        (CUDA, TORCH),
        CHOOSE + "rm /usr/include/python3.11/Python.h",
        PIP.replace("cuda/std/version", "Python.h"),
    ),
    "ninja-compiler-killed": Recipe(
        "build-memory-risk",
        (CUDA, TORCH),
        CHOOSE + "printf '#!/bin/sh\\nkill -9 $$\\n' >/usr/local/cuda/nvvm/bin/cicc",
        builds.TORCH_JIT,
    ),
    "ninja-absent": Recipe("ninja-missing", (CUDA, TORCH), CHOOSE + "rm /usr/bin/ninja", builds.TORCH_JIT),
    "nvcc-linked-elsewhere": Recipe(
        "nvcc-unusable", (CUDA,), "ln -s /usr/local/cuda/bin/nvcc /usr/local/bin", builds.PLAIN_NVCC
    ),
    "nvcc-newer-gcc": Recipe(
        "host-compiler-unsupported",
        (CUDA,),
        CHOOSE + "sed -i 's/__GNUC__ > 15/__GNUC__ > 11/' /usr/local/cuda/include/crt/host_config.h",
        builds.PLAIN_NVCC,
    ),
    "nvcc-no-gcc": Recipe("host-compiler-missing", (CUDA,), CHOOSE + "rm /usr/bin/gcc", builds.PLAIN_NVCC),
    "nvcc-no-cc1plus": Recipe(
        "host-compiler-missing", (CUDA,), CHOOSE + "rm /usr/lib/gcc/*/12/cc1plus", builds.PLAIN_NVCC
    ),
    "import-library-gone": Recipe("wheel-damaged", (TORCH,), f"rm {SITE}/nvidia/cudnn/lib/*", IMPORT % "torch"),
    "import-other-cubin": Recipe(
        "flashinfer-companion-mismatch",
        (FLASHINFER,),
        "wheel flashinfer_cubin 0.6.13\n"
        f'printf \'__version__ = "0.6.13"\\nget_cubin_dir = lambda: "/tmp"\\n\' >{SITE}/flashinfer_cubin.py',
        IMPORT % "flashinfer",
    ),
    "journal-newer-cicc": Recipe("compiler-parts-mismatch", (practice.NEWER_CICC,), "", SERVE, container=True),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
            (RECORDED / f"{name}.log").write_text(RECIPES[name].log(RECIPES[name].build(rack)))
