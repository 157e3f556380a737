"""The stand-in driver in several versions, packaged as Debian, Ubuntu and NVIDIA package the real one."""

from pathlib import Path

from tests.lab import layers
from tests.lab.cache import Layer

OLDER, OLD, NEW = "570.86.15", layers.DRIVER_VERSION, "595.45.04"
#: This one loads and lists its GPUs, and no kernel runs on it.
CRASHING = "595.48.01"
#: This one loads, and finds no GPU.
BLIND = "595.50.01"
#: This one does not compile.
UNBUILDABLE = "610.10.01"
FOLDER = "/usr/share/lab/drivers"
ASK = "nvidia-smi --query-gpu=driver_version --format=csv,noheader"

SOURCES = (("/usr/src/libcuda.c", layers.standin("libcuda.c")),)
PACKAGING = f"CRASHING={CRASHING} UNBUILDABLE={UNBUILDABLE}\n" + Path(__file__).with_name("packaging.sh").read_text()
_EACH_VERSION = f"for version in {OLDER} {OLD} {NEW} {CRASHING} {BLIND} {UNBUILDABLE}"
_BUILD = (
    f'[ $version != {UNBUILDABLE} ] || {{ echo "Error! Bad return status for module build"; exit 10; }}; '
    "load-nvidia --install $(uname -r) $version"
)


def debian_packages(module_files, postinst, prerm=":"):
    """Return a script that makes an apt source of the libraries, the DKMS package and Fabric Manager."""
    return f"""{PACKAGING}
        {_EACH_VERSION}; do
            libraries; deb libcuda1 $version-1
            fabric_manager; deb nvidia-fabricmanager $version-1
            {module_files}
            maintainer_script postinst '{postinst}'; maintainer_script prerm '{prerm}'
            deb nvidia-kernel-dkms $version-1
        done
        index_debs
    """


APT_SOURCE = f"echo 'deb [trusted=yes] file:{FOLDER} ./' >/etc/apt/sources.list; apt-get update\n"


def install(*names):
    """Return a script that installs the old version of these packages, from that source alone."""
    return APT_SOURCE + f"apt-get install --yes {' '.join(f'{name}={OLD}-1' for name in names)}\n"


#: For hosts that share the machine's kernel, where modprobe and rmmod must be stand-ins too.
MODULE_TOOLS = Layer(
    "module-tools",
    files=(
        *SOURCES,
        (
            "/usr/sbin/modprobe",
            f"""#!/bin/sh
            file=$(find /lib/modules/$(cat /proc/sys/kernel/osrelease)/ -name nvidia.ko -o -name nvidia-current.ko)
            version=$(modinfo $file | sed -n 's/^version: *//p')
            [ -e /sys/module/nvidia ] || load-nvidia "$version" || exit
            [ "$version" != {BLIND} ] || rm -rf /proc/driver/nvidia/gpus
            """,
        ),
        ("/usr/sbin/rmmod", "#!/bin/sh\nexec load-nvidia --unload\n"),
    ),
)
PACKAGES = Layer("driver-packages", parents=(layers.DEBIAN, MODULE_TOOLS), script=debian_packages(":", _BUILD))

#: Ubuntu's names hold the branch. Its modules are prebuilt for kernel 6.8.0-85, and those of the old branch for -86
#: too.
UBUNTU = Layer(
    "ubuntu-driver",
    parents=(layers.DEBIAN, MODULE_TOOLS),
    script=f"""{PACKAGING}
        for version in {OLDER} {OLD} {NEW}; do
            branch=${{version%%.*}} common=nvidia-kernel-common-$branch
            needs="$common (<= $version-1), $common (>= $version)"
            only() {{ printf '%s\\n' "Provides: $1" "Conflicts: $1" "Replaces: $1"; }}
            set -- libnvidia-compute-$branch $version-0ubuntu1 "$(only libnvidia-compute)" 'Multi-Arch: same'
            libraries; deb "$@"; deb "$@" 'Architecture: i386'
            deb $common $version-0ubuntu1 "$(only nvidia-kernel-common)"
            for kernel in 6.8.0-85-generic $([ $version != {OLD} ] || echo 6.8.0-86-generic); do
                [ $version != {OLDER} ] || continue
                mkdir -p lib/modules/$kernel/kernel/nvidia-$branch-open
                echo "__attribute__((section(\\".modinfo\\"))) char info[] = \\"version=$version\\";" |
                    cc -x c -c -o lib/modules/$kernel/kernel/nvidia-$branch-open/nvidia.ko -
                deb linux-modules-nvidia-$branch-open-$kernel ${{kernel%-*}}.1 "Depends: $needs"
            done
            [ $version = {OLDER} ] || deb linux-modules-nvidia-$branch-open-generic 6.8.0-85.1 \\
                "Depends: linux-modules-nvidia-$branch-open-6.8.0-85-generic, $needs"
        done
        index_debs
    """,
)
INSTALL_UBUNTUS = f"""
    dpkg --add-architecture i386; {APT_SOURCE}
    load-nvidia --install 6.8.0-85-generic; load-nvidia --running 6.8.0-85-generic
    ln -s /usr/bin/busybox /usr/sbin/modinfo
    mkdir -p /lib/modules/$(uname -r); touch /lib/modules/$(uname -r)/modules.dep
    apt-get install --yes libnvidia-compute-590 libnvidia-compute-590:i386 linux-modules-nvidia-590-open-generic
"""

_DNF = layers.from_debian("dnf", "dnf dnf-plugins-core rpm createrepo-c")
#: The real dnf, with a local repository. As in NVIDIA's own packages, a failed build does not fail the install.
RPMS = Layer(
    "rpm-packages",
    parents=(_DNF, MODULE_TOOLS),
    files=(
        ("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n"),
        ("/etc/dnf/plugins/local.conf", "[main]\nenabled = false\n[createrepo]\nenabled = false\n"),
        ("/etc/dnf/vars/releasever", "9\n"),
        ("/etc/dnf/plugins/versionlock.conf", "[main]\nenabled = 1\nlocklist = /etc/dnf/plugins/versionlock.list\n"),
        ("/etc/dnf/plugins/versionlock.list", ""),
        ("/etc/yum.repos.d/lab.repo", f"[lab]\nname = lab\nbaseurl = file://{FOLDER}\ngpgcheck = 0\n"),
    ),
    script=f"""{PACKAGING}
        rpm_package filesystem 1 'Provides: /bin/sh'
        {_EACH_VERSION}; do
            libraries; rpm_package nvidia-driver-cuda-libs $version 'Epoch: 3'
            post="version=$version; ("'{_BUILD}'") || :" rpm_package kmod-nvidia-open-dkms $version 'Epoch: 3'
            [ $version = {OLD} ] && helper= || helper='Requires: egl-wayland >= 2'
            rpm_package nvidia-driver-cuda $version 'Epoch: 3' "$helper" \\
                "Requires: nvidia-driver-cuda-libs = 3:$version, kmod-nvidia-open-dkms = 3:$version"
        done
        rpm_package egl-wayland 1; rpm_package egl-wayland 2; rpm_package old-headers 1
        rpm_package cuda-toolkit-config-common 12.8.90; rpm_package cuda-toolkit-config-common 13.0.96
        mkdir -p usr/local/cuda-13.0/include; touch usr/local/cuda-13.0/include/curand.h
        rpm_package libcurand-devel-13-0 10.4.0.35 'Requires: libcurand-13-0'; rpm_package libcurand-13-0 10.4.0.35
        rpm_package cuda-13-0 13.0.2 'Requires: nvidia-driver-cuda >= 3:{NEW}'
        rpm_package cuda-cudart-13-0 13.0.96 'Requires: cuda-toolkit-config-common >= 13'
        rpm_package cuda-cccl-13-0 13.0.85 'Obsoletes: old-headers'
        createrepo_c --quiet $FOLDER
    """,
)
#: With dpkg's database gone, the host counts as one of dnf's.
INSTALL_RPMS = f"""
    rm /var/lib/dpkg/status
    dnf install --assumeyes nvidia-driver-cuda-{OLD} egl-wayland-1 cuda-toolkit-config-common-12.8.90
    rpm --install {FOLDER}/*/old-headers-*
"""

RUNFILES = Layer(
    "runfiles",
    parents=(layers.DEBIAN, MODULE_TOOLS),
    files=(("/usr/src/runfile", layers.standin("runfile")),),
    script=f"{PACKAGING}\n{_EACH_VERSION}; do libraries; runfile; done",
)


def run_runfile(version, *options):
    return f"sh {FOLDER}/NVIDIA-Linux-x86_64-{version}.run --silent {' '.join(options)}\n"


UNATTENDED_UPGRADES = layers.from_debian("unattended-upgrades", "unattended-upgrades")

REAL_OLD, REAL_NEW = "535.261.03", "535.309.01"
#: Debian's real packages: one version installed, with no module built, and both in a local source.
DEBIANS_OWN = Layer(
    "debians-driver",
    parents=(layers.DEBIAN,),
    files=(
        ("/usr/bin/nvidia-smi", layers.standin("nvidia-smi")),
        ("/usr/sbin/load-nvidia", layers.standin("load-nvidia")),
    ),
    script=f"""{PACKAGING}
        export DEBIAN_FRONTEND=noninteractive
        sed -i 's/ main$/ main contrib non-free non-free-firmware/' /etc/apt/sources.list; apt-get update
        pins() {{
            apt-cache madison $names | awk -v own="$1-" 'index($3, own) == 1 && !seen[$1]++ {{ print $1 "=" $3 }}'
        }}
        names='nvidia-kernel-dkms nvidia-kernel-support nvidia-alternative firmware-nvidia-gsp libcuda1
            libnvidia-ptxjitcompiler1 libnvidia-pkcs11-openssl3'
        apt-get install --yes --no-install-recommends $(pins {REAL_OLD}) linux-image-cloud-amd64
        rm /etc/kernel/header_postinst.d/dkms
        apt-get install --yes --no-install-recommends linux-headers-cloud-amd64
        cd $FOLDER; apt-get download $(pins {REAL_OLD}) $(pins {REAL_NEW}); index_debs; apt-get clean
    """,
)
