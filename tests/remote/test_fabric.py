"""Fabric accepts any host key. Our connections must not, on any hop."""

import os

import asyncssh
import paramiko
import pytest

from fleetcuda import api, fabric
from fleetcuda.api import InputError
from tests.remote.conftest import behind, built_in_only, reaches, refusal
from tests.remote.test_login import agent  # noqa: F401 - a fixture
from tests.support.sshd import new_key, public

pytestmark = built_in_only


def hello(server, jump="none"):
    (path := server.folder / "inventory.toml").write_text(f"""
        [[hosts]]
        name = "gpu01"
        address = "127.0.0.1"
        port = {server.port}
        identity_file = "id"
        known_hosts = "known_hosts"
        jump = "{jump}"
    """)
    with fabric.group(path, serial=True) as (connection,):
        return connection.run("echo hello", hide=True, in_stream=False).stdout == "hello\n"


async def test_every_hop_is_verified(start):
    server = await start()
    bastion, jump = await behind(start, server)
    assert hello(server, jump)
    for known, unknown in ((server, bastion), (bastion, server)):
        server.known_hosts.write_text(known.known_hosts_line)
        with pytest.raises(paramiko.SSHException, match=rf"add it to known_hosts \(.*:{unknown.port} offers"):
            hello(server, jump)
        assert server.known_hosts.read_text() == known.known_hosts_line
    assert (server.log().count("Accepted"), bastion.log().count("Accepted")) == (1, 2)


async def test_a_proxy_command_in_the_users_config(start, home):
    server = await start()
    bastion, _ = await behind(start, server)
    hop = f"ssh -i {server.identity_file} -oUserKnownHostsFile={server.known_hosts} -p {bastion.port} 127.0.0.1"
    (home / ".ssh/config").write_text(f"ProxyCommand {hop} -oProxyCommand=none -W %h:%p\n")
    assert hello(server)
    assert bastion.log().count("Accepted") == 1


async def test_changed_and_revoked_keys(start):
    server = await start()
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {public(asyncssh.generate_private_key('ssh-ed25519'))}\n")
    with pytest.raises(paramiko.SSHException, match="CHANGED"):
        hello(server)
    server.known_hosts.write_text(f"{server.known_hosts_line}@revoked * {public(server.host_key)}\n")
    with pytest.raises(paramiko.SSHException, match="revoked"):
        hello(server)


async def test_a_host_known_by_its_second_kind_of_key(start, tmp_path):
    key = new_key(tmp_path / "second", "ecdsa-sha2-nistp256")
    server = await start(f"HostKey {tmp_path}/second")
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {public(key)}\n")
    assert hello(server)


@pytest.mark.parametrize(("principal", "trusted"), [("127.0.0.1", True), ("another", False)])
async def test_host_certificates(start, tmp_path, principal, trusted):
    authority, key = asyncssh.generate_private_key("ssh-ed25519"), new_key(tmp_path / "key")
    authority.generate_host_certificate(key, "gpu01", principals=[principal]).write_certificate(tmp_path / "cert.pub")
    server = await start(f"HostKey {tmp_path}/key", f"HostCertificate {tmp_path}/cert.pub")
    server.known_hosts.write_text(f"@cert-authority * {public(authority)}\n")
    if trusted:
        assert hello(server)
    else:
        with pytest.raises(paramiko.SSHException, match="unknown host key"):
            hello(server)


async def test_the_controller_itself_is_no_connection(transport, tmp_path):
    (tmp_path / "hosts").write_text("localhost ansible_connection=local\n")
    with pytest.raises(InputError, match="Fabric needs SSH"):
        fabric.group(tmp_path / "hosts")


async def test_the_agent_that_the_config_names(start, home, agent, monkeypatch):  # noqa: F811
    server = await start()
    await agent(asyncssh.read_private_key(server.identity_file))
    new_key(server.identity_file)
    (home / ".ssh/config").write_text("IdentityAgent none\n")
    with pytest.raises(paramiko.SSHException):
        hello(server)
    (home / ".ssh/config").write_text(f"IdentityAgent {os.environ['SSH_AUTH_SOCK']}\n")
    monkeypatch.delenv("SSH_AUTH_SOCK")
    assert hello(server)


async def test_ansibles_proxy_command_is_followed_and_checks_its_hop(start, home, tmp_path):
    server = await start()
    bastion, _ = await behind(start, server)
    careless = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    proxy = f"ssh {careless} -i {server.identity_file} -p {bastion.port} -W %h:%p 127.0.0.1"
    (path := tmp_path / "hosts.ini").write_text(f"""
        gpu01 ansible_host=127.0.0.1 ansible_port={server.port} ansible_private_key_file={server.identity_file}
        [all:vars]
        ansible_ssh_common_args=-o ControlPath={tmp_path}/none -o ProxyCommand="{proxy}"
    """)
    (home / ".ssh/known_hosts").write_text(server.known_hosts_line)
    host = api.load(path).targets[0].host
    assert await refusal(host)
    assert "Accepted" not in bastion.log()
    (home / ".ssh/known_hosts").write_text(server.known_hosts_line + bastion.known_hosts_line)
    assert await reaches(host)
    with fabric.group(path, serial=True) as (connection,):
        assert connection.run("echo hello", hide=True, in_stream=False).stdout == "hello\n"
    assert bastion.log().count("Accepted") == 2


async def test_an_option_that_fabric_cannot_follow(transport, tmp_path):
    (tmp_path / "hosts").write_text("a ansible_ssh_common_args='-o PKCS11Provider=/lib/p.so'\n")
    with pytest.raises(InputError, match=r'option PKCS11Provider.*: leave it out with "!a"$'):
        fabric.group(tmp_path / "hosts")
