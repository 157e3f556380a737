"""Builds one wheel into ./wheel. It runs on the target, under the environment's own Python, which may be as old as 3.8.

The build sees the environment's packages, torch above all. Tools that it lacks go into ./tools, so it stays unchanged.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path
from typing import Any

WORK = Path.cwd()
TOOLS = WORK / "tools"
# A project without pyproject.toml cannot say what its setup.py imports.
LEGACY = {"requires": ["setuptools", "wheel", "packaging"], "build-backend": "setuptools.build_meta:__legacy__"}


def say(words: str) -> None:
    print(f"fleetcuda: {words}", flush=True)


def installer(command: str, *arguments: str, python: str = sys.executable) -> subprocess.CompletedProcess[str]:
    if uv := os.environ["FC_UV"]:
        start = [uv, "pip", command, "--python", python, "--cache-dir", str(WORK / "uv")]
    else:
        start = [sys.executable, os.environ["FC_PIP"], command, "--disable-pip-version-check", "--no-input"]
    return subprocess.run([*start, *arguments], capture_output=True, text=True, check=False)


def fetch(requirement: str) -> Path:
    """Have the installer unpack the sdist. That it then fails for want of build tools does not matter."""
    options = ["--no-deps", "--no-build-isolation", "--no-binary", name_in(requirement)]
    if os.environ["FC_UV"]:
        # uv cannot only download. An empty environment has no build tools, so there it stops once it has unpacked.
        venv.create(WORK / "empty", symlinks=True)
        answer = installer("install", *options, requirement, python=str(WORK / "empty/bin/python"))
        places = "uv/sdists-*/**/src"
    else:
        answer, places = (
            installer("download", *options, "--no-clean", "--no-cache-dir", requirement),
            "pip-download-*/*",
        )
    projects = [each for each in WORK.glob(places) if is_project(each)]
    if not projects:
        sys.exit(f"{answer.stdout}{answer.stderr}error: the environment's indexes have no sdist for {requirement}")
    return projects[0]


def unpack() -> Path:
    archive, folder = WORK / "archive", WORK / "unpacked"
    if zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
        shutil.unpack_archive(archive, folder, "zip")
    else:
        folder.mkdir()
        subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", folder], check=True)
    return next(each for each in [folder, *folder.iterdir()] if is_project(each))


def is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file()


def name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0]


def library(*names: str) -> Any:
    """Import the first of these that there is. pip carries a copy of each, so it is put within reach."""
    sys.path.append(str(Path(os.environ["FC_PIP"] or "/").parent))
    try:
        for name in names:
            try:
                return importlib.import_module(name)
            except ImportError:
                continue
        return None
    finally:
        sys.path.pop()


def is_lacking(requirement: str) -> bool:
    """The environment's torch and CUDA are never replaced, whatever the project asks for."""
    if re.match(r"(torch|triton)\b|nvidia|cuda", name_in(requirement)):
        return False
    try:
        version = importlib.metadata.version(name_in(requirement))
    except importlib.metadata.PackageNotFoundError:
        return True
    parser = library("pip._vendor.packaging.requirements", "packaging.requirements")
    return bool(parser) and not parser.Requirement(requirement).specifier.contains(version, prereleases=True)


def provide(requirements: list[str]) -> None:
    """One that is not to be had is left for the build to miss, since many are asked for and not used."""
    for requirement in filter(is_lacking, requirements):
        answer = installer("install", "--quiet", "--upgrade", "--target", str(TOOLS), requirement)
        print(f"build tool {requirement}: {'not to be had' if answer.returncode else 'added'}", flush=True)
    for stowaway in [*TOOLS.glob("torch"), *TOOLS.glob("torch-*"), *TOOLS.glob("nvidia*")]:
        shutil.rmtree(stowaway)
    importlib.invalidate_caches()


def build_system(project: Path) -> dict[str, Any]:
    if not (project / "pyproject.toml").is_file():
        return LEGACY
    if not library("tomllib", "tomli", "pip._vendor.tomli"):
        provide(["tomli"])
    declared = library("tomllib", "tomli", "pip._vendor.tomli").loads((project / "pyproject.toml").read_text("utf-8"))
    return {**LEGACY, **declared.get("build-system", {})}


def build(project: Path) -> None:
    """Call the project's back end, as PEP 517 says. Each hook gets a process of its own."""
    system = build_system(project)
    provide([*system["requires"], *([] if shutil.which("ninja") else ["ninja"])])
    module, _, attribute = system["build-backend"].partition(":")
    own_paths = [str(project / each) for each in system.get("backend-path", [])]
    start = f"import sys; sys.path[:1] = {own_paths}; import {module} as backend; "
    start += f"backend = backend.{attribute}; " if attribute else ""
    listing = WORK / "further-tools"
    further = "getattr(backend, 'get_requires_for_build_wheel', list)()"
    call_hook(project, f"{start}open({str(listing)!r}, 'w').write('\\n'.join({further}))")
    provide(listing.read_text().splitlines())
    say("compiling")
    (WORK / "wheel").mkdir()
    call_hook(project, f"{start}backend.build_wheel({str(WORK / 'wheel')!r})")


def call_hook(project: Path, code: str) -> None:
    if status := subprocess.run([sys.executable, "-u", "-c", code], cwd=project, check=False).returncode:
        sys.exit(status)


def wrap_compilers() -> None:
    """Have torch's builder run ./compiler, which the controller has sent."""
    wrapper = WORK / "compiler"
    wrapper.chmod(0o755)
    (WORK / "nvcc").symlink_to(wrapper)
    os.environ.update(PYTORCH_NVCC=str(WORK / "nvcc"), FC_STANDARD="")
    torch = importlib.util.find_spec("torch")
    for header in Path(torch.origin).parent.glob("include/ATen/ATen.h") if torch and torch.origin else ():
        if standard := re.search(r"#error C\+\+(\d\d)", header.read_text("utf-8")):
            (WORK / "c++").symlink_to(wrapper)
            os.environ.update(FC_STANDARD=standard[1], FC_CXX=os.environ.get("CXX") or "c++", CXX=str(WORK / "c++"))


def main(requirement: str) -> None:
    TOOLS.mkdir()
    wrap_compilers()
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    sys.path.insert(0, str(TOOLS))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(TOOLS), os.environ.get("PYTHONPATH")]))
    os.environ["PATH"] = f"{TOOLS}/bin{os.pathsep}{os.environ['PATH']}"
    say("fetching the source")
    project = fetch(requirement) if requirement else unpack()
    say("fetching its build tools")
    build(project)


if __name__ == "__main__":
    main(sys.argv[1])
