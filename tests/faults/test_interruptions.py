"""Ctrl-C, a killed controller and a killed sshd: what was started on the hosts ends too."""

import signal

import pytest

from tests.faults.night import FOREVER, HANG, ONLY_BUSYBOX, SUDOER, eventually, exists, wait_for_hang
from tests.lab import gateways
from tests.support.cli import fleetcuda

slow = pytest.mark.slow
LOGS_OUTPUT = "echo 'Defaults use_pty,log_output' >>/etc/sudoers\n"
KILL_SSHD = "for pid in $(pgrep -x sshd); do kill -KILL $pid; done"
ON_THE_VICTIMS = '[ "$(uname -n)" != healthy ] || exec echo fine\n'


def every_way_in(rack):
    """Plain, through a sudo that relays the streams, and through that and pct."""
    node = rack.add_node("node", setup=SUDOER + LOGS_OUTPUT, user="ann", sudo=True)
    return [rack.add_host("plain"), node, rack.add_container(node, 200)]


@pytest.mark.parametrize(
    ("transport", "number", "code"),
    [
        ("ssh", signal.SIGINT, 130),
        pytest.param("openssh", signal.SIGINT, 130, marks=slow),
        pytest.param("ssh", signal.SIGTERM, -signal.SIGTERM, marks=slow),
        pytest.param("ssh", signal.SIGKILL, -signal.SIGKILL, marks=slow),
        pytest.param("openssh", signal.SIGKILL, -signal.SIGKILL, marks=slow),
    ],
)
def test_a_command_ends_with_its_controller(night, transport, number, code):
    victims = every_way_in(night.rack)
    stubborn = (
        f"exec 2>/dev/null; (trap '' TERM; {FOREVER}) & timeout 600 {FOREVER} & trap 'touch /tmp/tidied' TERM; {HANG}"
    )
    running = night.start("exec", "--transport", transport, "--", "sh", "-c", ON_THE_VICTIMS + stubborn)
    wait_for_hang(*victims)

    running.signal(number)

    assert running.wait().code == code
    night.check_nothing_is_left()
    assert [exists(each, "/tmp/tidied") for each in victims] == [True] * 3


@slow
def test_ctrl_c_while_the_program_loads(tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.default_int_handler(signal.SIGINT, None)")
    result = fleetcuda("--version", PYTHONPATH=str(tmp_path))
    assert (result.returncode, result.stdout, result.stderr) == (130, "", "")


def test_ctrl_c_ends_a_command_on_the_controller_itself(night):
    night.rack.inventory.write_text('[[hosts]]\nname = "here"\ntransport = "local"\n')
    running = night.start("exec", "--", "sh", "-c", f"touch {night.folder}/hanging; {FOREVER}")
    eventually((night.folder / "hanging").exists)

    running.signal(signal.SIGINT)

    assert running.wait().code == 130


@slow
def test_a_command_that_ends_keeps_its_daemon_and_its_output(night):
    night.rack.add_host("joined", setup="sed -i '1i exec 2>&1' ~/.bashrc")

    ended = night.run(
        "exec", "--format", "json", "--", "sh", "-c", f"{FOREVER} & echo $! >/tmp/pid; sleep 2; echo done"
    )

    assert (ended.code, [each["output"] for each in ended.targets.values()]) == (0, ["done\n"] * 2)
    for name in ended.targets:
        eventually(lambda name=name: night.left_on(name), ["sleep"])
        night.rack[name].check("kill $(cat /tmp/pid)")


@pytest.mark.parametrize("transport", ["ssh", pytest.param("openssh", marks=slow)])
def test_sshd_killed_in_mid_probe(night, transport):
    victim = night.rack.add_host("victim")

    def kill_sshd():
        wait_for_hang(victim)
        victim.check(KILL_SSHD)

    ended = night.survey(
        "--transport", transport, *night.probe(HANG, timeout=3600, needs="system"), meanwhile=kill_sshd
    )

    status, reason = ended.rows["victim"]
    assert (ended.code, status, reason.rpartition(": ")[2]) == (3, "incomplete", "the connection was lost")
    assert ended.targets["victim"]["facts"]["system"] and not ended.targets["victim"]["findings"]


@slow
def test_sshd_killed_under_a_command(night):
    victims = every_way_in(night.rack)
    running = night.start("exec", "--format", "json", "--", "sh", "-c", ON_THE_VICTIMS + HANG)
    wait_for_hang(*victims)

    for host in victims[:2]:
        host.check(KILL_SSHD)

    ended, lost = running.wait(), ("incomplete", "the connection was lost")
    assert (ended.code, ended.rows) == (3, {"healthy": ("finished", None)} | {each.name: lost for each in victims})


@pytest.mark.parametrize("transport", ["ssh", pytest.param("openssh", marks=slow)])
def test_ctrl_c_in_a_survey_records_nothing(night, transport):
    victims = every_way_in(night.rack)
    running = night.start("drift", "--transport", transport, *night.probe(HANG, timeout=3600))
    wait_for_hang(*victims)

    running.signal(signal.SIGINT)

    ended = running.wait()
    assert (ended.code, ended.stdout, ended.stderr.strip()) == (130, "", "")
    assert "first run" in night.run("drift", "--limit", "healthy").stdout.lower()


@slow
@pytest.mark.parametrize("tools", ["", ONLY_BUSYBOX], ids=["gnu", "busybox"])
def test_ctrl_c_ends_a_hung_login_and_nvidia_smi_but_no_daemon(night, tools):
    profile = f"setsid {FOREVER} >/dev/null 2>&1 & echo $! >/tmp/pid; {HANG}"
    setup = f"echo '{profile}' >/etc/profile; sed -i '2i {FOREVER}' /usr/bin/nvidia-smi\n"
    victim = night.rack.add_host("victim", setup=setup + tools)
    running = night.start("survey", "--probe-timeout", 3600)
    wait_for_hang(victim)

    running.signal(signal.SIGINT)

    assert running.wait().code == 130
    eventually(lambda: len(night.left_on("victim")), 1)
    victim.check("kill $(cat /tmp/pid)")


@slow
@pytest.mark.parametrize("command", ["exec", "survey"])
def test_ctrl_c_reaches_through_a_gateway(night, monkeypatch, command):
    victim = night.rack.add_host("victim", transport="clustershell")
    gateway = gateways.add_gateway(night.rack, "gw1")
    for name, value in gateways.connect(night.rack, [gateway], ["gw1", "gw1: victim"], night.folder / "tree").items():
        monkeypatch.setenv(name, value)
    hang = ("--", "sh", "-c", HANG) if command == "exec" else night.probe(HANG, timeout=3600)
    running = night.start(command, "--limit", "victim", *hang)
    wait_for_hang(victim)

    running.signal(signal.SIGINT)

    assert running.wait().code == 130
