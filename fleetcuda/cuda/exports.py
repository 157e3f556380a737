"""The variables under which every build tool picks one toolkit, one interpreter and the target's GPUs."""

from contextlib import suppress
from dataclasses import dataclass, replace

from fleetcuda.cuda import host_compilers as hosts
from fleetcuda.cuda.choice import home_of
from fleetcuda.cuda.jobs import safe_jobs
from fleetcuda.cuda.releases import release
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import CannotTellError, PythonEnv, Toolkit
from fleetcuda.workloads import Workload

_HEADER_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "CUDA_INC_PATH")


@dataclass(frozen=True)
class Exports:
    """`path` goes before whatever PATH the shell has."""

    variables: dict[str, str]
    path: tuple[str, ...]

    def in_full(self, toolchain: Toolchain) -> dict[str, str]:
        """With the whole PATH that the toolchain would then have."""
        folders = dict.fromkeys(filter(None, [*self.path, *toolchain.workload.get("PATH").split(":")]))
        return self.variables | {"PATH": ":".join(folders)}

    def applied_to(self, toolchain: Toolchain) -> Toolchain:
        return toolchain.with_variables(self.in_full(toolchain))


def exports_for(toolchain: Toolchain, toolkit: Toolkit) -> Exports:
    workload, home = toolchain.workload, home_of(toolkit)
    nvcc = f"{home}/bin/nvcc"
    variables = {"CUDA_HOME": home, "CUDACXX": nvcc}
    # Left as they are, these would lead a tool to another toolkit.
    rivals = {"CUDA_PATH": home, "CUDAToolkit_ROOT": home, "PYTORCH_NVCC": nvcc}
    variables |= {name: value for name, value in rivals.items() if workload.get(name)}
    variables |= _header_paths(toolchain, toolkit)
    if capabilities := sorted(toolchain.capabilities, key=lambda each: release(each) or ()):
        variables["TORCH_CUDA_ARCH_LIST"] = ";".join(capabilities)
        variables["CUDAARCHS"] = ";".join(each.replace(".", "") for each in capabilities)
    if jobs := _jobs(toolchain):
        variables |= {"MAX_JOBS": str(jobs), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs)}

    own = exports_without_toolkit(workload)
    variables |= own.variables
    # /usr/bin must not hide the environment's python.
    path = [*own.path, "/usr/bin"] if home == "/usr" else [f"{home}/bin", *own.path]
    exports = Exports(variables, tuple(dict.fromkeys(path)))
    return replace(exports, variables=variables | _host_compiler(exports.applied_to(toolchain)))


def exports_without_toolkit(workload: Workload) -> Exports:
    """Select the environment's interpreter, and its ninja and CMake."""
    if not (env := workload.python):
        return Exports({}, ())
    path = () if env.kind in ("system", "user") else (f"{env.prefix}/bin",)
    return Exports({"PYTHON": interpreter_of(env), "UV_PYTHON": interpreter_of(env)}, path)


def _host_compiler(toolchain: Toolchain) -> dict[str, str]:
    """An older gcc that is installed, where a tool would run one that the toolkit refuses."""
    with suppress(CannotTellError):
        for build in toolchain.builds:
            picks = (hosts.nvcc_host(build), hosts.cxx_of(toolchain.facts, toolchain.workload))
            if any(hosts.exceeded_limit(build, pick.compiler) for pick in picks) and (gcc := hosts.accepted_gcc(build)):
                return hosts.selecting(build, gcc)
    return {}


def interpreter_of(env: PythonEnv) -> str:
    if env.can_be_activated:
        return f"{env.prefix}/bin/python"
    return f"{env.prefix if env.kind == 'standalone' else '/usr'}/bin/python{release(env.version) or 3}"


def _jobs(toolchain: Toolchain) -> int | None:
    """Someone who has set fewer may know why."""
    jobs, own = safe_jobs(toolchain.facts.system), toolchain.workload.get("MAX_JOBS")
    return min(jobs, int(own) or jobs) if jobs and own.isascii() and own.isdecimal() and len(own) < 6 else jobs


def _header_paths(toolchain: Toolchain, toolkit: Toolkit) -> dict[str, str]:
    """Without the headers of other releases, and with conda's, which are not where torch looks."""
    changed = {}
    for name in _HEADER_PATHS:
        entries = list(filter(None, toolchain.workload.get(name).split(":")))
        wanted = [entry for entry in entries if not _holds_another_release(toolchain, toolkit, entry)]
        if name == "CPATH" and toolkit.kind == "conda" and toolkit.include not in (*wanted, f"{toolkit.root}/include"):
            wanted.insert(0, toolkit.include)
        if wanted != entries:
            changed[name] = ":".join(wanted)
    return changed


def _holds_another_release(toolchain: Toolchain, toolkit: Toolkit, folder: str) -> bool:
    with suppress(CannotTellError):
        return release(toolchain.facts.folder(folder).cudart) not in (None, release(toolkit.parts.get("nvcc")))
    return False
