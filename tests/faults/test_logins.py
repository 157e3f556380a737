"""The way in: sshd's limits, jump hosts, login shells, sudo and pct. tests/remote has the finer cases."""

import pytest

from tests.faults.night import ANN, sshd_setting
from tests.lab import layers
from tests.lab.targets import ADDRESS

slow = pytest.mark.slow
OK = ("ok", None)
PASSWORD = "it's $(secret)"
SUDOS = [pytest.param([], id="sudo", marks=slow), pytest.param([layers.SUDO_RS], id="sudo-rs")]


def add_to_inventory(night, names, host, jump=None):
    with night.rack.inventory.open("a") as inventory:
        inventory.write(f'[[hosts]]\nname = "{names}"\nport = {host.port}\n')
        inventory.write(f'jump = "root@{ADDRESS}:{jump.port}"\n' if jump else "")


def add_sudoer(night, name, stack, rule):
    host = night.rack.add_host(name, stack, f"{ANN}echo '{rule}' >/etc/sudoers", user="ann", sudo=True)
    host.check("chpasswd", stdin=f"ann:{PASSWORD}\n")
    assert ("sudo-rs" in host.check("sudo --version 2>&1")) == bool(stack)


@slow
@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_more_than_ten_handshakes_to_one_sshd_and_one_bastion(night, transport):
    crowded, bastion = (night.rack.add_host(name, setup=sshd_setting("MaxStartups 10")) for name in ("a", "b"))
    add_to_inventory(night, "direct[01-15]", crowded)
    add_to_inventory(night, "behind[01-15]", bastion, jump=bastion)

    ended = night.survey("--transport", transport)

    assert (ended.code, list(ended.rows.values())) == (0, [OK] * 33)
    assert "MaxStartups" not in crowded.check("cat /var/log/sshd.log")


@slow
@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_more_channels_than_sshd_allows_on_one_connection(night, transport):
    node = night.rack.add_node("node", setup=sshd_setting("MaxSessions 5"))
    for vmid in range(200, 212):
        night.rack.add_container(node, vmid, gpu=False)

    ended = night.run("exec", "--transport", transport, "--per-node", 8, "--", "sleep", 2)

    assert (ended.code, ended.stdout) == (0, "healthy,node,node/[200-211]  exit 0\n")
    assert "no more sessions" in node.check("cat /var/log/sshd.log")


@slow
@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_a_jump_host_with_an_unknown_key(night, transport):
    known = night.rack.known_hosts.read_text()
    bastion = night.rack.add_host("bastion")
    night.rack.known_hosts.write_text(known)
    add_to_inventory(night, "behind", night.rack["healthy"], jump=bastion)

    ended = night.survey("--transport", transport, "--limit", "healthy,behind")

    status, reason = ended.rows["behind"]
    assert (ended.code, status) == (3, "unreachable") and reason.startswith(f"jump host {ADDRESS}: unknown host key")
    assert "Accepted" not in bastion.check("cat /var/log/sshd.log") and night.rack.known_hosts.read_text() == known


@slow
def test_login_shells_that_are_not_posix_and_print(night):
    for shell, file in {"tcsh": ".tcshrc", "zsh": ".zshenv", "bash": ".bashrc"}.items():
        noise = "printf 'Welcome, with no line break'; ls /nowhere"
        setup = f'useradd -m -s /bin/{shell} ann; echo "{noise}" >~ann/{file}; touch ~ann/.zshrc'
        night.rack.add_host(shell, setup=setup, user="ann")

    surveyed, executed = night.survey(), night.run("exec", "--", "echo", "it's !here")

    assert (surveyed.code, list(surveyed.rows.values())) == (0, [OK] * 4)
    assert (executed.code, executed.stdout) == (0, "bash,healthy,tcsh,zsh  exit 0\n  it's !here\n")


@pytest.mark.parametrize("stack", SUDOS)
def test_sudo_with_a_password(night, stack):
    add_sudoer(night, "free", stack, "ann ALL=(ALL) NOPASSWD: ALL")
    add_sudoer(night, "asks", stack, "ann ALL=(ALL) ALL")

    ended = night.survey("-K", stdin=f"{PASSWORD}\n")

    assert (ended.code, list(ended.rows.values())) == (0, [OK] * 3)
    assert [login["user"] for login in ended.targets["asks"]["facts"]["logins"]] == ["ann", "root"]
    assert "secret" not in ended.stdout + ended.stderr


@slow
@pytest.mark.parametrize("stack", SUDOS)
@pytest.mark.parametrize(
    ("rule", "password", "reason"),
    [
        ("ann ALL=(ALL) ALL", "", "sudo wants a password: use --ask-sudo-password"),
        ("ann ALL=(ALL) ALL", "wrong", "sudo refused the password"),
        ("root ALL=(ALL) ALL", PASSWORD, "this user may not use sudo"),
    ],
    ids=["none", "wrong", "barred"],
)
def test_sudo_that_refuses(night, stack, rule, password, reason):
    add_sudoer(night, "victim", stack, rule)

    ended = night.survey(*["-K"] * bool(password), stdin=f"{password}\n")

    assert (ended.code, ended.rows["victim"]) == (3, ("unreachable", reason))


@slow
def test_a_nodes_variables_stay_out_of_its_containers(night):
    node = night.rack.add_node("node", setup=sshd_setting("SetEnv CUDA_HOME=/leaked"))
    night.rack.add_container(node, 200)
    assert node.check("CUDA_HOME=/leaked pct exec 200 -- printenv CUDA_HOME") == "/leaked\n"

    executed, surveyed = night.run("exec", "--limit", "node", "--", "printenv", "CUDA_HOME"), night.survey()

    assert executed.stdout == "node  exit 0\n  /leaked\nnode/200  exit 1\n"
    assert surveyed.rows["node/200"] == OK and "leaked" not in str(surveyed.targets["node/200"])
