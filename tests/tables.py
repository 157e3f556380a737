"""Holds the version tables against the newest wheels of torch and nvcc: python -m tests.tables. Exits 1 if they lag."""

import ast
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from fleetcuda.cuda.releases import NEWEST_KNOWN, builds_for, default_architecture, release, table


def newest_wheel(name, folder):
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder]
    subprocess.run([*pip, name], check=True, env=os.environ | {"PIP_CONSTRAINT": os.devnull})
    (path,) = Path(folder).glob(f"{name.replace('-', '_')}-*.whl")
    return path.name.split("-")[1], zipfile.ZipFile(path)


def torch_complaints(version, wheel):
    torch, wheels, newest = table("torch"), table("torch_wheels"), release(version)
    if newest > release(torch["newest"]):
        yield f"torch.toml ends at {torch['newest']}, and torch {version} is out"
    source = wheel.read("torch/utils/cpp_extension.py").decode()
    accepted = ast.literal_eval(re.search(r"supported_arches = (\[.*?\])", source, re.DOTALL)[1])
    if lacking := set(accepted) - set(torch["architectures"]):
        yield f"torch.toml lacks the architectures {sorted(lacking)}"

    cuda = re.search(r"\ncuda\b.*?'([\d.]+)'", wheel.read("torch/version.py").decode())[1]
    if cuda not in wheels["indexes"] or release(wheels["indexes"][cuda][1]) < newest:
        yield f"torch_wheels.toml has no index with torch {version} for CUDA {cuda}"
    listed = re.search(rb"sm_\d+[af]?( (sm|compute)_\d+[af]?)+", wheel.read("torch/lib/libtorch_python.so"))[0]
    code = [int(each) for each in re.findall(rb"sm_(\d+)", listed)]
    builds = [
        each
        for each in wheels["builds"]
        if cuda in each["cuda"] and release(each["torch"][0]) <= newest <= release(each["torch"][1])
    ]
    if not builds or builds[0]["x86_64"] != code:
        yield f"torch_wheels.toml does not say that torch {version} for CUDA {cuda} has code for {code}"


def nvcc_complaints(version, wheel, folder):
    if release(version) > NEWEST_KNOWN:
        yield f"releases.toml ends at {NEWEST_KNOWN}, and nvcc {version} is out"
        return
    nvcc = Path(wheel.extract(next(name for name in wheel.namelist() if name.endswith("/bin/nvcc")), folder))
    nvcc.chmod(0o755)
    for code in re.findall(r"sm_(\d+)", subprocess.check_output([nvcc, "--list-gpu-code"], text=True)):
        if not builds_for(release(version), capability := f"{code[:-1]}.{code[-1]}"):
            yield f"architectures.toml does not say that nvcc {version} builds for {capability}"
    steps = subprocess.run([nvcc, "--dryrun", "-c", "kernel.cu"], capture_output=True, text=True, check=True).stderr
    major, minor = re.search(r"-arch=sm_(\d+)(\d)", steps).groups()
    if default_architecture(release(version)) != f"{major}.{minor}":
        yield f"architectures.toml does not say that nvcc {version} builds for {major}.{minor} by default"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch, nvcc = newest_wheel("torch", folder), newest_wheel("nvidia-cuda-nvcc", folder)
        complaints = [*torch_complaints(*torch), *nvcc_complaints(*nvcc, folder)]
    print("\n".join(complaints) or f"The tables fit torch {torch[0]} and nvcc {nvcc[0]}.")
    sys.exit(bool(complaints))
