"""`fleetcuda shell`, through a real pseudo-terminal."""

import termios

import pytest

from tests.lab import engines, layers
from tests.lab.shell import check
from tests.support.cli import exit_status, fleetcuda, on_a_terminal

each_client = pytest.mark.parametrize("client", ["ssh", pytest.param("openssh", marks=pytest.mark.slow)])

SERVICE = r"""
useradd -m app
mkdir /srv/work
printf '%s\n' 'TOKEN="from the file"' >/etc/app.env
cat >/etc/systemd/system/app.service <<'END'
[Service]
User=app
WorkingDirectory=/srv/work
Environment=CUDA_HOME=/opt/cuda$1 "ODD=a \"b\" $c `d` 100%%" TOKEN=overridden
EnvironmentFile=/etc/app.env
EnvironmentFile=-/etc/missing.env
ExecStart=/bin/sleep infinity
END
systemctl daemon-reload
echo 'export CUDA_HOME=/from/the/login' >/etc/profile.d/cuda.sh
"""


def shell(rack, *arguments, prompt="# $"):
    terminal = on_a_terminal("shell", rack.inventory, *arguments)
    terminal.expect(prompt)
    return terminal


def says(terminal, words):
    """What `echo WORDS` prints there."""
    terminal.sendline(f'echo "<""<{words}>"">"')
    terminal.expect("<<(.*?)>>")
    return terminal.match[1]


def leave(terminal, status=0):
    terminal.sendline(f"exit {status}")
    return exit_status(terminal)


@each_client
def test_a_login_behaves_like_one_over_ssh(rack, client):
    terminal = shell(rack, "gpu05", "--transport", client)
    assert says(terminal, "$(hostname) $CUDA_HOME $TERM $(stty size)") == "gpu05 /usr/local/cuda-13.0 xterm 30 150"

    terminal.setwinsize(40, 100)
    terminal.sendline("until [ \"$(stty size)\" = '40 100' ]; do sleep 0.05; done; sh -c 'echo re$0; exec cat' sized")
    terminal.expect("resized")
    terminal.sendintr()
    terminal.expect("# $")
    assert says(terminal, "$? größe") == "130 größe"

    assert leave(terminal, 7) == 7
    assert termios.tcgetattr(terminal.child_fd)[3] & termios.ECHO


def test_a_service_in_a_container(new_rack):
    new_rack.add_node("pve1", gpu=False)
    new_rack.add_container("pve1", 200, setup=SERVICE, gpu=False)
    terminal = shell(new_rack, "pve1/200", "--service", "app.service", prompt=r"\(app\) pve1/200> ")
    assert says(terminal, "$(hostname) $(id -un) $PWD $CUDA_HOME") == "ct200 app /srv/work /opt/cuda$1"
    assert says(terminal, "$ODD|$TOKEN") == 'a "b" $c `d` 100%|from the file'
    assert leave(terminal, 3) == 3


@pytest.mark.slow
def test_a_python_environment_comes_after_the_login(new_rack):
    setup = """
        useradd -m -s /bin/bash ann
        echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann
        su ann -c 'python3 -m venv --without-pip ~/env; ln -s env ~/link'
        echo 'export CUDA_HOME=/from/activate' >>~ann/env/bin/activate
        echo 'export CUDA_HOME=/from/bashrc http_proxy=kept' >>~ann/.bashrc
    """
    new_rack.add_host("gpu01", setup=setup, gpu=False, user="ann", sudo=True)
    terminal = shell(new_rack, "gpu01", "--python", "/home/ann/link/", prompt=r"gpu01> ")
    words = "$(id -un) $PWD $(command -v python) $CUDA_HOME $http_proxy"
    assert says(terminal, words) == "ann /home/ann /home/ann/env/bin/python /from/activate kept"
    assert leave(terminal) == 0


@pytest.mark.slow
@each_client
def test_a_container_gets_none_of_its_nodes_variables(rack, client):
    terminal = shell(rack, "pve1/200", "--transport", client)
    assert says(terminal, "$(hostname) $CUDA_HOME") == f"ct200 {layers.PIP_CUDA_HOME}"
    assert leave(terminal) == 0


@pytest.mark.slow
def test_a_login_shell_that_is_not_posix_and_a_sudo_that_asks(new_rack):
    setup = "useradd -m -s /bin/tcsh ann; echo ann:secret | chpasswd; echo 'ann ALL=(ALL) ALL' >/etc/sudoers.d/ann"
    new_rack.add_node("pve1", setup=setup, gpu=False, user="ann", sudo=True)
    new_rack.add_container("pve1", 200, gpu=False)
    terminal = on_a_terminal("shell", new_rack.inventory, "pve1/200", "-K")
    for prompt in ("sudo password: ", "password for ann"):
        terminal.expect(prompt)
        terminal.sendline("secret")
    terminal.expect("# $")
    assert says(terminal, "$(hostname) $(id -un)") == "ct200 root"
    assert leave(terminal) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["pve1/204"], 3, "pve1/204: the container is stopped"),
        (["pve1/200", "--service", "sglng"], 2, 'pve1/200 has no service sglng. Did you mean "sglang"?'),
        (["gpu01", "--python", "/opt/none"], 2, "gpu01 has no Python environment /opt/none."),
    ],
)
def test_what_is_not_there(rack, arguments, status, message):
    terminal = on_a_terminal("shell", rack.inventory, *arguments)
    terminal.expect_exact(message)
    assert exit_status(terminal) == status


@pytest.mark.slow
def test_a_passphrase_is_asked_once_for_two_logins_behind_a_bastion(new_rack):
    bastion = new_rack.add_host("bastion", gpu=False)
    new_rack.add_host("gpu01", gpu=False, jump=f"root@127.0.0.1:{bastion.port}")
    check("ssh-keygen", "-q", "-p", "-a", "2", "-P", "", "-N", "secret", "-f", new_rack.identity_file)
    terminal = on_a_terminal("shell", new_rack.inventory, "gpu01")
    terminal.expect("Passphrase for .*: ")
    terminal.sendline("secret")
    terminal.expect("# $")
    assert says(terminal, "$(hostname)") == "gpu01"
    assert leave(terminal) == 0


@pytest.mark.slow
def test_without_a_terminal(rack):
    result = fleetcuda("shell", rack.inventory, "gpu01")
    assert (result.returncode, "fleetcuda exec" in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_guest_has_its_configured_variables(new_rack):
    start = f"docker run -d --network none --name app --hostname app -e CUDA_HOME=/its/own {engines.IMAGE} sleep 999"
    new_rack.add_host("gpu01", [engines.ENGINES], engines.DOCKER + start)
    terminal = shell(new_rack, "gpu01/docker:app", prompt="[#>] $")
    assert says(terminal, "$(uname -n) $CUDA_HOME") == "app /its/own"
    assert leave(terminal, 3) == 3
