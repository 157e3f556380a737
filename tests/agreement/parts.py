"""The real parts that states are assembled from, and the shell functions that move them."""

import tempfile
from pathlib import Path

from tests.lab import layers
from tests.lab.cache import Layer
from tests.lab.shell import check

FOLDER = "/usr/share/lab/parts"
CONDA_PREFIX = "/opt/conda/envs/cuda"
CONDA_RELEASE = "13.0"

#: FOLDER/RELEASE/PACKAGE holds that package's files, where no probe and no compiler looks.
PARTS = Layer(
    "parts",
    parents=(layers.DEBS,),
    script=f"""
        for release in {" ".join(layers.RELEASES)}; do
            suffix=-$(echo $release | tr . -)
            mkdir -p {FOLDER}/$release
            for deb in {layers.DEB_FOLDER}/*"$suffix"_*.deb; do
                name=${{deb##*/}} && name=${{name%"$suffix"_*}}
                case $name in libcurand) continue ;; libnvvm) name=cuda-nvvm ;; esac
                dpkg-deb --extract "$deb" /unpacked
                [ ! -d /unpacked/usr/local ] || mv /unpacked/usr/local/cuda-$release {FOLDER}/$release/$name
                rm -r /unpacked
            done
        done
    """,
)


def _create_environment(tree, *packages):
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        made, installed = Path(scratch, "environment"), Path(f"{tree}{CONDA_PREFIX}")
        options = ("--yes", "--root-prefix", Path(scratch, "mamba"), "--prefix", made)
        check("micromamba", "create", *options, "--channel", "conda-forge", *packages)
        check("mkdir", "-p", installed.parent)
        check("cp", "-a", made, installed)
        check("chmod", "-R", "go=u-w", installed)
        check("micromamba", "env", "remove", *options)  # also takes it off the user's list of environments


#: conda-forge's compiler as conda lays it out, using the system's host compiler.
CONDA = Layer(
    "conda",
    fetch=_create_environment,
    inputs=(f"cuda-version={CONDA_RELEASE}", "cuda-nvcc-impl", "cuda-driver-dev"),
)

# A layout sets BIN, NVVM, INCLUDE and LIB: where it keeps what NVIDIA's packages have in those four folders.
FUNCTIONS = f"PARTS={FOLDER} CONDA_PREFIX={CONDA_PREFIX} VENV={layers.VENV}\n" + (
    Path(__file__).with_name("parts.sh").read_text()
)
