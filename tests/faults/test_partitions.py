"""The controller reaches `victim` through `bastion`, and the cable between those two hosts is cut."""

import pytest

from tests.faults.network import Cable, Place
from tests.faults.night import HANG, eventually, wait_for_hang

slow = pytest.mark.slow
IMPATIENT = "ServerAliveInterval 1\n"


def wire(night, settings=""):
    """Returns the victim's cable."""
    rack, config = night.rack, night.folder / "ssh_config"
    hosts = [rack["healthy"], rack.add_host("bastion"), rack.add_host("victim")]
    controller, (healthy, bastion, victim) = Place(rack), [Place(rack).take(host) for host in hosts]
    cables = [Cable(controller, healthy), Cable(controller, bastion), Cable(bastion, victim)]
    blocks = [
        f"Host {host.name}\nHostName {cable.far_address}\nPort {host.port}\nHostKeyAlias {host.name}\n"
        for host, cable in zip(hosts, cables, strict=True)
    ]
    config.write_text("".join(blocks) + f"ProxyJump bastion\n{settings}Host *\nUser root\n")
    rack.known_hosts.write_text("".join(f"{host.name} {host.host_key}\n" for host in hosts))
    files = f'identity_file = "{rack.identity_file}"\nknown_hosts = "{rack.known_hosts}"\nssh_config = "{config}"\n'
    rack.inventory.write_text(f'[[hosts]]\nname = "healthy,victim"\n{files}')
    night.enter = controller.enter
    return cables[-1]


@pytest.mark.parametrize(
    ("transport", "settings", "why"),
    [
        ("ssh", IMPATIENT, "the connection was lost"),
        pytest.param("openssh", IMPATIENT, "the connection was lost", marks=slow),
        pytest.param("ssh", "", "hung: no output for 40 s", marks=slow),
        pytest.param("openssh", "", "hung: no output for 40 s", marks=slow),
    ],
    ids=["keepalive", "keepalive-openssh", "silence", "silence-openssh"],
)
def test_in_mid_probe(night, transport, settings, why):
    cable = wire(night, settings)

    def cut():
        wait_for_hang(night.rack["victim"])
        cable.cut()

    ended = night.survey("--transport", transport, *night.probe(HANG, timeout=5, needs="system"), meanwhile=cut)

    status, reason = ended.rows["victim"]
    assert (ended.code, status, reason.rpartition(f": {why}")[1:]) == (3, "incomplete", (f": {why}", ""))
    assert not ended.targets["victim"]["findings"]
    eventually(lambda: set(night.left_on("victim")) <= {"sshd"})
    cable.mend()


@slow
@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_before_the_survey(night, transport):
    wire(night).cut()

    ended = night.survey("--transport", transport, "--connect-timeout", 5)

    assert (ended.code, ended.rows["victim"]) == (3, ("unreachable", "timed out: no answer within 5 s"))


@slow
def test_a_command_that_is_cut_off_keeps_its_own_deadline(night):
    cable = wire(night)
    running = night.start("exec", "--limit", "victim", "--timeout", 6, "--", "sh", "-c", HANG)
    wait_for_hang(night.rack["victim"])

    cable.cut()

    ended = running.wait()
    assert (ended.code, ended.stdout) == (3, "victim  incomplete: did not finish within 6 s\n")
    eventually(lambda: set(night.left_on("victim")) <= {"sshd"})
    cable.mend()
