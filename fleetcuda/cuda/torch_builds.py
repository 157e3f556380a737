"""Which published builds of torch suit a workload: by its driver and its GPUs together, and within its pins."""

from collections.abc import Iterator
from dataclasses import dataclass

from fleetcuda.cuda import drivers
from fleetcuda.cuda.environments import gpu_capabilities, official_code, runs_on
from fleetcuda.cuda.releases import Release, release, table
from fleetcuda.cuda.requirements import allows, requirements_in
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import PythonEnv, Torch

_TABLE = table("torch_wheels")
#: These have a release for each of torch's, so they follow it and do not hold it.
FOLLOWERS = ("torchvision", "torchaudio", "torchcodec", "xformers")


@dataclass(frozen=True)
class TorchBuild:
    version: str
    cuda: Release
    #: Whether it is the one on the default index, whose version has no tag.
    is_default: bool = False

    @property
    def tag(self) -> str:
        return f"cu{self.cuda.major}{self.cuda.minor}"

    @property
    def requirement(self) -> str:
        """Two equals signs would let any tag do."""
        return f"torch==={self.version}" if self.is_default else f"torch=={self.version}+{self.tag}"

    @property
    def conda_spec(self) -> str:
        """conda-forge names a build like cuda129_mkl, and PyTorch's own channel like py3.11_cuda12.1."""
        return (
            f"pytorch=={release(self.version)}.*=*cuda{self.cuda.major}{'.' * (self.cuda < (12, 6))}{self.cuda.minor}_*"
        )


def suitable_builds(toolchain: Toolchain, env: PythonEnv, torch: Torch) -> list[TorchBuild]:
    """Return the nearest version first, and of those, one for the toolkit in use. Raises CannotTellError."""
    facts, own = toolchain.facts, torch.version.partition("+")[0]
    pins = [
        each.specifier
        for wheel, each in requirements_in(toolchain, env)
        if each.name == "torch" and wheel.name not in FOLLOWERS
    ]
    pinned = [
        each.version.partition("+")[0]
        for pin in pins
        for each in pin
        if each.operator == "==" and "*" not in each.version
    ]
    versions = {release(each): each for each in [*_TABLE["defaults"], own, *pinned]}
    gpus = [gpu for gpu in gpu_capabilities(facts) if not drivers.is_console_card(facts, str(gpu))]
    in_use = {build.release.major for build in toolchain.builds}
    present = release(own) or Release(2, 0)
    ranked = [
        ((abs(minor.minor - present.minor), build.cuda.major not in in_use), build)
        for minor, version in versions.items()
        if minor and all(allows(pin, version) for pin in pins)
        for build in _published(toolchain, version, minor)
        if (version, build.cuda) != (own, release(torch.cuda)) and drivers.driver_runs(toolchain, build.cuda)
        if (code := official_code(facts, minor, build.cuda)) and all(runs_on(code, gpu) for gpu in gpus)
    ]
    return [build for _, build in sorted(ranked, key=lambda each: each[0])]


def _published(toolchain: Toolchain, version: str, minor: Release) -> Iterator[TorchBuild]:
    default = next((release(cuda) for each, cuda in _TABLE["defaults"].items() if release(each) == minor), None)
    if default and toolchain.facts.system and toolchain.facts.system.machine == "x86_64":
        yield TorchBuild(version, default, is_default=True)
    for name, (first, last) in _TABLE["indexes"].items():
        if (cuda := release(name)) and (release(first) or minor) <= minor <= (release(last) or minor):
            yield TorchBuild(version, cuda)
