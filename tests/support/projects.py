"""Small Python projects with CUDA code, and wheels made by hand."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

_KERNEL = "__global__ void fill(int *out) { *out = 1; }\nvoid launch(int *out) { fill<<<1, 1>>>(out); }\n"
_MODULE = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
"""
# Like many real ones, it asks for several GPUs whatever the variables say. `gate` holds it up for a test.
_SETUP = """import os, sys, time
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
if "bdist_wheel" in sys.argv:
    open("/tmp/builds", "a").write(f"{os.getuid()}\\n")
    while os.path.exists("/tmp/gate"):
        time.sleep(0.1)
flags = [word for code in (80, 90, 120) for word in ("-gencode", f"arch=compute_{code},code=sm_{code}")]
extension = CUDAExtension("fast_ops._C", ["kernel.cu", "module.cpp"], extra_compile_args={"cxx": [], "nvcc": flags})
setup(name="fast-ops", version="1.0", packages=["fast_ops"], install_requires=["tabulate"], ext_modules=[extension],
      cmdclass=dict(build_ext=BuildExtension))
"""
_PYPROJECT = """[build-system]
requires = ["scikit-build-core", "torch"]
build-backend = "scikit_build_core.build"
[project]
name = "fast-ops"
version = "1.0"
[tool.scikit-build]
wheel.packages = ["fast_ops"]
"""
_CMAKE = """cmake_minimum_required(VERSION 3.25)
project(fast_ops LANGUAGES CXX CUDA)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import torch" COMMAND_ERROR_IS_FATAL ANY)
Python_add_library(_C MODULE kernel.cu module.cpp WITH_SOABI)
install(TARGETS _C DESTINATION fast_ops)
"""


def _project(folder, files):
    for name, text in {
        "kernel.cu": _KERNEL,
        "module.cpp": _MODULE,
        "fast_ops/__init__.py": "from . import _C\n",
        **files,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def torch_extension(folder, **files):
    return _project(folder, {"setup.py": _SETUP, **files})


def cmake_project(folder):
    """It has the shape of sgl-kernel: scikit-build-core, and a CMake that asks the environment's Python for torch."""
    return _project(folder, {"pyproject.toml": _PYPROJECT, "CMakeLists.txt": _CMAKE})


def offer_wheel(target, folder, name, version, files, requires=()):
    """Put a pure wheel in the target's index."""
    stem, content = f"{name.replace('-', '_')}-{version}", io.BytesIO()
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = files | {
        f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(content, "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(
            f"{stem}.dist-info/RECORD", "".join(f"{path},,\n" for path in [*files, f"{stem}.dist-info/RECORD"])
        )
    script = f"mkdir -p {folder}; base64 -d >{folder}/{stem}-py3-none-any.whl"
    target.check(script, stdin=base64.b64encode(content.getvalue()).decode())


def offer_conda_package(target, channel, name, version, build, files, depends=()):
    """Put a package in a conda channel on the target."""
    record = {"name": name, "version": version, "build": build, "build_number": 0, "depends": list(depends)}
    paths = [{"_path": path, "path_type": "hardlink", "size_in_bytes": len(text)} for path, text in files.items()]
    info = {"index.json": record | {"subdir": "linux-64"}, "paths.json": {"paths": paths, "paths_version": 1}}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:bz2") as package:
        for path, text in (files | {f"info/{name}": json.dumps(each) for name, each in info.items()}).items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            package.addfile(member, io.BytesIO(text.encode()))
    file, data, listing = f"{name}-{version}-{build}.tar.bz2", content.getvalue(), f"{channel}/linux-64/repodata.json"
    index = json.loads(target.run(f"cat {listing}").stdout or '{"info": {"subdir": "linux-64"}, "packages": {}}')
    index["packages"][file] = info["index.json"] | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    target.write(listing, json.dumps(index))
    target.write(f"{channel}/noarch/repodata.json", '{"info": {"subdir": "noarch"}, "packages": {}}')
    target.check(f"base64 -d >{channel}/linux-64/{file}", stdin=base64.b64encode(data).decode())
