"""Real Docker and Podman on the rack's targets, with an image, and a stand-in for NVIDIA's container toolkit."""

from tests.lab import layers
from tests.lab.cache import Layer

IMAGE = "localhost/app"
_ARCHIVE = "/usr/share/lab/image.tar"
_IN_THE_IMAGE = (
    "base-files dash bash coreutils mawk sed grep findutils util-linux tar libc6 libc-bin dpkg libstdc++6 libgomp1 "
    "python3-minimal python3.11-minimal libpython3.11-minimal libpython3.11-stdlib"
)
# The machine's kernel is shared, so no engine may touch its network or its settings.
_DOCKER_CONFIG = '{"bridge": "none", "iptables": false, "ip-forward": false, "ip-masq": false}\n'
_PODMAN_CONFIG = """[containers]
netns = "none"
default_sysctls = []
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
cgroups = "disabled"
log_driver = "k8s-file"
[engine]
runtime = "crun"
events_logger = "none"
cgroup_manager = "cgroupfs"
"""

#: Docker and Podman, neither of them started, and the files of a small Debian with Python.
ENGINES = Layer(
    "engines-and-image",
    parents=(layers.from_debian("engines", "docker.io podman crun uidmap"),),
    files=(("/etc/docker/daemon.json", _DOCKER_CONFIG), ("/etc/containers/containers.conf", _PODMAN_CONFIG)),
    script=f"""
        rm /etc/systemd/system/*.wants/podman* /etc/systemd/system/*.wants/docker* /etc/systemd/system/*/containerd*
        mkdir -p /run/image/usr/bin /run/image/usr/sbin /run/image/usr/lib /run/image/usr/lib64 /usr/share/lab
        cd /run/image && ln -s usr/bin usr/sbin usr/lib usr/lib64 . && mkdir -m 1777 tmp && mkdir -p root var/tmp
        files=$(dpkg -L {_IN_THE_IMAGE} | grep '^/' | grep -v -e ^/usr/share -e /gconv)
        libraries=$(ldd $files 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u)
        files="$files /var/lib/dpkg/status /etc/passwd /etc/group /etc/ld.so.conf.d/*"
        for file in $files; do [ -d $file ] || cp -P --parents $file . || :; done
        for file in $libraries /usr/bin/awk; do cp -L --remove-destination --parents $file .; done
        sed -i '/^$/q' var/lib/dpkg/status
        tar -cf {_ARCHIVE} .
    """,
)

TOOLKIT = Layer(
    "container-toolkit",
    files=(
        *(
            (f"/usr/bin/{name}", layers.standin("nvidia-ctk"))
            for name in ("nvidia-ctk", "nvidia-container-runtime", "nvidia-container-runtime-hook")
        ),
        ("/etc/nvidia-container-runtime/config.toml", "[nvidia-container-cli]\n#no-cgroups = false\n"),
    ),
)

#: Setup scripts. After each, that engine has the image `IMAGE`. An engine's storage cannot lie on an overlay.
DOCKER = f"""
    mkdir -p /var/lib/docker; mount -t tmpfs none /var/lib/docker
    if [ -d /run/systemd/system ]; then systemctl start docker; else
        unshare --net dockerd </dev/null >/var/log/docker.log 2>&1 &
        timeout 30 sh -c 'until docker ps >/dev/null 2>&1; do sleep 0.05; done'
    fi
    docker import {_ARCHIVE} {IMAGE}
"""
PODMAN = f"""
    mkdir -p /var/lib/containers; mount -t tmpfs none /var/lib/containers
    podman import --quiet {_ARCHIVE} {IMAGE}
"""
CDI = "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml\n"


def rootless_podman(user):
    """Add the user, and define `as_USER ARGV...`."""
    return f"""
        useradd -m {user}; uid=$(id -u {user}); mount -t tmpfs -o uid=$uid,mode=755 none /home/{user}
        install -d -o {user} -m 700 /run/user/$uid
        as_{user}() {{ (cd / && runuser -u {user} -- env XDG_RUNTIME_DIR=/run/user/$(id -u {user}) "$@"); }}
        as_{user} podman import --quiet {_ARCHIVE} {IMAGE}
    """
