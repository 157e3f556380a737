"""Known hosts and SSH configs that have an entry for each of many hosts."""

import hmac
import tempfile

import asyncssh
import pytest

from fleetcuda.inventory import Host
from fleetcuda.remote import UnreachableError
from fleetcuda.remote.host_keys import HostKeyTrust
from fleetcuda.remote.routes import find_route
from tests.remote.conftest import built_in_only, reaches, refusal
from tests.support.sshd import hashed, new_key, public

HOSTS = 200


def new(algorithm="ssh-ed25519"):
    return asyncssh.generate_private_key(algorithm)


@pytest.mark.parametrize("are_clones", [False, True])
def test_a_known_host_costs_one_hash_however_many_there_are(home, monkeypatch, are_clones):
    keys = [new()] * HOSTS if are_clones else [new() for _ in range(HOSTS)]
    (home / ".ssh/known_hosts").write_text("".join(f"{hashed(f'gpu{n}')} {public(k)}\n" for n, k in enumerate(keys)))
    hashes, digest = [], hmac.digest
    monkeypatch.setattr(hmac, "digest", lambda *arguments: hashes.append(1) or digest(*arguments))
    host_keys = HostKeyTrust(accept_new=False)
    for number, key in enumerate(keys):
        route = find_route(Host("a", f"gpu{number}", "ssh"))
        host_keys.known_so_far(route)
        host_keys.admit(route, key.convert_to_public())
    assert len(hashes) == HOSTS


@pytest.mark.parametrize(
    ("lines", "refused_as"),
    [
        ([("other", "ours")], "unknown host key"),
        ([("other", "ours"), ("[gpu]:2", "another")], "host key has CHANGED"),
        ([("[gpu]:2", "another"), ("[gpu]:2", "ours")], None),
        ([("gpu", "ours")], None),
        ([("gpu", "ours"), ("[gpu]:2", "another")], "host key has CHANGED"),
        ([("[gpu]:2", "ours"), ("@revoked [gpu]:2", "ours")], "host key refused: it is revoked"),
        ([("gpu", "ours"), ("@revoked gpu", "ours")], "host key refused: it is revoked"),
    ],
)
@pytest.mark.parametrize("spelled", [hashed, str])
def test_hashed_lines_mean_what_plain_ones_do(home, lines, refused_as, spelled):
    keys = {"ours": new().convert_to_public(), "another": new()}
    entries = ((*name.rpartition(" "), public(keys[key])) for name, key in lines)
    text = "".join(f"{marker}{blank}{spelled(name)} {key} a comment\r\n" for marker, blank, name, key in entries)
    (home / ".ssh/known_hosts").write_text(f"\ufeff{text}|1|x|y ssh-ed25519 z\n")
    try:
        HostKeyTrust(accept_new=False).admit(find_route(Host("a", "gpu", "ssh", port=2)), keys["ours"])
    except UnreachableError as error:
        assert refused_as and error.reason.startswith(refused_as)
    else:
        assert refused_as is None


@built_in_only
async def test_a_host_that_is_hashed_under_a_rare_kind_of_key_is_not_called_changed(start, tmp_path):
    rare = new_key(tmp_path / "rare", "ecdsa-sha2-nistp256")
    server = await start(f"HostKey {tmp_path}/rare")
    others, name = f"{hashed('other')} {public(new())}\n" * 2, hashed(f"[127.0.0.1]:{server.port}")
    server.known_hosts.write_text(f"{others}{name} {public(rare)}\n")
    assert await reaches(server.host())
    server.known_hosts.write_text(f"{others}{name} {public(new('ecdsa-sha2-nistp256'))}\n")
    assert (await refusal(server.host(), accept_new_host_keys=True)).startswith("host key has CHANGED")


def test_a_host_costs_one_block_however_many_there_are(home, monkeypatch):
    (home / ".ssh/config").write_text("Include fleet\n")
    (home / ".ssh/fleet").write_text("".join(f"Host gpu{n} # rack 1\n  Port {n + 1}\n" for n in range(HOSTS)))
    patterns, build = [], asyncssh.config.WildcardPatternList
    monkeypatch.setattr(asyncssh.config, "WildcardPatternList", lambda text: patterns.append(text) or build(text))
    assert [find_route(Host("a", f"gpu{n}", "ssh")).port for n in range(HOSTS)] == list(range(1, HOSTS + 1))
    assert len(patterns) == HOSTS


CONFIG = """\
IdentityFile /first
Host a b
  Port 1
  Include more
Host !b * # all others
  Port 2
  IdentityFile /not-b
host=c
  HostName real-c
  Host-key-of-sorts unknown
  User only-c
Match host real-c
  IdentityFile /matched
\tHOST b b
  IdentityFile /b
"Host" d
  IdentityFile /d
Host e"""


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a", "b", "c", "d", "e", "f"])
def test_leaving_out_other_hosts_blocks_changes_no_setting(home, name, line_ending):
    (home / ".ssh/config").write_text(CONFIG, newline=line_ending)
    (home / ".ssh/more").write_text("IdentityFile /included\nHost a\n  User ann\n")
    whole = asyncssh.config.SSHClientConfig.load(None, [home / ".ssh/config"], False, False, False, "me", (), name, ())
    assert find_route(Host(name, name, "ssh")).config.get_options(False) == whole.get_options(False)


def test_a_mistake_is_named_by_its_own_file_and_line(home):
    (home / ".ssh/config").write_text("Host a\n  Port 1\nHost b\n  Port many\n")
    with pytest.raises(UnreachableError, match=f"{home}/.ssh/config line 4"):
        find_route(Host("b", "b", "ssh"))


def test_a_config_is_read_again_after_an_edit_and_without_a_temporary_folder(home, monkeypatch):
    for port in (1, 22):
        (home / ".ssh/config").write_text(f"Host a\n  Port {port}\n")
        assert find_route(Host("a", "a", "ssh")).port == port
    monkeypatch.setattr(tempfile, "tempdir", str(home / "missing"))
    assert find_route(Host("a", "a", "ssh")).port == 22
