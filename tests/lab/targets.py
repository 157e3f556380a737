"""Hosts, Proxmox nodes and containers, and a way into each that owes nothing to SSH or to fleetcuda."""

import secrets
import socket
from pathlib import Path

from tests.lab.cache import stack
from tests.lab.layers import BASE, DRIVER, DRIVER_VERSION, PROXMOX
from tests.lab.sandbox import CLEAN_ENV, Sandbox, overlay_options
from tests.lab.shell import capture, output_of

ADDRESS = "127.0.0.1"

SSHD_CONFIG = """\
ListenAddress {address}:{port}
HostKey /etc/ssh/ssh_host_ed25519_key
PasswordAuthentication no
AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/authorized_keys
"""

LXC_CONFIG = """\
lxc.uts.name = {hostname}
lxc.rootfs.path = dir:{folder}/rootfs
lxc.net.0.type = empty
lxc.apparmor.profile = unconfined
lxc.cap.drop = mac_admin mac_override sys_time sys_module sys_rawio
lxc.console.path = none
lxc.pty.max = 64
lxc.environment = TERM=linux
lxc.mount.auto = proc:mixed sys:ro cgroup:mixed
lxc.mount.entry = /proc/driver proc/driver none bind,ro
lxc.mount.entry = /sys/module sys/module none bind,ro
lxc.mount.entry = /sys/bus/pci/devices sys/bus/pci/devices none bind,ro
lxc.include = {folder}/from-proxmox
"""

GPU_PASSTHROUGH = "".join(f"lxc.cgroup2.devices.allow: c {major}:* rwm\n" for major in (195, 511)) + "".join(
    f"lxc.mount.entry: /dev/{device} dev/{device} none bind,optional,create=file\n"
    for device in ("nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm")
)


class Target:
    name: str
    #: Put before a command to run it inside, as root.
    enter: list[str]

    def run(self, script, login=False, stdin=""):
        """Run `script` as root: in a bare sh, or with `login` in a fresh interactive login bash."""
        shell = ["su", "--login", "--shell=/bin/bash", "root", "--", "-i"] if login else ["sh"]
        return capture([*self.enter, *shell, "-c", script], stdin=stdin, timeout=600)

    def check(self, script, stdin=""):
        """Run `script`, every command of which must succeed, and return its output."""
        return output_of(self.run(f"set -e\n{script}", stdin=stdin))

    def write(self, path, text):
        self.check(f"mkdir -p '{Path(path).parent}'; cat >'{path}'", stdin=text)

    def _name_itself(self, hostname):
        self.check(f"""
            hostname {hostname}
            echo {hostname} >/etc/hostname
            printf '127.0.0.1 localhost\\n127.0.1.1 {hostname}\\n' >/etc/hosts
        """)


class Host(Target):
    """Debian's sshd on a loopback port."""

    cache_mount = ""
    own_layers = (BASE,)

    def __init__(self, name, layers, gpu):
        self.name = name
        self._sandbox = Sandbox(_folders([*self.own_layers, *layers], gpu), cache_mount=self.cache_mount)
        self.enter, self.cgroup = self._sandbox.enter, self._sandbox.cgroup
        self.port = free_port()
        self._gpu = gpu

    def start(self, setup, authorized_key):
        """Run `setup`, which may still configure sshd, and start to listen. Any account takes the key."""
        self._name_itself(self.name)
        self.write("/etc/ssh/authorized_keys", authorized_key)
        self.write("/etc/ssh/sshd_config.d/lab.conf", SSHD_CONFIG.format(address=ADDRESS, port=self.port))
        self.host_key = self.check("""
            ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
            cut -d ' ' -f 1,2 /etc/ssh/ssh_host_ed25519_key.pub
        """).strip()
        self.check(f"load-nvidia {DRIVER_VERSION}; ldconfig" if self._gpu else "ldconfig")
        self.check(setup)
        # sshd goes to the background before it listens, and writes its process id after.
        self.check("""
            mkdir -p /run/sshd
            /usr/sbin/sshd -E /var/log/sshd.log
            timeout 10 sh -c 'until [ -s /run/sshd.pid ]; do sleep 0.01; done' || ! cat /var/log/sshd.log
            test -s /run/sshd.pid
        """)

    def close(self):
        self._sandbox.close()


class Node(Host):
    """A host with LXC and `pct`."""

    cache_mount = "/var/lib/vz"
    own_layers = (BASE, PROXMOX)

    def start(self, setup, authorized_key):
        # LXC names its control sockets after this path, and all nodes share one network namespace.
        self.lxc_path = f"/var/lib/lxc/{secrets.token_hex(4)}"
        self.write("/etc/lxc/lxc.conf", f"lxc.lxcpath = {self.lxc_path}\n")
        self.check(f"cd /etc; mkdir -p pve/nodes/{self.name}/lxc; ln -s nodes/{self.name}/lxc pve/lxc")
        super().start(setup, authorized_key)


class Container(Target):
    """An LXC container with systemd, inside its node."""

    def __init__(self, node, vmid, layers, gpu, unprivileged=False):
        self.name, self.node, self.vmid = f"{node.name}/{vmid}", node, vmid
        self._hostname = f"ct{vmid}"
        attach = f'exec nsenter --all --target "$(lxc-info --name {vmid} --pid --no-humanize)" "$@"'
        self.enter = [*node.enter, "sh", "-c", attach, "sh", *CLEAN_ENV]

        folder = f"{node.lxc_path}/{vmid}"
        options = overlay_options(_folders([BASE, *layers], gpu), folder)
        passthrough = GPU_PASSTHROUGH if gpu else ""
        if unprivileged:  # so that giving the files to the container's root copies none of them
            options = options.replace("metacopy=off,redirect_dir=off", "metacopy=on,redirect_dir=on")
        node.check(f"""
            mkdir -p {folder}
            mount -t tmpfs -o mode=755 tmpfs {folder}
            mkdir {folder}/upper {folder}/work {folder}/rootfs
            cd {node.cache_mount}
            mount -t overlay -o {options} overlay {folder}/rootfs
            ldconfig -r {folder}/rootfs
        """)
        if unprivileged:
            node.check(f"find {folder}/rootfs -uid 0 -exec chown -h 100000:100000 {{}} +")
        node.write(f"{folder}/config", LXC_CONFIG.format(hostname=self._hostname, folder=folder))
        node.write(f"{folder}/from-proxmox", "")
        pve_config = f"arch: amd64\nhostname: {self._hostname}\nostype: debian\n" + "unprivileged: 1\n" * unprivileged
        node.write(f"/etc/pve/lxc/{vmid}.conf", pve_config + passthrough)

    def start(self, setup=""):
        """Boot, and run `setup` once systemd is up."""
        self.node.check(f"pct start {self.vmid}")
        self.check("""
            timeout 60 sh -c 'until [ -S /run/systemd/private ]; do sleep 0.02; done'
            timeout 60 systemctl is-system-running --wait || { systemctl --failed; exit 1; }
        """)
        self._name_itself(self._hostname)
        self.check(setup)

    def stop(self):
        self.node.check(f"pct stop {self.vmid}")


def _folders(layers, gpu):
    return stack([*layers, DRIVER] if gpu else layers)


def free_port():
    with socket.create_server((ADDRESS, 0)) as server:
        return server.getsockname()[1]
