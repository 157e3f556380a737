import subprocess
from dataclasses import replace

import asyncssh
import pytest

from tests.remote.conftest import reaches, refusal
from tests.support.sshd import public


def stranger(algorithm="ssh-ed25519"):
    return public(asyncssh.generate_private_key(algorithm))


async def test_an_unknown_key_is_refused_and_not_recorded(server):
    server.known_hosts.unlink()
    assert (await refusal(server.host())).startswith("unknown host key")
    assert not server.known_hosts.exists()


async def test_a_new_key_is_recorded_when_asked(server):
    server.known_hosts.write_text("# no line break after this")
    assert await reaches(server.host(), accept_new_host_keys=True)
    assert server.known_hosts.read_text() == "# no line break after this\n" + server.known_hosts_line
    assert await reaches(server.host())


@pytest.mark.parametrize("algorithm", ["ssh-ed25519", "ecdsa-sha2-nistp256"])
@pytest.mark.parametrize("accept", [False, True])
async def test_a_changed_key_is_never_accepted(server, algorithm, accept):
    before = f"[127.0.0.1]:{server.port} {stranger(algorithm)}\n"
    server.known_hosts.write_text(before)
    assert (await refusal(server.host(), accept_new_host_keys=accept)).startswith("host key has CHANGED")
    assert server.known_hosts.read_text() == before


async def test_a_revoked_key_is_never_accepted(server):
    server.known_hosts.write_text(f"@revoked * {public(server.host_key)}\n")
    assert "revoked" in await refusal(server.host(), accept_new_host_keys=True)


@pytest.mark.parametrize("setting", ["UserKnownHostsFile none", "UserKnownHostsFile /dev/null"])
async def test_no_setting_turns_verification_off(server, home, setting):
    (home / ".ssh/config").write_text(f"StrictHostKeyChecking no\n{setting}\n")
    host = server.host(known_hosts=None)
    assert (await refusal(host)).startswith("unknown host key")
    assert "no file to record it in" in await refusal(host, accept_new_host_keys=True)


async def test_malformed_lines_and_missing_files_are_passed_over(server, home):
    server.known_hosts.write_bytes(b"garbage\n@odd a b\n|1|x y\n\xff\xfe\n" + server.known_hosts_line.encode())
    (home / ".ssh/config").write_text(f"UserKnownHostsFile {home}/missing {server.known_hosts}\n")
    assert await reaches(server.host(known_hosts=None))


async def test_another_ports_entry_does_not_make_a_key_changed(server):
    server.known_hosts.write_text(f"127.0.0.1 {stranger()}\n")
    assert (await refusal(server.host())).startswith("unknown host key")


async def test_an_entry_without_the_port_vouches_as_it_does_for_openssh(start):
    server = await start()
    server.known_hosts.write_text(f"127.0.0.1 {public(server.host_key)}\n")
    options = ["-F/dev/null", "-oBatchMode=yes", f"-oUserKnownHostsFile={server.known_hosts}", f"-p{server.port}"]
    subprocess.run(["ssh", *options, "-i", server.identity_file, "127.0.0.1", "true"], check=True)
    assert await reaches(server.host())


async def test_hashed_entries_and_aliases(start, home):
    server = await start()
    server.known_hosts.write_text(f"rack-one {public(server.host_key)}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", server.known_hosts], check=True, capture_output=True)
    (home / ".ssh/config").write_text("HostKeyAlias rack-one\n")
    assert await reaches(server.host())


async def test_host_certificates(start, tmp_path):
    server, authority = await start(), asyncssh.generate_private_key("ssh-ed25519")
    certificate = authority.generate_host_certificate(server.host_key, "gpu01", principals=["127.0.0.1"])
    certificate.write_certificate(tmp_path / "cert.pub")
    certified = await start(f"HostKey {server.folder}/host_key", f"HostCertificate {tmp_path}/cert.pub")
    certified.known_hosts.write_text(f"@cert-authority * {public(authority)}\n")
    assert await reaches(certified.host())

    (tmp_path / "plain").write_text(f"[127.0.0.1]:{certified.port} {public(server.host_key)}\n")
    assert await reaches(replace(certified.host(), known_hosts=tmp_path / "plain"))
