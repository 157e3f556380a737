"""Toolkits: their kind, the version of each part, and where their nvcc looks for headers and libraries."""

import re
from contextlib import suppress
from typing import Literal

from fleetcuda.facts import CannotTellError, Facts, PythonEnv, Toolkit, clean_path
from fleetcuda.probe.parsers.programs import version_in
from fleetcuda.probe.sections import Section

_WHEELS = ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-runtime")
_CONDA_PACKAGES = re.compile(r"(cuda-(?:nvcc-tools|nvcc|nvvm-tools|crt-dev|cudart-dev))(?:_linux-\w+)?-([\d.]+)-.*")
_CRT_PACKAGE = re.compile(r"(nvidia-)?cuda-crt(-dev|-\d+-\d+)?")

Kind = Literal["nvidia", "distribution", "conda", "pip"]


def parse_toolkits(section: Section, facts: Facts) -> tuple[Toolkit, ...]:
    return tuple(_toolkit(section, facts, root, target) for root, target in sorted(section.pairs("toolkit").items()))


def _toolkit(section: Section, facts: Facts, root: str, target: str) -> Toolkit:
    kind = _kind(section, root)
    env = next((each for each in facts.python or () if _belongs_to(root, each)), None)
    packages = _packages(section, facts, root, kind, env)
    profile = section.values("profile", root)
    includes, libraries = _profile_folders(profile, root, target)
    include = next(iter(includes), "/usr/include" if kind == "distribution" else clean_path(f"{root}/{target}/include"))

    parts: dict[str, str | None] = {}
    for nvcc in (facts.nvccs or {}).values():
        if nvcc.toolkit == root:
            parts["nvcc"] = parts.get("nvcc") or nvcc.version
    parts |= {name: version_in(banner) for name, banner in section.pairs("part", root).items()}
    signature = section.pairs("crt").get(root)
    if signature is not None:
        parts["crt"] = next((version for name, version in packages.items() if _CRT_PACKAGE.fullmatch(name)), None)
    with suppress(CannotTellError):
        if "cuda_runtime_api.h" in (folder := facts.folder(include)).files:
            parts["runtime"] = folder.cudart
    return Toolkit(
        root=root,
        kind=kind,
        parts=parts,
        include=include,
        libraries=tuple(libraries),
        launch_arguments=signature.count(",") + 1 if signature else None,
        packages=packages,
        python=env.prefix if env else None,
    )


def _kind(section: Section, root: str) -> Kind:
    if re.search(r"/nvidia/(cu\d+|cuda_runtime)$", root):
        return "pip"
    if section.values("conda", root):
        return "conda"
    return "distribution" if root in ("/usr", "/usr/lib/nvidia-cuda-toolkit") else "nvidia"


def _belongs_to(root: str, env: PythonEnv) -> bool:
    own_sites = [site for site in env.sites if site.startswith(f"{env.prefix}/")]
    return (env.kind == "conda" and root == env.prefix) or any(root.startswith(f"{s}/") for s in own_sites)


def _packages(section: Section, facts: Facts, root: str, kind: Kind, env: PythonEnv | None) -> dict[str, str]:
    """The packages that brought the compiler's parts."""
    if kind == "pip":
        wheels = env.packages if env and not root.endswith("cuda_runtime") else {}
        return {name: wheels[name] for name in _WHEELS if name in wheels}
    if kind == "conda":
        matches = (_CONDA_PACKAGES.fullmatch(name) for name in section.values("conda", root))
        return {match[1]: match[2] for match in matches if match}
    if kind == "distribution":
        names = r"nvidia-cuda-(toolkit|dev)"
    elif numbered := re.fullmatch(r"/usr/local/cuda-(\d+)\.(\d+)", root):
        names = rf"(cuda-nvcc|cuda-nvvm|libnvvm|cuda-crt|cuda-cudart-dev(el)?)-{numbered[1]}-{numbered[2]}"
    else:
        return {}
    return {name: version for name, version in (facts.packages or {}).items() if re.fullmatch(names, name)}


def _profile_folders(profile: list[str], root: str, target: str) -> tuple[list[str], list[str]]:
    """The -I and -L folders in nvcc.profile. Without a `targets` folder, nvcc takes lib64 for its libraries."""
    values = {"_HERE_": f"{root}/bin", "_TARGET_DIR_": target, "_TARGET_SIZE_": "" if target else "64"}

    def expand(text: str) -> str:
        return clean_path(re.sub(r"\$\((\w+)\)", lambda name: values.get(name[1], ""), text))

    for line in profile:
        if top := re.match(r"TOP\s*=\s*(\S+)", line):
            values["TOP"] = expand(top[1])
    flags = re.findall(r'[\s"]-([IL])([^\s"]+)', " ".join(profile))
    includes, libraries = ([expand(folder) for flag, folder in flags if flag == wanted] for wanted in "IL")
    return includes, libraries
