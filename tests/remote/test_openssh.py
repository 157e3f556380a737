"""What the system's ssh can do and the built-in client cannot, and how the latter says so."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fleetcuda.remote import Fleet, Limits, Settings
from tests.remote.conftest import behind, built_in_only, openssh_only, reaches, refusal
from tests.support.cli import command_environment, exit_status, on_a_terminal
from tests.support.sshd import LibrarySsh, new_key


@pytest.fixture
def multiplexing(home, tmp_path_factory):
    """The user's config keeps masters. Yields their socket."""
    socket = tmp_path_factory.mktemp("m") / "s"
    (home / ".ssh/config").write_text(f"ControlMaster auto\nControlPath {socket}\nControlPersist 60\n")
    yield socket
    subprocess.run(["ssh", "-S", socket, "-O", "exit", "master"], capture_output=True, check=False)


def inventory_for(server, folder, **keys):
    host = server.host()
    keys = {key: getattr(host, key) for key in ("name", "address", "transport", "identity_file", "known_hosts")} | keys
    lines = [f'{key} = "{value}"' for key, value in keys.items()]
    (folder / "inventory.toml").write_text("\n".join(["[[hosts]]", f"port = {server.port}", *lines]))
    return folder / "inventory.toml"


async def test_only_the_systems_ssh_rides_on_the_users_master(start, multiplexing, transport):
    server = await start()
    login = ["-i", server.identity_file, f"-oUserKnownHostsFile={server.known_hosts}", f"-p{server.port}", "127.0.0.1"]
    subprocess.run(["ssh", "-oBatchMode=yes", *login, "true"], check=True, capture_output=True)
    server.authorized_keys.write_text("")
    if transport == "openssh":
        assert await reaches(server.host())
        assert await reaches(server.host()), "the user's master must outlive us"
    else:
        assert await refusal(server.host()) == (
            f"login as {server.host().user} refused: no key was accepted; your SSH config has ControlPath, "
            'which the built-in client cannot honour: use --transport openssh, or transport = "openssh"'
        )


@openssh_only
async def test_a_master_persists_where_the_config_says_so(start, multiplexing):
    server = await start()
    assert [await reaches(server.host()) for _ in range(2)] == [True, True]
    assert server.log().count("Accepted publickey") == 1


@openssh_only
async def test_no_master_is_offered_to_the_user_that_would_die_with_our_tunnel(start, multiplexing, home):
    server = await start()
    _, jump = await behind(start, server)
    config = home / ".ssh/config"
    config.write_text(f"Host gpu01\nHostName 127.0.0.1\n{config.read_text()}")
    async with Fleet(Settings()) as fleet, fleet.connect(server.host(address="gpu01", jump=jump)) as node:
        assert (await node.run("echo hello", Limits())).text == "hello\n"
        assert not multiplexing.exists()


@built_in_only
@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("PKCS11Provider /usr/lib/opensc-pkcs11.so", True),
        ("SecurityKeyProvider /usr/lib/libsk.so", True),
        ("KnownHostsCommand /bin/true %H", True),
        ("Match host other\nProxyUseFdpass yes", False),
        ("ControlPath none", False),
    ],
)
async def test_a_failure_names_the_keyword_that_may_be_why(start, home, setting, named):
    server = await start(kind=LibrarySsh)
    (home / ".ssh/config").write_text(setting)
    assert await reaches(server.host())
    new_key(home / "other")
    reason = await refusal(server.host(identity_file=home / "other"))
    assert (f"has {setting.split()[0]}," in reason, "--transport openssh" in reason) == (named, named)


async def test_revoked_host_keys_are_never_passed_over(start, home, transport):
    server = await start(kind=LibrarySsh)
    (home / ".ssh/config").write_text(f"RevokedHostKeys {server.folder}/host_key.pub\n")
    assert ("it is revoked" if transport == "openssh" else "has RevokedHostKeys") in await refusal(server.host())


async def test_an_access_proxy(start, home, transport):
    server = await start()
    bastion, _ = await behind(start, server)
    hop = (
        f"ssh -i {server.identity_file} -oUserKnownHostsFile={server.known_hosts} -p {bastion.port} -W %h:%p 127.0.0.1"
    )
    (home / ".ssh/config").write_text(f"Host gpu01\n  HostName 127.0.0.1\n  ProxyCommand {hop}\n")
    assert await reaches(server.host(address="gpu01"))
    assert bastion.log().count("Accepted publickey") == 1


async def test_ssh_options_need_the_systems_ssh(start, transport):
    host = (await start(kind=LibrarySsh)).host(ssh_options=("ProxyCommand=sh -c 'echo sign in first >&2'",))
    assert ("ssh failed: sign in first" if transport == "openssh" else "--transport openssh") in await refusal(host)


async def test_a_second_factor_without_a_person(start, transport):
    server = await start("246810", kind=LibrarySsh)
    expected = "no terminal to ask on" if transport == "openssh" else "second factor: use --transport openssh"
    assert expected in await refusal(server.host())


@openssh_only
async def test_a_code_is_asked_until_right_and_then_not_again(start):
    server, questions = await start("246810", kind=LibrarySsh), []

    def ask(question):
        questions.append(question)
        return "246810" if questions[1:] else "wrong"

    async with Fleet(Settings(ask_passphrase=ask)) as fleet:
        for _ in range(2):
            async with fleet.connect(server.host()) as node:
                assert (await node.run("echo hello", Limits())).text == "hello\n"
    assert [each.strip() for each in questions] == [f"({server.host().user}@127.0.0.1) Verification code:"] * 2
    assert server.logins == 1


@pytest.mark.slow
@openssh_only
async def test_a_code_is_typed_unseen_on_a_terminal(start, tmp_path):
    inventory = inventory_for(await start("246810", kind=LibrarySsh), tmp_path)

    def operate():
        terminal = on_a_terminal("exec", inventory, "--", "echo", "in")
        terminal.expect("Verification code: ")
        terminal.sendline("246810")
        terminal.expect("exit 0")
        assert "246810" not in terminal.before
        return exit_status(terminal)

    assert await asyncio.to_thread(operate) == 0


@openssh_only
@pytest.mark.parametrize(
    "number",
    [signal.SIGKILL, *(pytest.param(each, marks=pytest.mark.slow) for each in (signal.SIGTERM, signal.SIGHUP))],
)
async def test_no_master_outlives_a_controller_that_is_killed(start, tmp_path, tmp_path_factory, number):
    server, temporary = await start(), tmp_path_factory.mktemp("t")
    script = f"echo $$ >{tmp_path}/pid; while echo; do sleep 0.05; done"
    command = [sys.executable, "-m", "fleetcuda", "exec", inventory_for(server, tmp_path), "--", "sh", "-c", script]
    controller = subprocess.Popen(command, env=command_environment(TMPDIR=str(temporary)), stdin=subprocess.DEVNULL)
    until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    assert processes_naming(server.identity_file)
    os.kill(controller.pid, number)
    assert controller.wait() == -number
    assert bool(list(temporary.iterdir())) == (number == signal.SIGKILL)
    until(lambda: not processes_naming(server.identity_file))
    until(lambda: not processes_naming(f"{tmp_path}/pid"))


def processes_naming(word):
    return str(word) in subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True, check=True).stdout


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@openssh_only
async def test_paths_stay_paths(start, tmp_path):
    server = await start()
    (folder := Path(tmp_path, "my keys 100%h")).mkdir()
    files = {name: getattr(server, name).rename(folder / name) for name in ("identity_file", "known_hosts")}
    assert await reaches(server.host(**files))
