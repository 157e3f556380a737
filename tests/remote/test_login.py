"""The user's SSH config, keys, agent and certificates."""

import getpass
import subprocess

import asyncssh
import pytest

from fleetcuda.inventory import Host
from fleetcuda.remote import Fleet, Settings, routes
from tests.remote.conftest import built_in_only, reaches, refusal, run
from tests.support.sshd import new_key, public


@pytest.fixture
def agent(tmp_path_factory, monkeypatch, start):
    """A real ssh-agent; call it to add keys."""
    socket = tmp_path_factory.mktemp("a") / "s"
    processes = []

    async def add(*keys):
        processes.append(subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE))
        assert processes[-1].stdout.readline()  # its socket exists a moment before it listens
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
        async with asyncssh.connect_agent(str(socket)) as client:
            for key in keys:
                await client.add_keys([key])

    yield add
    for process in processes:
        process.terminate()
        process.communicate()


def config_for(server):
    return (
        f"Host gpu*\n  HostName 127.0.0.1\n  Port {server.port}\n"
        f"  IdentityFile {server.folder}/missing\n  IdentityFile {server.identity_file}\n"
        f"  UserKnownHostsFile {server.known_hosts}\n"
    )


async def test_everything_can_come_from_the_users_config(server, home):
    (home / ".ssh/config").write_text(config_for(server))
    assert await reaches(Host("gpu01", "gpu01", server.transport))


@built_in_only
async def test_conditions_of_a_newer_openssh_do_not_spoil_the_config(server, home):
    (home / ".ssh/config").write_text("Match sessiontype shell\n  Port 1\n")
    assert await reaches(server.host())


async def test_the_system_config_is_read_too(server):
    routes.SYSTEM_CONFIG.write_text(config_for(server))
    assert await reaches(Host("gpu01", "gpu01", server.transport))


async def test_settings_for_interactive_use_do_not_apply(start, home, agent):
    server = await start()
    await agent()
    (home / ".ssh/config").write_text("RequestTTY force\nForwardAgent yes\nRemoteCommand tmux\nControlMaster auto\n")
    assert (
        await run(server.host(), '[ -t 1 ] || echo "no terminal, agent=$SSH_AUTH_SOCK"')
    ).text == "no terminal, agent=\n"


async def test_a_bad_config_is_named(server, home):
    (home / ".ssh/config").write_text("\nPort many\n")
    assert "config line 2" in await refusal(server.host())
    assert "cannot read SSH config" in await refusal(server.host(ssh_config=home / "missing"))
    assert "does not exist" in await refusal(server.host(identity_file=home / "missing"))


async def test_a_default_key_is_found(server, home):
    server.identity_file.rename(home / ".ssh/id_ed25519")
    assert await reaches(server.host(identity_file=None))


async def test_a_refused_key_is_not_retried(start, tmp_path):
    server = await start("LogLevel VERBOSE")
    new_key(tmp_path / "other")
    assert "no key was accepted" in await refusal(server.host(identity_file=tmp_path / "other"))
    assert server.log().count("Connection from") == 1


@pytest.mark.parametrize("algorithm", ["ssh-ed25519", "ssh-rsa"])
async def test_a_key_in_the_agent(start, agent, tmp_path, algorithm):
    server, key = await start(), new_key(tmp_path / "locked", algorithm, passphrase="secret")
    server.authorized_keys.write_text(public(key))
    await agent(key)
    assert await reaches(server.host(identity_file=None))
    assert await reaches(server.host(identity_file=tmp_path / "locked"), ask_passphrase=pytest.fail)


@built_in_only
async def test_a_full_agent_does_not_use_up_the_tries(start, agent):
    server = await start()
    await agent(*(asyncssh.generate_private_key("ssh-ed25519") for _ in range(10)))
    assert await reaches(server.host())
    assert "too many keys" in await refusal(server.host(identity_file=None))


async def test_a_passphrase_is_asked_until_right_and_then_never_again(server):
    key = asyncssh.read_private_key(server.identity_file)
    key.write_private_key(server.identity_file, passphrase="secret", rounds=2, ignore_few_rounds=True)
    assert "is encrypted and not in the agent" in await refusal(server.host())

    answers = ["secret", "wrong"]
    async with Fleet(Settings(ask_passphrase=lambda prompt: answers.pop())) as fleet:
        hosts = [server.host("a"), server.host("b")]
        await fleet.prepare(hosts)
        assert answers == [] or server.transport == "openssh"
        for host in hosts:
            async with fleet.connect(host):
                assert answers == []


@pytest.mark.parametrize("in_agent", [False, True])
async def test_a_user_certificate(start, agent, tmp_path, in_agent):
    authority, key = new_key(tmp_path / "authority"), new_key(tmp_path / "id")
    server = await start(f"TrustedUserCAKeys {tmp_path}/authority.pub")
    authority.generate_user_certificate(key, "me", principals=[getpass.getuser()]).write_certificate(
        tmp_path / "id-cert.pub"
    )
    if in_agent:
        await agent(key)
    assert await reaches(server.host(identity_file=tmp_path / "id"))
