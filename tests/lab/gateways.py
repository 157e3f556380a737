"""ClusterShell gateways on a rack, and the controller's files that lead to them."""

import base64
import io
import socket
import tarfile
from functools import cache
from pathlib import Path

import ClusterShell

from tests.lab.targets import ADDRESS, Host

CONTROLLER = socket.gethostname().partition(".")[0]


def add_gateway(rack, name, clustershell=Path(ClusterShell.__file__).parent, **keys):
    """A host with a key of its own, and with the ClusterShell in that folder: by default the controller's."""
    gateway = rack.add_host(name, setup="ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519", gpu=False, **keys)
    if clustershell:
        gateway.check("base64 -d | tar -x -C /usr/lib/python3/dist-packages", stdin=_packed(clustershell))
    return gateway


def connect(rack, gateways, routes, folder, others=()):
    """Lets the gateways log in to every host. Returns the variables under which clush would take these routes.

    The first route starts at the controller. `others` are further hosts that routes use as gateways.
    """
    hosts = [each for each in rack.targets.values() if isinstance(each, Host)]
    keys = "".join(each.check("cat /root/.ssh/id_ed25519.pub") for each in gateways)
    for host in hosts:
        host.check("cat >>/etc/ssh/authorized_keys", stdin=keys)

    folder.mkdir(exist_ok=True)
    ports = "".join(f"Host {each.name}\n  Port {each.port}\n" for each in [*gateways, *others])
    (folder / "ssh_config").write_text(f"{ports}Host *\n  HostName {ADDRESS}\n")
    # Many sites turn the check off here, which must not count.
    options = f"-F {folder}/ssh_config -oStrictHostKeyChecking=no"
    (folder / "clush.conf").write_text(f"[Main]\nssh_user: root\nconnect_timeout: 60\nssh_options: {options}\n")
    write_topology(folder / "topology.conf", routes)
    for gateway in gateways:
        for path in (folder / "ssh_config", rack.known_hosts):
            gateway.write(path, path.read_text())
    return {"CLUSTERSHELL_CFGDIR": str(folder)}


def write_topology(path, routes):
    path.write_text(f"[routes]\n{CONTROLLER}: " + "\n".join(routes) + "\n")
    return path


@cache
def _packed(package):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(package, "ClusterShell")
    return base64.b64encode(archive.getvalue()).decode()
