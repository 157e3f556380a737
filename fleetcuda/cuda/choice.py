"""Which of a target's toolkits a workload should use."""

from fleetcuda.cuda.builds import Scene
from fleetcuda.cuda.drivers import driver_runs
from fleetcuda.cuda.releases import Release, builds_for, flashinfer_floor, is_known_architecture, release
from fleetcuda.facts import Facts, Toolkit

INSTALLABLE = (Release(11, 8), Release(12, 6), Release(12, 8), Release(12, 9), Release(13, 0), Release(13, 2))
# What torch's default wheels are built for.
_DEFAULT_RELEASE = Release(13, 0)


def available_toolkits(scene: Scene) -> list[Toolkit]:
    """Those with a compiler, leaving out the ones inside other Python environments unless they are picked."""
    own = scene.workload.python.prefix if scene.workload.python else None
    picked = {pick.nvcc.toolkit for pick in scene.picks.values() if pick.nvcc}
    compilers = [each for each in scene.facts.toolkits or () if "nvcc" in each.parts]
    return [each for each in compilers if each.python in (None, own) or each.root in picked]


def suits(scene: Scene, cuda: Release) -> bool:
    """Does the release fit the workload's torch and FlashInfer, and the GPUs?"""
    torch = release(scene.workload.torch_cuda)
    strict = scene.workload.insists_on_minor
    return (torch is None or (torch == cuda if strict else torch.major == cuda.major)) and all(
        builds_for(cuda, capability) is not False
        and cuda >= (flashinfer_floor(scene.workload.flashinfer, capability) or cuda)
        for capability in scene.capabilities
    )


def best_toolkit(scene: Scene) -> Toolkit | None:
    """Among those that suit: one that the driver runs, a whole one, of torch's release, already picked, the newest."""
    picked = {build.toolkit.root for build in scene.builds if build.pick.home}
    ranked = [
        (
            driver_runs(scene, cuda),
            len({release(version) for version in toolkit.parts.values() if version}) == 1,
            cuda == release(scene.workload.torch_cuda),
            toolkit.root in picked,
            toolkit.kind == "nvidia",
            cuda,
            toolkit.root,
        )
        for toolkit in available_toolkits(scene)
        if (cuda := release(toolkit.parts["nvcc"])) and suits(scene, cuda) and _can_compile(scene, toolkit)
    ]
    return scene.facts.toolkit(max(ranked)[-1]) if ranked else None


def home_of(toolkit: Toolkit) -> str:
    """The value for CUDA_HOME. The distribution spreads its toolkit over /usr."""
    return "/usr" if toolkit.kind == "distribution" else toolkit.root


def _can_compile(scene: Scene, toolkit: Toolkit) -> bool:
    nvcc = (scene.facts.nvccs or {}).get(f"{toolkit.root}/bin/nvcc")
    if nvcc and (nvcc.failure or not set(scene.capabilities) <= set(nvcc.architectures or scene.capabilities)):
        return False
    return {"cicc", "ptxas"} <= toolkit.parts.keys()


def wanted_release(scene: Scene) -> Release | None:
    """The release to install where no toolkit suits: torch's own, or the nearest that does suit."""
    if not all(map(is_known_architecture, scene.capabilities)):
        return None
    torch = release(scene.workload.torch_cuda)
    candidates = [each for each in INSTALLABLE if not torch or each > torch]
    ordered = [torch, *candidates] if torch else [_DEFAULT_RELEASE, *candidates[::-1]]
    suitable = [each for each in ordered if suits(scene, each)]
    return max(suitable, key=lambda each: driver_runs(scene, each), default=None)


def takes_wheels(facts: Facts, toolkit: Toolkit) -> bool:
    """Is it a pip tree in an environment that has a Python of its own?"""
    env = facts.environment(toolkit.python)
    return toolkit.kind == "pip" and env is not None and env.kind not in ("system", "user")


def wheel_pin(facts: Facts, toolkit: Toolkit) -> str:
    """The `cuda-toolkit` version to align a pip tree to. Any other than torch's is undone by its next install."""
    env = facts.environment(toolkit.python)
    torch = env.torch if env else None
    own = release(toolkit.parts.get("runtime")) or release(toolkit.parts.get("nvcc"))
    wanted = release(torch.cuda) if torch else None
    if torch and wanted and (own is None or wanted.major == own.major):
        return torch.pinned_toolkit or f"{wanted}.*"
    return f"{own or 13}.*"


def pin_within(facts: Facts, toolkit: Toolkit, cuda: Release) -> str:
    """The `cuda-toolkit` version for adding to a pip tree that is to stay of its release."""
    pin = wheel_pin(facts, toolkit)
    return pin if pin.startswith(f"{cuda}.") else f"{cuda}.*"
