"""The stand-in driver in several versions, packaged as Debian packages the real one."""

from tests.lab import layers
from tests.lab.cache import Layer

OLDER, OLD, NEW = "570.86.15", layers.DRIVER_VERSION, "595.45.04"
#: This one loads, and finds no GPU.
BLIND = "595.50.01"
#: This one does not compile.
UNBUILDABLE = "610.10.01"
FOLDER = "/usr/share/lab/drivers"


def packages(module_files, postinst, prerm=":"):
    """Return a script that makes an apt source of libcuda1 and nvidia-kernel-dkms. The arguments may use $version."""
    return f"""
        mkdir -p {FOLDER}
        for version in {OLDER} {OLD} {NEW} {BLIND} {UNBUILDABLE}; do
            for name in libcuda1 nvidia-kernel-dkms; do
                mkdir -p /run/$version/$name/DEBIAN && cd /run/$version/$name
                printf '%s\\n' "Package: $name" "Version: $version-1" 'Architecture: amd64' 'Maintainer: lab' \\
                    'Description: stand-in' >DEBIAN/control
                if [ $name = libcuda1 ]; then
                    mkdir -p usr/lib/x86_64-linux-gnu; echo 'activate-noawait ldconfig' >DEBIAN/triggers
                    for library in usr/lib/x86_64-linux-gnu/libcuda usr/lib/x86_64-linux-gnu/libnvidia-ml; do
                        cc -shared -fPIC -Wl,-soname,${{library##*/}}.so.1 -o $library.so.$version /usr/src/driver.c
                        ln -s ${{library##*/}}.so.$version $library.so.1
                    done
                else
                    {module_files}
                    printf '#!/bin/sh -e\\nversion=%s\\n%s\\n' $version '{postinst}' >DEBIAN/postinst
                    printf '#!/bin/sh -e\\nversion=%s\\n%s\\n' $version '{prerm}' >DEBIAN/prerm
                    chmod +x DEBIAN/p*
                fi
                dpkg-deb -Znone --build . {FOLDER}
            done
        done
        cd {FOLDER}
        for deb in *.deb; do
            dpkg-deb --field $deb
            printf 'Filename: ./%s\\nSize: %s\\nSHA256: %.64s\\n\\n' $deb $(stat -c %s $deb) "$(sha256sum $deb)"
        done >Packages
    """


def install(*names):
    """Return a script that installs the old version of these packages, from that source alone."""
    source = f"echo 'deb [trusted=yes] file:{FOLDER} ./' >/etc/apt/sources.list; apt-get update\n"
    return source + f"apt-get install --yes {' '.join(f'{name}={OLD}-1' for name in names)}\n"


_MODPROBE = f"""#!/bin/sh
version=$(modinfo /lib/modules/*/updates/dkms/nvidia.ko | sed -n 's/^version: *//p')
[ -e /sys/module/nvidia ] || load-nvidia "$version"
[ "$version" != {BLIND} ] || rm -rf /proc/driver/nvidia/gpus
"""
#: For hosts that share the machine's kernel, where modprobe and rmmod must be stand-ins too.
PACKAGES = Layer(
    "driver-packages",
    parents=(layers.DEBIAN,),
    files=(
        ("/usr/src/driver.c", layers.standin("driver.c")),
        ("/usr/sbin/modprobe", _MODPROBE),
        ("/usr/sbin/rmmod", "#!/bin/sh\nexec load-nvidia --unload\n"),
    ),
    script=packages(
        ":",
        f'[ $version != {UNBUILDABLE} ] || {{ echo "Error! Bad return status for module build"; exit 10; }}; '
        "load-nvidia --install $(uname -r) $version",
    ),
)
