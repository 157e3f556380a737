"""The layers that targets are made of."""

import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

from tests.lab import debs
from tests.lab.cache import Layer
from tests.lab.shell import check

RELEASES = ("12.8", "13.0", "13.2")
DRIVER_VERSION = "590.48.01"
DEB_FOLDER = "/usr/share/lab/debs"
WHEEL_FOLDER = "/usr/share/lab/wheels"
VENV = "/srv/venv"
SITE = f"{VENV}/lib/python3.11/site-packages"
PIP_CUDA_HOME = f"{SITE}/nvidia/cu13"

TORCH_WHEEL = "torch==2.14.1"
FLASHINFER_WHEEL = "flashinfer-python==0.7.6.post1"
TOOLKIT_WHEEL = "cuda-toolkit[nvcc,crt,nvvm,cudart,cccl,curand]"


def standin(name):
    return (Path(__file__).with_name("standins") / name).read_text()


def bootstrap(tree, suite, packages, folder=""):
    Path(f"{tree}{folder}").mkdir(parents=True, exist_ok=True)
    check(
        *("unshare", "--pid", "--mount-proc", "--fork", "--kill-child"),
        *(
            "mmdebstrap",
            "--variant=minbase",
            "--dpkgopt=force-unsafe-io",
            f"--include={packages}",
            suite,
            f"{tree}{folder}",
        ),
    )


def _download_wheels(tree, *groups):
    """Resolve each group of requirements alone, for the targets' Python and glibc."""
    for requirements in groups:
        _pip_for_targets("download", "--dest", f"{tree}{WHEEL_FOLDER}", *requirements)


def _unpack_wheels(tree, arguments):
    _pip_for_targets("install", "--no-compile", "--target", f"{tree}{SITE}", *arguments.split())


def _pip_for_targets(command, *arguments):
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 37))]
    check(
        *(sys.executable, "-m", "pip", command, "--quiet", "--no-cache-dir", "--only-binary=:all:"),
        *("--python-version=3.11", *(f"--platform={platform}_x86_64" for platform in platforms), *arguments),
    )


def _install_uv(tree):
    check(sys.executable, "-m", "pip", "install", "--quiet", "--target", f"{tree}/usr/local", "uv")


def _make_debs(tree, releases, driver_version, _source):
    debs.make_repository(Path(f"{tree}{DEB_FOLDER}"), releases, driver_version)


DEBIAN = Layer(
    "debian",
    fetch=bootstrap,
    inputs=(
        "bookworm",
        "g++ make cmake ninja-build python3-venv python3-dev openssh-server sudo systemd-sysv dbus lxc "
        "procps zsh tcsh busybox",
    ),
)

WHEELS = Layer(
    "wheels",
    fetch=_download_wheels,
    inputs=((TORCH_WHEEL, FLASHINFER_WHEEL, f"{TOOLKIT_WHEEL}==13.0.3"), (f"{TOOLKIT_WHEEL}==13.2.1",)),
    files=(("/etc/pip.conf", f"[global]\nno-index = true\nfind-links = {WHEEL_FOLDER}\n"),),
)

DEBS = Layer(
    "debs",
    parents=(DEBIAN,),
    fetch=_make_debs,
    inputs=(RELEASES, DRIVER_VERSION, Path(debs.__file__).read_text()),
    files=(("/etc/apt/sources.list", f"deb [trusted=yes] file:{DEB_FOLDER} ./\n"),),
    script="apt-get update",
)

#: Under every target: Debian with no identity, whose apt and pip work offline.
BASE = Layer(
    "base",
    parents=(DEBS, WHEELS),
    script="""
        rm -f /etc/ssh/ssh_host_* /etc/hostname /etc/resolv.conf
        # A container starts only what it needs, and nothing that would configure the machine's kernel.
        rm -r /etc/systemd/system/timers.target.wants
        systemctl disable ssh lxc lxc-net lxc-monitord
        systemctl mask getty.target systemd-binfmt systemd-sysctl systemd-modules-load systemd-random-seed \\
            systemd-pstore systemd-journald-audit.socket proc-sys-fs-binfmt_misc.automount \\
            sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount
    """,
)

#: The stand-in for the NVIDIA driver's user space. `load-nvidia` adds what its kernel module would show.
DRIVER = Layer(
    "driver",
    parents=(DEBIAN,),
    files=(
        ("/usr/bin/nvidia-smi", standin("nvidia-smi")),
        ("/usr/sbin/load-nvidia", standin("load-nvidia")),
        ("/usr/src/driver.c", standin("driver.c")),
    ),
    script=f"""
        cd /usr/lib/x86_64-linux-gnu
        for library in libcuda libnvidia-ml; do
            cc -shared -fPIC -Wl,-soname,$library.so.1 -o $library.so.{DRIVER_VERSION} /usr/src/driver.c
            ln -s $library.so.{DRIVER_VERSION} $library.so.1
        done
        rm /usr/src/driver.c
    """,
)

UV = Layer(
    "uv",
    fetch=_install_uv,
    files=(("/etc/uv/uv.toml", f'no-index = true\nfind-links = ["{WHEEL_FOLDER}"]\n'),),
)

_DOWNLOAD = """
    download() {
        mkdir -p "$1" /run/lists/partial && cd "$1" && shift
        options="-o Dir::State::lists=/run/lists -o Dir::Cache=/run -o Dir::Etc::SourceList=/run/sources.list"
        apt-get $options update && apt-get $options download "$@"
    }
"""

#: Debian's own packages for fixes to install. `sh /usr/share/lab/offer-debian` tells apt about them.
DEBIAN_PACKAGES = Layer(
    "debian-packages",
    parents=(DEBIAN,),
    files=(
        (
            "/usr/share/lab/offer-debian",
            "echo 'deb [trusted=yes] file:/usr/share/lab/debian ./' >>/etc/apt/sources.list && apt-get update\n",
        ),
    ),
    script=_DOWNLOAD
    + """
        cp /etc/apt/sources.list /run
        download /usr/share/lab/debian g++ g++-12 g++-11 gcc-11 cpp-11 gcc-11-base libgcc-11-dev libstdc++-11-dev \\
            libasan6 libtsan0 ninja-build python3.11 python3.11-dev python3.11-minimal python3.11-venv \\
            libpython3.11 libpython3.11-dev libpython3.11-minimal libpython3.11-stdlib
        for deb in *.deb; do
            dpkg-deb --field "$deb"
            printf 'Filename: ./%s\\nSize: %s\\nSHA256: %.64s\\n\\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb")"
        done >Packages
    """,
)

_FROM_DEBIAN_13 = "sed -n '1s/bookworm/trixie/p' /etc/apt/sources.list >/run/sources.list"

#: Debian 13's C library, 2.41, unpacked over the base's.
NEWER_GLIBC = Layer(
    "glibc-2.41",
    parents=(DEBIAN,),
    script=_DOWNLOAD
    + f"""
        {_FROM_DEBIAN_13}
        download /run/glibc libc6 libc6-dev libc-bin
        for deb in *.deb; do dpkg-deb --extract "$deb" tree; done
        cp -a --remove-destination tree/usr/. /usr
    """,
)


def from_debian(name, packages):
    """Debian's packages, installed. dpkg's database is left as it was, so this stacks with toolkits."""
    script = f"""
        for name in dpkg apt; do cp -a /var/lib/$name /run && mount --bind /run/$name /var/lib/$name; done
        apt-get update && apt-get install --yes --no-install-recommends {packages} && apt-get clean
    """
    return Layer(name, parents=(DEBIAN,), script=script)


#: fish, Lmod and users' own systemd managers.
SHARED_SERVER = from_debian("shared-server", "fish lmod libpam-systemd")

PROXMOX = Layer("proxmox", files=(("/usr/sbin/pct", standin("pct")),))


def toolkits(*releases):
    """`cuda-toolkit-X-Y` from apt for each release. It holds dpkg's database, so a target takes only one."""
    *earlier, last = releases
    return Layer(
        "cuda-" + "-".join(releases),
        parents=(toolkits(*earlier) if earlier else DEBS,),
        script=f"apt-get install --yes cuda-toolkit-{last.replace('.', '-')}",
    )


def real_wheels(arguments):
    """What `pip install ARGUMENTS` adds to the venv. It stacks on any layer, so give `--no-deps` beside torch."""
    return Layer("wheel-" + re.sub(r"\W+", "-", arguments.split()[-1]), fetch=_unpack_wheels, inputs=(arguments,))


def pip_install(name, parent, requirements):
    """`parent`, after pip has installed `requirements` (shell words) into the venv."""
    return Layer(name, parents=(parent,), script=f"{VENV}/bin/pip install --no-compile {requirements}")


# Byte-compiling everything takes minutes. One import compiles just what the builds will use.
TORCH = Layer(
    "torch",
    parents=(DEBIAN, WHEELS),
    script=f"""
        python3 -m venv {VENV}
        {VENV}/bin/pip install --no-compile {TORCH_WHEEL}
        {VENV}/bin/python -c 'import torch.utils.cpp_extension, torch.utils.collect_env'
    """,
)

FLASHINFER = Layer(
    "flashinfer",
    parents=(TORCH,),
    script=f"""
        {VENV}/bin/pip install --no-compile {FLASHINFER_WHEEL}
        FLASHINFER_WORKSPACE_BASE=/run {VENV}/bin/python -c 'import flashinfer'
    """,
)

#: The toolkit in wheels, of the release that torch pins, as pip leaves it: with no link names.
PIP_TOOLKIT = pip_install("pip-toolkit", FLASHINFER, f"'{TOOLKIT_WHEEL}==13.0.3'")

#: Debian 13's sudo-rs in place of sudo.
SUDO_RS = Layer(
    "sudo-rs",
    parents=(NEWER_GLIBC,),
    script=_DOWNLOAD
    + f"""
        {_FROM_DEBIAN_13}
        download /run/sudo-rs sudo-rs
        dpkg-deb --extract sudo-rs_*.deb tree
        install -m 4755 tree/usr/bin/sudo-rs /usr/bin/sudo
        sudo --version
    """,
)

HUNG_MOUNT = Layer("hung-mount", files=(("/usr/sbin/hung-mount", standin("hung-mount")),))

#: What source builds ask for, in pip's index.
BUILD_TOOLS = Layer("build-tools", fetch=_download_wheels, inputs=(("scikit-build-core", "wheel", "psutil"),))


def _copy_micromamba(tree):
    check("install", "-D", shutil.which("micromamba"), f"{tree}/usr/local/bin/micromamba")


MICROMAMBA = Layer("micromamba", fetch=_copy_micromamba)

#: Another real torch in pip's index, with its own libraries.
TORCH_FOR_12_8 = Layer("torch-for-12-8", fetch=_download_wheels, inputs=(("torch==2.10.0",),))
CONDA_PREFIX = "/opt/conda"


def _make_conda_environment(tree, prefix, *packages):
    create = ("micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--always-copy")
    check(*create, "--prefix", f"{tree}{prefix}", "--relocate-prefix", prefix, *packages)


def from_conda_forge(name, prefix, *packages):
    """An environment that the real micromamba has made."""
    return Layer(name, fetch=_make_conda_environment, inputs=(prefix, *packages))


CONDA_PYTHON = from_conda_forge("conda-python", CONDA_PREFIX, "python=3.11", "pip")
CONDA = from_conda_forge("conda", "/opt/base", "conda", "python=3.11")
LLAMA_CPP = from_conda_forge("llama-cpp", "/opt/llama", "llama.cpp=*=cpu*", "gguf")


def _download_sdist(tree, name, version):
    """pip would run the project's setup.py to download it, so the index is asked directly."""
    pip = [sys.executable, "-m", "pip", "index", "versions", "-vv", name]
    listing = subprocess.run(pip, capture_output=True, text=True, check=True).stdout
    file = f"{name.replace('-', '_')}-{version}.tar.gz"
    Path(f"{tree}{WHEEL_FOLDER}").mkdir(parents=True)
    urllib.request.urlretrieve(
        re.search(rf"Found link (\S+/{re.escape(file)})", listing)[1], f"{tree}{WHEEL_FOLDER}/{file}"
    )


def sdist(name, version):
    """A public project's source, in pip's index."""
    return Layer(f"sdist-{name}", fetch=_download_sdist, inputs=(name, version))
