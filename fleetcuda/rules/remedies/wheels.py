"""Remedies that give an environment another build of torch, or of an extension."""

import posixpath
from dataclasses import replace
from shlex import join

from fleetcuda.cuda.binaries import packages_of
from fleetcuda.cuda.environments import contents_of
from fleetcuda.cuda.releases import release
from fleetcuda.cuda.toolchains import Toolchain, make_toolchain
from fleetcuda.cuda.torch_builds import FOLLOWERS, TorchBuild, suitable_builds
from fleetcuda.facts import CannotTellError, PythonEnv, Torch
from fleetcuda.facts.wheels import Wheel
from fleetcuda.package_managers import pip_command
from fleetcuda.rules.finding import Call, Remedy
from fleetcuda.rules.remedies.selection import select_toolkit
from fleetcuda.text import listing

# Each costs the planner a question to the index.
_MOST_CHOICES = 12
_LOCKING_TOOLS = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile.lock": "pipenv",
    "pixi.lock": "pixi",
}


def replace_torch(toolchain: Toolchain, env: PythonEnv, torch: Torch) -> list[Remedy]:
    """Return a remedy for each CUDA major that would do, the best first."""
    try:
        return _replacements(toolchain, env, torch)
    except CannotTellError:
        return [Remedy(("install a build of torch for this driver and these GPUs",))]


def _replacements(toolchain: Toolchain, env: PythonEnv, torch: Torch) -> list[Remedy]:
    if not (builds := suitable_builds(toolchain, env, torch)):
        pinning = [each.wheel.name for each in contents_of(toolchain).requirements if each.name == "torch"]
        within = f", within the pins of {listing(pinning, 3)}" if pinning else ""
        return [Remedy((f"no published torch suits this driver and these GPUs{within}: build one from source",))]
    followers = [name for name in FOLLOWERS if name in env.packages]
    advice = _advise_torch(toolchain, env, builds[0], followers)
    if bound := _built_for_this_torch(toolchain):
        if release(builds[0].version) != release(torch.version):
            advice += (f"uninstall {listing(bound, 3)} first, and afterwards build each with `fleetcuda build`",)
        builds = [each for each in builds if release(each.version) == release(torch.version)]
    if not builds or env.lock_file or env.kind in ("system", "user"):
        return [Remedy(advice)]
    remedies = []
    for major in dict.fromkeys(each.cuda.major for each in builds):
        own = [each for each in builds if each.cuda.major == major]
        if env.has_conda_torch:
            wanted = {"conda_choices": list(dict.fromkeys(each.conda_spec for each in own))[:_MOST_CHOICES]}
        else:
            wanted = {"choices": [each.requirement for each in own[:_MOST_CHOICES]], "beside": followers}
        params = {"python": env.prefix, **wanted}
        calls = (Call("replace-torch", params), *_toolkit_for(toolchain, env, own[0]))
        remedies.append(Remedy(advice, calls, option="--playbook replace-torch", switches_toolkit=True))
    return remedies


def match_extension(toolchain: Toolchain, wheel: Wheel | None) -> Remedy:
    """Prefer a published wheel for this torch. The advice is to build one."""
    env = toolchain.workload.python
    if not (wheel and env):
        return Remedy(("build the program again on this host, under `fleetcuda exec --python` or `fleetcuda env`",))
    if env.lock_file:
        tool = _tool_of(env.lock_file)
        return Remedy(
            (
                f"{env.lock_file} would undo any install. In the project, give {wheel.name} a source that is built for "
                "its torch,",
                f"or have {tool} build it without isolation (for uv, under no-build-isolation-package), and lock again",
            )
        )
    what = f"torch {env.torch.version}" if env.torch else "this host"
    advice = (
        f"install a build of it for {what}, or make one:",
        f"$ {join(['fleetcuda', 'build', 'INVENTORY', wheel.name, '--python', env.prefix])}",
    )
    minor, cuda = (release(env.torch.version), release(env.torch.cuda)) if env.torch else (None, None)
    if not (minor and cuda and "torch" in env.packages) or wheel.name == "torch" or env.kind in ("system", "user"):
        return Remedy(advice)
    base, short = wheel.version.partition("+")[0], f"cu{cuda.major}{cuda.minor}"
    # The tags of flash-attn's own wheels, of two collections of prebuilt ones, of PyG's and of PyTorch's.
    tags = [f"cu{cuda.major}torch{minor}cxx11abiTRUE", f"{short}torch{minor}", f"cu.{cuda}.torch.{minor}"]
    tags += [f"pt{minor.major}{minor.minor}{short}", short]
    choices = [f"{wheel.name}=={base}+{tag}" for tag in tags]
    # Where its metadata pins torch, the installer can tell which release fits.
    if any(
        each.wheel == wheel and each.name == "torch" and "==" in each.text
        for each in contents_of(toolchain).requirements
    ):
        choices.append(f"{wheel.name}!={base}")
    params = {
        "python": env.prefix,
        "package": wheel.name,
        "choices": choices,
        "beside": [f"torch=={env.packages['torch']}"],
    }
    return Remedy(advice, (Call("match-extension", params),))


def _built_for_this_torch(toolchain: Toolchain) -> list[str]:
    """Name the extensions that another version of torch would break, and that no installer would replace."""
    wheels = (each.wheel for each in packages_of(toolchain) if each.links_torch)
    pinning = {
        each.wheel.name for each in contents_of(toolchain).requirements if each.name == "torch" and "==" in each.text
    }
    return [each.name for each in wheels if each and each.name not in ("torch", *FOLLOWERS, *pinning)]


def _toolkit_for(toolchain: Toolchain, env: PythonEnv, build: TorchBuild) -> tuple[Call, ...]:
    """A workload that builds with another CUDA major than the new torch's must get a toolkit with it."""
    if all(each.release.major == build.cuda.major for each in toolchain.builds):
        return ()
    afterwards = env.model_copy(update={"torch": Torch(version=build.version, cuda=str(build.cuda))})
    future = make_toolchain(toolchain.facts, replace(toolchain.workload, python=afterwards), toolchain.capabilities)
    return select_toolkit(future, alone=True).calls


def _advise_torch(toolchain: Toolchain, env: PythonEnv, build: TorchBuild, followers: list[str]) -> tuple[str, ...]:
    requirement = build.requirement.replace("===", "==") if env.lock_file else build.requirement
    if env.lock_file:
        source = "the default index" if build.is_default else f"PyTorch's index for {build.tag}"
        tool = _tool_of(env.lock_file)
        how = (
            " (an explicit [[tool.uv.index]], named for torch in [tool.uv.sources])"
            if tool == "uv" and not build.is_default
            else ""
        )
        return (
            f"{env.lock_file} would undo any install. In the project, ask for {requirement} from {source}{how}, "
            f"and then lock and sync with {tool}",
        )
    if env.has_conda_torch:
        words = ["conda", "install", "-p", env.prefix, "pytorch=*=cuda*", f"cuda-version={build.cuda.major}"]
        return (f"$ {join(words)}",)
    command = pip_command(toolchain.facts, env, "install", requirement, *followers)
    if build.is_default:
        return (command,)
    return (f"with TORCH_INDEX set to PyTorch's index for {build.tag}:", f'{command} --index-url "$TORCH_INDEX"')


def _tool_of(lock_file: str) -> str:
    return _LOCKING_TOOLS.get(posixpath.basename(lock_file), "its tool")
