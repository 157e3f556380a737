"""A set of targets, with the key, the known hosts and the inventory that reach them."""

import re
from contextlib import ExitStack

import tomli_w

from tests.lab.shell import check
from tests.lab.targets import ADDRESS, Container, Host, Node
from tests.support.sshd import ssh_at_home


class Rack(ExitStack):
    """Starts empty, and keeps its files in `folder`. Closing it, or dying, ends every target."""

    def __init__(self, folder):
        super().__init__()
        folder = folder.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        self.inventory = folder / "inventory.toml"
        self.identity_file = folder / "id_ed25519"
        self.known_hosts = folder / "known_hosts"
        self.targets = {}
        self._entries = []
        if not self.identity_file.exists():
            check("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", self.identity_file)
        self.known_hosts.write_text("")
        self.callback(self.inventory.unlink, missing_ok=True)

    def __getitem__(self, name):
        return self.targets[name]

    def add_host(self, name, layers=(), setup="", gpu=True, **keys):
        """Start a host. `setup` is a script for root; `keys` go into the host's table in the inventory."""
        return self._add(Host(name, layers, gpu), setup, keys)

    def add_node(self, name, layers=(), setup="", gpu=True, **keys):
        """Start a host that can hold containers."""
        return self._add(Node(name, layers, gpu), setup, {"containers": "all", **keys})

    def add_machine(self, name, layers):
        """Start a host that is in no inventory, and has no sshd."""
        host = Host(name, layers, gpu=False)
        self.callback(host.close)
        return host

    def add_container(self, node, vmid, layers=(), setup="", gpu=True, running=True, unprivileged=False):
        """Boot a container on `node` (a node or its name), and run `setup` in it."""
        container = Container(self.targets.get(node, node), vmid, layers, gpu, unprivileged)
        container.start(setup)
        if not running:
            container.stop()
        self.targets[container.name] = container
        return container

    def home(self, folder):
        """Makes a home whose SSH config knows each host by name. Returns the variables under which it is used."""
        (folder / ".ssh").mkdir(parents=True)
        hosts = "".join(f"Host {each['name']}\n  Port {each['port']}\n" for each in self._entries)
        files = f"  IdentityFile {self.identity_file}\n  UserKnownHostsFile {self.known_hosts}\n"
        (folder / ".ssh/config").write_text(f"{hosts}Host *\n  HostName {ADDRESS}\n  User root\n{files}")
        return {"HOME": str(folder), "PATH": ssh_at_home(folder)}

    def _add(self, host, setup, keys):
        self.callback(host.close)
        host.start(setup, authorized_key=self.identity_file.with_suffix(".pub").read_text())
        return self.list_host(host, keys)

    def list_host(self, host, keys):
        """Put a host that has a port and a host key in the inventory."""
        self.targets[host.name] = host
        self._entries.append({"name": host.name, "port": host.port, **keys})
        with self.known_hosts.open("a") as known_hosts:
            print(f"[{ADDRESS}]:{host.port} {host.host_key}", file=known_hosts)
        self._write_inventory()
        return host

    def _write_inventory(self):
        defaults = {
            "user": "root",
            "address": ADDRESS,
            "identity_file": str(self.identity_file),
            "known_hosts": str(self.known_hosts),
        }
        # One table at a time, or short ones would be written inline.
        hosts = "".join(f"\n[[hosts]]\n{tomli_w.dumps(entry)}" for entry in self._entries)
        hosts = re.sub(r"^\[(?=\w)", "[hosts.", hosts, flags=re.MULTILINE)
        self.inventory.write_text(tomli_w.dumps({"name": "lab", "defaults": defaults}) + hosts)
