"""The commands that each check runs in a workload. Nothing here does I/O."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fleetcuda.cuda import host_compilers as hosts
from fleetcuda.cuda.binaries import is_optional, is_torch_library, packages_of
from fleetcuda.cuda.choice import has_toolkit_for_building
from fleetcuda.cuda.environments import contents_of, gpu_capabilities, has_triton, triton_ptxas
from fleetcuda.cuda.exports import interpreter_of
from fleetcuda.cuda.headers import FAMILIES
from fleetcuda.cuda.loader import loader_of
from fleetcuda.cuda.picks import OWN_FLAGS, Tool
from fleetcuda.cuda.releases import release
from fleetcuda.cuda.requirements import came_with_another, dependents_in
from fleetcuda.cuda.search import library_order
from fleetcuda.cuda.toolchains import Build, Toolchain
from fleetcuda.facts import CannotTellError, PythonEnv
from fleetcuda.facts.loader import Loader
from fleetcuda.remote import shell
from fleetcuda.resources import source
from fleetcuda.rules import Check
from fleetcuda.stacks import STACKS


@dataclass(frozen=True)
class Command:
    """One script. It runs only as a user who can trust `trusted`, and the interpreter and folders in `python`."""

    user: str
    variables: tuple[tuple[str, str], ...]
    trusted: tuple[str, ...]
    script: str
    python: tuple[str, ...] = ()
    #: The package that it is about, where a check has a command for each.
    package: str = ""
    uses_the_gpu: bool = False

    def definitions(self) -> str:
        """Return the variables and functions through which a script on the target gets this command."""
        variables = dict(self.variables)
        inputs = {"A_USER": self.user, "A_TRUSTED": "\n".join(self.trusted), "A_PATH": variables.pop("PATH", "")}
        inputs["A_USES_THE_GPU"] = "yes" * self.uses_the_gpu
        words = [*(f"{name}={value}" for name, value in variables.items()), "/bin/sh", "-ec", self.script]
        return (
            shell.assignments(inputs)
            + shell.with_arguments("with_variables", words)
            + shell.with_arguments("with_python", self.python)
        )


# Caches start empty, and the rest decides nothing in a check.
_LEFT_OUT = (
    *(name for stack in STACKS for name in (*stack.caches, *stack.stores)),
    "XDG_CACHE_HOME",
    "TRITON_HOME",
    "TMPDIR",
    "MAX_JOBS",
    "VIRTUAL_ENV",
)
_SEARCHED_BY_BUILDS = (
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "CUDA_INC_PATH",
    "LIBRARY_PATH",
    "CMAKE_PREFIX_PATH",
)
_INCLUDES = {
    "runtime": "cuda_fp16.h",
    "cuRAND": "curand_kernel.h",
    "NVRTC": "nvrtc.h",
    "cuBLAS": "cublas_v2.h",
    "cuSPARSE": "cusparse.h",
    "cuSOLVER": "cusolverDn.h",
}
_TORCH_CHECK = (
    'static_assert(__CUDACC_VER_MAJOR__ == {major}, "The detected CUDA version mismatches the version of torch");'
)
_CMAKE_PROJECT = "cmake_minimum_required(VERSION 3.10...3.18)\nproject(check LANGUAGES CXX CUDA)\n"
_EMPTY_PTX = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n"
_RUN_IN_TURN = """import runpy, sys
for file in sys.argv[1:]:
    print("+", file[:-3].replace("_", " "), flush=True)
    runpy.run_path(file)"""
# Triton builds this helper before its first kernel. That an old driver lacks one of its calls is no fault of the build.
_BUILD_TRITONS_HELPER = """import importlib, importlib.util
has_backends = importlib.util.find_spec("triton.backends")
places = ["triton.backends.nvidia.driver"] if has_backends else ["triton.compiler", "triton.runtime.driver"]
try:
    next(each for each in map(importlib.import_module, places) if hasattr(each, "CudaUtils")).CudaUtils()
except ImportError as error:
    if "undefined symbol: cu" not in str(error):
        raise"""
# A package may load its compiled parts only later. Each is tried in a process of its own, since they may be variants of
# one, and then with the help of its package.
_IMPORT_AND_LOAD = """import ctypes, importlib, os
{first}
def loads_alone(file):
    if not (child := os.fork()):
        try:
            ctypes.CDLL(file)
        except OSError:
            os._exit(1)
        os._exit(0)
    return not os.waitpid(child, 0)[1]
in_doubt = [file for file in {files} if not loads_alone(file)]
for name in {modules}:
    importlib.import_module(name)
for file in in_doubt:
    ctypes.CDLL(file)"""
# The driver's own calls are judged by its version.
_LOAD_BINARY = """import ctypes, re
try:
    ctypes.CDLL({path!r}, ctypes.RTLD_GLOBAL)
except OSError as error:
    if not re.search("undefined symbol: cu[A-Z]", str(error)):
        raise"""
_INCLUDE_FOLDER = "import sysconfig; print(sysconfig.get_paths('posix_prefix')['include'])"


def commands_for(toolchain: Toolchain, check: Check, *, every_tool: bool = False) -> list[Command]:
    """Return no commands if the check does not apply. One tool stands for all that pick its nvcc, unless `every_tool`.

    Raises CannotTellError.
    """
    env = toolchain.workload.python
    if check is Check.COMPILE:
        by_nvcc = {build.pick.path: build for build in reversed(toolchain.builds)}
        builds = [build for build in toolchain.builds if every_tool or by_nvcc[build.pick.path] is build]
        return [_command(toolchain, _compilers(build), _compile(toolchain, build)) for build in builds]
    if check is Check.KERNEL:
        builds = toolchain.builds[:1] if toolchain.facts.gpus else []
        commands = [_command(toolchain, _compilers(build), _compile(toolchain, build, run=True)) for build in builds]
        return [replace(each, uses_the_gpu=True) for each in commands]
    if check is Check.CMAKE:
        return list(_configure(toolchain))
    if env is None:
        return []
    if check is Check.DEPENDENTS:
        return list(_imports_of_dependents(toolchain, env))
    return list(_triton(toolchain, env) if check is Check.TRITON else _smoke_tests(toolchain, env, check))


def applies(toolchain: Toolchain, check: Check) -> bool:
    try:
        return bool(commands_for(toolchain, check))
    except CannotTellError:
        return False


def import_command(toolchain: Toolchain, modules: Sequence[str], libraries: Sequence[str]) -> Command:
    """Import the modules and load the libraries, behind torch if there is one. Raises CannotTellError."""
    if not (env := toolchain.workload.python):
        raise CannotTellError(f"{toolchain.workload.name} has no Python environment")
    files = [posixpath.join(env.sites[0], each) for each in libraries]
    code = _IMPORT_AND_LOAD.format(first="import torch" * bool(env.torch), modules=list(modules), files=files)
    script = shell.call(*_python(env), "-c", code)
    return replace(_command(toolchain, [], script), python=(interpreter_of(env), *env.sites))


def build_command(toolchain: Toolchain, env: PythonEnv, script: str) -> Command:
    """Make a command that builds what others will run, so its headers and libraries must be trusted too."""
    folders = [entry for name in _SEARCHED_BY_BUILDS for entry in toolchain.workload.entries(name)]
    folders += ["/usr/include", "/usr/local/include", "/usr/local/lib"]
    programs = [each for build in toolchain.builds for each in _compilers(build)]
    command = _command(toolchain, [*programs, *folders], script)
    return replace(command, user=env.owner, python=(interpreter_of(env), *env.sites))


def _command(toolchain: Toolchain, programs: list[str | None], script: str) -> Command:
    """Make a command for the workload, listing every path whose owner could decide what it runs."""
    workload, env = toolchain.workload, toolchain.workload.python
    loader = loader_of(toolchain.facts) if workload.entries("LD_LIBRARY_PATH") else Loader()
    trusted = [
        f"{env.prefix}/bin/activate" if env and env.owner not in ("root", workload.user) else None,
        *programs,
        *workload.entries("CMAKE_PROGRAM_PATH"),
        *workload.entries("PYTHONPATH"),
        *workload.entries("PYTHONHOME"),
        *(each for each in re.split("[ :]", workload.get("LD_PRELOAD")) if each.startswith("/")),
        *(f"{entry}/bin" for entry in workload.entries("CMAKE_PREFIX_PATH")),
        *(entry for entry in workload.entries("LD_LIBRARY_PATH") if loader.entries.get(entry)),
    ]
    variables = ((name, each.value) for name, each in workload.variables.items() if name not in _LEFT_OUT)
    return Command(workload.user, tuple(sorted(variables)), tuple(dict.fromkeys(filter(None, trusted))), script)


def _compilers(build: Build) -> list[str | None]:
    return [
        build.pick.path,
        build.toolkit.root,
        hosts.nvcc_host(build).path,
        hosts.cxx_of(build.facts, build.workload).path,
    ]


def _compile(toolchain: Toolchain, build: Build, *, run: bool = False) -> str:
    """Write a script that includes and links what the workload's tools do."""
    workload, pick = toolchain.workload, build.pick
    tools = {each.pick.tool for each in toolchain.builds if each.toolkit is build.toolkit}
    headers = [_INCLUDES[each.name] for each in FAMILIES if each.name in _INCLUDES and each.needed_by & tools]
    kernel = "".join(f"#include <{header}>\n" for header in headers) + source("checks/kernel.cu")
    if Tool.TORCH in tools and (torch := release(workload.torch_cuda)):
        kernel += _TORCH_CHECK.format(major=torch.major)
    script, nvcc = _write("kernel.cu", kernel), _nvcc(toolchain, build)
    if pick.home is None:
        return script + _traced(*nvcc, "kernel.cu", "-o", "kernel") + (_traced("./kernel") if run else "")

    folders = [place.folder for place in library_order(build) if not place.folder.startswith("/usr/lib")]
    link = [*(workload.get("CXX") or "c++").split(), "kernel.o", *(f"-L{folder}" for folder in folders), "-lcudart"]
    script += _traced(*nvcc, "-Xcompiler", "-fPIC", "-c", "kernel.cu")
    if run:
        # Under torch the runtime is loaded already. A program of its own must be told where that is.
        search = [f"-Wl,-rpath,{folder}" for folder in folders if not folder.endswith("/stubs")]
        return script + _traced(*link, *search, "-o", "kernel") + _traced("./kernel")
    if pick.tool is Tool.FLASHINFER:
        return script + _traced(*link, "-lcuda", "-shared", "-o", "kernel.so") + _traced("ninja", "--version")
    return script + _traced(*link, "-shared", "-o", "kernel.so")


def _nvcc(toolchain: Toolchain, build: Build) -> list[str]:
    workload, pick = toolchain.workload, build.pick
    # An explicit list is what the workload builds for, whatever its GPUs are.
    listed = re.findall(r"\d+\.\d", workload.get("TORCH_CUDA_ARCH_LIST")) if pick.tool is Tool.TORCH else []
    codes = [capability.replace(".", "") for capability in listed or toolchain.capabilities]
    nvcc = [pick.path or "nvcc", "-std=c++17", *(f"-gencode=arch=compute_{code},code=sm_{code}" for code in codes)]
    if pick.tool is Tool.CMAKE:
        nvcc += ["-ccbin", workload.get("CUDAHOSTCXX")] if workload.get("CUDAHOSTCXX") else []
    if pick.tool in (Tool.TORCH, Tool.FLASHINFER):
        nvcc += ["-ccbin", workload.get("CC")] if workload.get("CC") else []
        nvcc += ["-isystem", f"{pick.home}/include"] if pick.home not in (None, "/usr") else []
    return nvcc + workload.get(OWN_FLAGS.get(pick.tool, "")).split()


def _configure(toolchain: Toolchain) -> Iterator[Command]:
    pick, cmake = toolchain.picks.get(Tool.CMAKE), toolchain.picker.which("cmake")
    is_equipped = has_toolkit_for_building(toolchain) or toolchain.build(Tool.CMAKE)
    if pick and cmake and is_equipped and toolchain.uses(Tool.CMAKE):
        generator = ["-G", "Ninja"] if toolchain.picker.which("ninja") else []
        script = _write("CMakeLists.txt", _CMAKE_PROJECT) + _traced(cmake, "-S", ".", "-B", "build", *generator)
        build = toolchain.build(Tool.CMAKE)
        yield _command(toolchain, [cmake, *(_compilers(build) if build else [pick.nvcc and pick.path])], script)


def _smoke_tests(toolchain: Toolchain, env: PythonEnv, check: Check) -> Iterator[Command]:
    """Run each stack's own test. Those that stand on torch share a process, since its import takes seconds."""
    if check is Check.COMPUTE and not (toolchain.facts.gpus and (toolchain.workload.torch_cuda or not env.torch)):
        return
    processes: dict[str, dict[str, str]] = {}
    for stack in toolchain.workload.stacks:
        code = stack.load if check is Check.IMPORT else stack.compute
        if code and (stack.runs_alone or env.torch):
            verb = "import" if check is Check.IMPORT else "compute_with"
            processes.setdefault(stack.name if stack.runs_alone else "", {})[f"{verb}_{stack.name}.py"] = code
    for file, code in _loading_of_other_binaries(toolchain, env) if check is Check.IMPORT else ():
        processes.setdefault("", {})[file] = code
    for files in processes.values():
        script = "".join(_write(file, code) for file, code in files.items())
        script += shell.call(*_python(env), "-c", _RUN_IN_TURN, *files)
        command = replace(_command(toolchain, [], script), python=(interpreter_of(env), *env.sites))
        yield replace(command, uses_the_gpu=check is Check.COMPUTE)


def _loading_of_other_binaries(toolchain: Toolchain, env: PythonEnv) -> Iterator[tuple[str, str]]:
    """Load one binary of each package that no stack knows, unless it needs its package's help."""
    torch_has = contents_of(toolchain).libraries if env.torch else {}
    for package in packages_of(toolchain):
        if not package.wheel or package.stack:
            continue
        undefined = package.trace.undefined
        # A package may pick among its variants, or do without, and only the one that asks for it knows.
        is_spare = len(package.binaries) > 2 and came_with_another(toolchain, package.wheel.name)
        for binary in sorted(package.binaries, key=lambda each: (len(each.lacks), each.file in undefined))[:1]:
            needs_help = any(name not in torch_has and not is_torch_library(name) for name in binary.shipped)
            needs_help |= binary.file in undefined and (is_spare or package.wheel in package.trace.with_plain_libraries)
            if not needs_help and not any(map(is_optional, binary.lacks)):
                path = posixpath.join(package.trace.subject, binary.file)
                yield f"import_{package.wheel.name}.py", _LOAD_BINARY.format(path=path)


def _imports_of_dependents(toolchain: Toolchain, env: PythonEnv) -> Iterator[Command]:
    """Each has a process of its own, since an import may crash, or patch another package.

    A process that is at work has imported what it needs, so it is spared these.
    """
    for wheel in dependents_in(toolchain) if toolchain.workload.is_lasting else ():
        first = ["torch"] if env.torch else []
        script = shell.call(*_python(env), "-c", source("checks/import_package.py"), wheel.name, *first)
        yield replace(_command(toolchain, [], script), python=(interpreter_of(env), *env.sites), package=wheel.name)


def _triton(toolchain: Toolchain, env: PythonEnv) -> Iterator[Command]:
    gpus = gpu_capabilities(toolchain.facts)
    if not (has_triton(toolchain.workload) and toolchain.capabilities):
        return
    compiler = hosts.triton_cc(toolchain.facts, toolchain.workload)
    script = _write("empty.ptx", _EMPTY_PTX)
    if gpus:
        script += shell.call("echo", "+ build Triton's helper") + shell.call(*_python(env), "-c", _BUILD_TRITONS_HELPER)
    else:  # Triton itself would stop at the missing driver
        script += _write("launcher.c", "#include <Python.h>")
        script += f'ln -s "$({shell.join([*_python(env), "-c", _INCLUDE_FOLDER])})" python\n'
        script += _traced(compiler.command, "-Ipython", "-shared", "-fPIC", "launcher.c", "-o", "launcher.so")
    assemblers = {gpu: found[0] for gpu in gpus if gpu >= (7, 5) and (found := triton_ptxas(toolchain, gpu))}
    for gpu, ptxas in assemblers.items():
        script += _traced(ptxas, f"--gpu-name=sm_{gpu.major}{gpu.minor}", "empty.ptx")
    command = _command(toolchain, [compiler.path, *assemblers.values()], script)
    yield replace(command, python=(interpreter_of(env), *env.sites))


def _python(env: PythonEnv) -> list[str]:
    """Return the interpreter's command line. HOME is a temporary folder, so a user's own packages are named."""
    return ["env", *([f"PYTHONUSERBASE={env.prefix}"] if env.kind == "user" else []), interpreter_of(env), "-B"]


def _write(name: str, text: str) -> str:
    return f"printf '%s\\n' {shell.quote(text)} >{shell.quote(name)}\n"


def _traced(*command: str) -> str:
    return shell.call("printf", "%s\\n", f"+ {shell.join(command)}") + shell.call(*command)
