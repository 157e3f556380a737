"""Real builds: what a workload would compile and link, tried in its own environment."""

import re
from dataclasses import dataclass

from fleetcuda.cuda.builds import Build, Scene
from fleetcuda.cuda.headers import FAMILIES
from fleetcuda.cuda.picks import Tool
from fleetcuda.cuda.releases import release
from fleetcuda.cuda.search import library_order
from fleetcuda.facts import CannotTellError
from fleetcuda.remedy.site import Site
from fleetcuda.remote import shell
from fleetcuda.resources import source

_SECONDS = 300
_INCLUDES = {
    "runtime": "cuda_fp16.h",
    "cuRAND": "curand_kernel.h",
    "NVRTC": "nvrtc.h",
    "cuBLAS": "cublas_v2.h",
    "cuSPARSE": "cusparse.h",
    "cuSOLVER": "cusolverDn.h",
}
_KERNEL = """
#if __has_include(<cuda/std/version>)
#include <cuda/std/version>
#endif
__global__ void fill(int *out) { *out = 1; }
int main() { fill<<<1, 1>>>(nullptr); }
"""
_TORCH_CHECK = (
    'static_assert(__CUDACC_VER_MAJOR__ == {major}, "The detected CUDA version mismatches the version of torch");'
)
_CHATTER = re.compile(r"\s*$|-- |(In file included|\s+) from ")
_CMAKE_PROJECT = "cmake_minimum_required(VERSION 3.18)\nproject(trial LANGUAGES CXX CUDA)\n"


@dataclass(frozen=True)
class Trial:
    """`passed` is None where it could not be run."""

    passed: bool | None
    output: str

    @property
    def words(self) -> list[str]:
        """The command that failed, and what it said first."""
        lines = [line for line in self.output.splitlines() if not _CHATTER.match(line)]
        last_command = max((index for index, line in enumerate(lines) if line.startswith("+ ")), default=0)
        return [line[:300] for line in lines[last_command : last_command + 8]]


async def try_build(site: Site, scene: Scene, *, cmake: bool) -> Trial:
    """With `cmake`, a configure in a new folder follows where CMake is installed."""
    if not scene.builds:
        return Trial(False, "there is no nvcc that works")
    build, workload = scene.builds[0], scene.workload
    try:
        script = _build_script(scene, build)
        if cmake and scene.uses(Tool.CMAKE) and scene.picker.which("cmake"):
            generator = ["-G", "Ninja"] if scene.picker.which("ninja") else []
            script += _write("CMakeLists.txt", _CMAKE_PROJECT) + _traced("cmake", "-S", ".", "-B", "build", *generator)
    except CannotTellError as error:
        return Trial(None, str(error))
    variables = [f"{name}={each.value}" for name, each in workload.variables.items() if name != "PATH"]
    inputs = {"A_USER": workload.user, "A_NVCC": build.pick.path or "", "A_PATH": workload.get("PATH")}
    answer = await site.ask(
        shell.assignments(inputs | {"FC_TIMEOUT": str(_SECONDS)})
        + shell.with_arguments("with_variables", [*variables, "/bin/sh", "-ec", script])
        + source("remedy/sh/trial.sh"),
        _SECONDS + 60,
    )
    if not answer.values("status"):
        return Trial(None, next(iter(answer.values("skipped")), answer.text))
    return Trial(answer.values("status") == ["0"], "\n".join(answer.values("said")))


def worth_building(scenes: list[Scene]) -> list[Scene]:
    """A login's build says nothing new beside the same login's with an environment and the same compiler."""
    fuller = {
        (each.workload.owner, each.builds[0].pick.path) for each in scenes if each.builds and each.workload.python
    }
    return [
        each
        for each in scenes
        if each.workload.python or not each.builds or (each.workload.owner, each.builds[0].pick.path) not in fuller
    ]


def _build_script(scene: Scene, build: Build) -> str:
    """Includes and links what the workload's tools do. Raises CannotTellError."""
    workload, pick = scene.workload, build.pick
    tools = {each.pick.tool for each in scene.builds if each.toolkit is build.toolkit}
    headers = [_INCLUDES[each.name] for each in FAMILIES if each.name in _INCLUDES and each.needed_by & tools]
    kernel = "".join(f"#include <{header}>\n" for header in headers) + _KERNEL
    if Tool.TORCH in tools and (torch := release(workload.torch_cuda)):
        kernel += _TORCH_CHECK.format(major=torch.major)

    # An explicit list is what the workload builds for, whatever its GPUs are.
    listed = re.findall(r"\d+\.\d", workload.get("TORCH_CUDA_ARCH_LIST")) if pick.tool is Tool.TORCH else []
    codes = [capability.replace(".", "") for capability in listed or scene.capabilities]
    nvcc = [pick.path or "nvcc", "-std=c++17", *(f"-gencode=arch=compute_{code},code=sm_{code}" for code in codes)]
    if pick.home is None:
        return _write("kernel.cu", kernel) + _traced(*nvcc, "kernel.cu", "-o", "kernel")

    if pick.tool is not Tool.HOME:
        nvcc += ["-ccbin", workload.get("CC")] if workload.get("CC") else []
        nvcc += ["-isystem", f"{pick.home}/include"] if pick.home != "/usr" else []
    if pick.tool is Tool.FLASHINFER:
        nvcc += workload.get("FLASHINFER_EXTRA_CUDAFLAGS").split()
    folders = [f"-L{place.folder}" for place in library_order(build) if not place.folder.startswith("/usr/lib")]
    libraries = ["-lcudart", "-lcuda"] if pick.tool is Tool.FLASHINFER else ["-lcudart"]
    return (
        _write("kernel.cu", kernel)
        + _traced(*nvcc, "-Xcompiler", "-fPIC", "-c", "kernel.cu")
        + _traced(
            *(workload.get("CXX") or "c++").split(), "-shared", "kernel.o", *folders, *libraries, "-o", "kernel.so"
        )
    )


def _write(name: str, text: str) -> str:
    return f"printf '%s\\n' {shell.quote(text)} >{name}\n"


def _traced(*command: str) -> str:
    return shell.call("printf", "%s\\n", f"+ {shell.join(command)}") + shell.call(*command)
