"""Network namespaces that are joined by cables, and touch no other network."""

import itertools
import subprocess

from tests.lab.shell import check

_NOBODY = "02:00:00:00:00:01"
_subnets = itertools.count(1)


class Place:
    """A network namespace, which lasts as long as the rack."""

    def __init__(self, rack):
        holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "ip link set lo up; echo; cat"], stdin=-1, stdout=-1)
        rack.callback(holder.communicate)
        holder.stdout.readline()
        self.pid = holder.pid
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]

    def ip(self, words):
        check(*self.enter, "ip", *words.split())

    def take(self, host):
        """Moves a host's sshd here, where it listens on every address."""
        host.check("kill $(cat /run/sshd.pid); while [ -e /run/sshd.pid ]; do sleep 0.01; done")
        host.check("sed -i 's/^ListenAddress [^:]*/ListenAddress 0.0.0.0/' /etc/ssh/sshd_config.d/lab.conf")
        enter = [*host.enter]
        enter.insert(enter.index("--all") + 1, self.enter[-1])
        check(*enter, "sh", "-c", "/usr/sbin/sshd; until [ -s /run/sshd.pid ]; do sleep 0.01; done")
        return self


class Cable:
    def __init__(self, near, far):
        subnet = next(_subnets)
        self._name = f"cable{subnet}"
        own, self.far_address = f"198.18.{subnet}.1", f"198.18.{subnet}.2"
        self._ends = [(near, own, self.far_address), (far, self.far_address, own)]
        near.ip(f"link add name {self._name} type veth peer name {self._name} netns {far.pid}")
        for place, address, _ in self._ends:
            place.ip(f"address add {address}/24 dev {self._name}")
            place.ip(f"link set {self._name} up")

    def cut(self):
        """Packets vanish both ways, and neither side is told."""
        for place, _, peer in self._ends:
            place.ip(f"neighbour replace {peer} lladdr {_NOBODY} dev {self._name} nud permanent")

    def mend(self):
        for place, _, peer in self._ends:
            place.ip(f"neighbour delete {peer} dev {self._name}")
