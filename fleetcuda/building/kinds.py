"""What a wheel depends on, and which targets can build it. Nothing here does I/O."""

from dataclasses import dataclass

from fleetcuda.checks.commands import Command, build_command
from fleetcuda.cuda.jobs import safe_jobs
from fleetcuda.cuda.releases import release, table
from fleetcuda.facts import CannotTellError, PythonEnv
from fleetcuda.inventory import Target
from fleetcuda.results import TargetResult
from fleetcuda.rules import RULES, Check
from fleetcuda.source_build import SourceBuild, plan_source_build
from fleetcuda.text import listing


@dataclass(frozen=True)
class Kind:
    """Targets of one kind can share a wheel. torch's full version also settles its C++ ABI."""

    machine: str
    glibc: str
    python: str
    torch: str
    cuda: str
    architectures: tuple[str, ...]

    def __str__(self) -> str:
        parts = [f"Python {self.python}", self.torch and f"torch {self.torch}", self.cuda and f"CUDA {self.cuda}"]
        parts += [f"GPU {listing(self.architectures)}", f"glibc {self.glibc}", self.machine]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Recipient:
    """A target that is to get the wheel. `hindrance` says why it cannot build one itself."""

    target: Target
    env: PythonEnv
    kind: Kind
    build: SourceBuild
    hindrance: str | None

    @property
    def strength(self) -> tuple[int, int, int]:
        """The best host lacks the fewest headers, and runs the most jobs."""
        system = self.build.toolchain.facts.system
        return -len(self.build.notes), safe_jobs(system) or 1, (system and system.cores) or 1

    def command(self, script: str) -> Command:
        """Raises CannotTellError."""
        toolchain, exports = self.build.toolchain, self.build.exports
        if exports is None:
            raise CannotTellError("no toolkit fits")
        variables = exports.in_full(toolchain) | _projects_variables(self.kind.architectures)
        return build_command(toolchain.with_variables(variables), self.env, script)


def recipient_of(result: TargetResult, python: str | None) -> Recipient:
    """Raises InputError where the environment is absent or in doubt, and otherwise CannotTellError."""
    build = plan_source_build(result, python)
    env, system = build.environment, build.toolchain.facts.system
    if env.kind in ("system", "user"):
        raise CannotTellError("its torch belongs to the system's Python, which is left to its package manager")
    if not (system and system.machine and system.glibc and (version := release(env.version))):
        raise CannotTellError("its machine, its C library or its Python's version is not known")
    if not (architectures := tuple(sorted(build.toolchain.capabilities))):
        raise CannotTellError("it has no GPU to ask: set gpu_arch in the inventory")
    nvcc = build.toolkit.parts["nvcc"] if build.toolkit else None
    cuda = release(env.torch.cuda if env.torch else nvcc)
    if env.torch and not cuda:
        raise CannotTellError("its torch was built without CUDA: mend that first, with `fleetcuda fix`")
    torch = env.torch.version if env.torch else ""
    kind = Kind(system.machine, system.glibc, str(version), torch, str(cuda or ""), architectures)
    return Recipient(result.target, env, kind, build, _hindrance(build))


def _hindrance(build: SourceBuild) -> str | None:
    """A fault that only stops an import, such as that of the old wheel, is none."""
    if not build.exports:
        return "it has no toolkit that fits"
    faults = [each.code for each in build.obstacles if {Check.COMPILE, Check.CMAKE} & {*RULES[each.code].proof.checks}]
    return f"it has {listing(faults)}" if faults else None


def _projects_variables(architectures: tuple[str, ...]) -> dict[str, str]:
    majors = ";".join(dict.fromkeys(f"{each.partition('.')[0]}0" for each in architectures))
    variables: dict[str, str] = {}
    for project in table("builds").values():
        for name, value in project.items():
            variables[name] = f"{variables.get(name, '')} {value.format(majors=majors)}".strip()
    return variables
