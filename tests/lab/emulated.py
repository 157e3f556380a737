"""A host with a kernel of its own, emulated by QEMU: real modules, DKMS and reboots."""

import subprocess
import time
from contextlib import closing

from tests.lab import drivers, layers
from tests.lab.cache import Layer, stack
from tests.lab.sandbox import Sandbox
from tests.lab.shell import LabError, capture
from tests.lab.targets import ADDRESS, LXC_CONFIG, Target, free_port

_QEMU = layers.from_debian("qemu", "qemu-system-x86 e2fsprogs")
_KERNEL = Layer(
    "kernel",
    parents=(layers.DEBIAN,),
    script="""
        apt-get update
        apt-get install --yes --no-install-recommends linux-image-cloud-amd64 linux-headers-cloud-amd64 dkms iproute2
        apt-get clean
    """,
)

# Compiling takes an emulated machine minutes, so each package brings its module along, and DKMS's build copies it.
_MODULE_FILES = f"""
    kernel=$(ls /lib/modules) source=$PWD/usr/src/nvidia-$version; mkdir -p $source /run/build
    cp /usr/src/nvidia.c /run/build; echo 'obj-m := nvidia.o' >/run/build/Makefile
    gpus=1; [ $version != {drivers.BLIND} ] || gpus=0
    make -s -C /lib/modules/$kernel/build M=/run/build KCFLAGS="-DVERSION='\\"$version\\"' -DGPUS=$gpus" modules
    [ $version = {drivers.UNBUILDABLE} ] || strip -g -o $source/built /run/build/nvidia.ko
    printf '%s\\n' PACKAGE_NAME=nvidia PACKAGE_VERSION=$version BUILT_MODULE_NAME=nvidia AUTOINSTALL=yes CLEAN=true \\
        DEST_MODULE_LOCATION=/updates 'MAKE="cp built nvidia.ko"' >$source/dkms.conf
"""
_AT_BOOT = """[Service]
Type=oneshot
ExecStart=sh -c 'ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0; modprobe nvidia; nvidia-modprobe'
[Install]
WantedBy=multi-user.target
"""
_MAKE_DEVICES = """#!/bin/sh
[ -e /dev/nvidiactl ] || { mknod -m 666 /dev/nvidiactl c 195 255; mknod -m 666 /dev/nvidia0 c 195 0; }
rm -f /dev/nvidia-uvm; mknod -m 666 /dev/nvidia-uvm c $(sed -n 's/ nvidia-uvm$//p' /proc/devices) 0
"""
#: Debian's kernel, with the stand-in driver installed for it by DKMS.
WITH_DKMS = Layer(
    "emulated-system",
    parents=(_KERNEL,),
    files=(
        *drivers.SOURCES,
        ("/usr/src/nvidia.c", layers.standin("nvidia.c")),
        ("/usr/bin/nvidia-smi", layers.standin("nvidia-smi")),
        ("/usr/bin/nvidia-modprobe", _MAKE_DEVICES),
        ("/etc/systemd/system/lab.service", _AT_BOOT),
    ),
    script=drivers.debian_packages(
        _MODULE_FILES, "dkms install nvidia/$version -k $(ls /lib/modules)", "dkms remove nvidia/$version --all || :"
    )
    + drivers.install("libcuda1", "nvidia-kernel-dkms")
    + """
        systemctl enable lab; systemctl disable lxc lxc-net lxc-monitord; rm -r /etc/systemd/system/timers.target.wants
        systemctl mask getty.target; echo emulated >/etc/hostname
    """,
)
_TEMPLATE = "/var/lib/vz/template"
_SMALL_DEBIAN = Layer(
    "container-template", fetch=layers.bootstrap, inputs=("bookworm", "systemd-sysv dbus python3", _TEMPLATE)
)
#: The disk, with the kernel beside it. It also holds `pct`, and a system with the driver's libraries for containers.
_DISK = Layer(
    "emulated-disk",
    parents=(WITH_DKMS, _QEMU, _SMALL_DEBIAN, layers.PROXMOX),
    script=f"""
        cp -a --parents {drivers.FOLDER} /usr/bin/nvidia-smi {_TEMPLATE}
        chroot {_TEMPLATE} sh -ec "{drivers.install("libcuda1")}
            rm -r /etc/systemd/system/timers.target.wants; systemctl mask getty.target sys-kernel-config.mount"
        ldconfig; mkdir /run/root; mount --bind / /run/root; truncate -s 4G /run/disk
        mkfs.ext4 -q -O ^has_journal -d /run/root /run/disk; cp --sparse=always /run/disk /disk
    """,
)


# Proxmox stops its guests at shutdown. Without that, systemd waits 90 seconds for them.
_STOP_AT_SHUTDOWN = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStop=-lxc-stop --kill --name %i\n"
_BOOT_SECONDS = 300
_KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off"


class EmulatedHost(Target):
    """Its network is QEMU's own, which reaches nothing, and lets in only one port of the loopback address."""

    def __init__(self, rack, name, **keys):
        self.name, self.port = name, free_port()
        sandbox = rack.enter_context(closing(Sandbox(stack([_DISK]))))
        key = rack.identity_file.with_suffix(".pub").read_text().strip()
        start = f"""cd /boot; exec qemu-system-x86_64 -accel tcg -m 1024 -display none -serial file:/run/console \\
            -kernel vmlinuz-* -initrd initrd.img-* -append '{_KERNEL_OPTIONS}' \\
            -drive file=/disk,format=raw,if=virtio,snapshot=on,cache=unsafe \\
            -nic user,model=virtio-net-pci,restrict=on,hostfwd=tcp:{ADDRESS}:{self.port}-:22 \\
            -smbios 'type=11,value=io.systemd.credential:ssh.authorized_keys.root={key}'"""
        subprocess.Popen([*sandbox.enter, "sh", "-c", start], stdin=subprocess.DEVNULL)
        self.host_key = capture(
            [*sandbox.enter, "cut", "-d", " ", "-f1,2", "/etc/ssh/ssh_host_ed25519_key.pub"]
        ).stdout.strip()
        rack.list_host(self, keys)
        ssh = [
            "ssh",
            "-F/dev/null",
            "-i",
            rack.identity_file,
            f"-oUserKnownHostsFile={rack.known_hosts}",
            "-oBatchMode=yes",
        ]
        self._ssh = [*ssh, "-oConnectTimeout=5", f"-p{self.port}", f"root@{ADDRESS}"]
        self._console = [*sandbox.enter, "tail", "-n30", "/run/console"]
        self.wait_for_another_boot()

    def wait_for_another_boot(self, earlier=""):
        deadline = time.monotonic() + _BOOT_SECONDS
        while time.monotonic() < deadline:
            boot = self.run("systemctl is-system-running --wait >&2; cat /proc/sys/kernel/random/boot_id").stdout
            if boot not in ("", earlier):
                return
            time.sleep(1)
        raise LabError(f"{self.name} did not boot:\n{capture(self._console).stdout}")

    def add_container(self, vmid):
        """Start a Proxmox container, whose files outlive a reboot. No boot starts it."""
        folder = f"/var/lib/lxc/{vmid}"
        config = LXC_CONFIG.format(hostname=f"ct{vmid}", folder=folder).replace("dir:", f"overlay:{_TEMPLATE}:")
        self.write(f"{folder}/config", "".join(line for line in config.splitlines(True) if " bind,ro" not in line))
        devices = "".join(f"dev{n}: /dev/nvidia{name}\n" for n, name in enumerate(["0", "ctl", "-uvm"]))
        self.write(f"/etc/pve/lxc/{vmid}.conf", devices)
        self.write("/etc/systemd/system/guest@.service", _STOP_AT_SHUTDOWN)
        self.check(f"mkdir {folder}/rootfs; touch {folder}/from-proxmox; pct start {vmid}")
        self.check(f"systemctl add-wants multi-user.target guest@{vmid}; systemctl start guest@{vmid}")
        self.check(f"until pct exec {vmid} -- systemctl is-active -q multi-user.target; do sleep 2; done 2>/dev/null")

    def run(self, script, login=False, stdin=""):
        return capture([*self._ssh, script], stdin=stdin, timeout=600)
