"""ClusterShell's files and messages. tests/rack has the gateways."""

import os
import subprocess

import pytest
from ClusterShell.Communication import StdOutMessage

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host
from fleetcuda.remote import Fleet, Settings
from fleetcuda.remote.clustershell import topology, wire
from fleetcuda.remote.clustershell.config import Clush
from fleetcuda.remote.clustershell.topology import Topology, chains
from tests.lab.gateways import CONTROLLER, write_topology
from tests.support.cli import fleetcuda
from tests.support.sshd import SSH

ROUTES = f"[routes]\n{CONTROLLER}: gw[1-2]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERSHELL_CFGDIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_routes_however_the_file_was_saved(folder, encoding):
    text = f"{ROUTES}gw[1-2]: gpu[01-04],sub  # rack 1\ngw1: 'own'\nsub: deep.example.com\n"
    (folder / "topology.conf").write_text(text, encoding, newline="\r\n")
    route = Topology(None).route
    assert route(Host("gw2", "gw2")) == ()
    assert route(Host("gpu03", "gpu03.example.com")) == (("gw1", "gw2"),)
    assert route(Host("own", "own")) == (("gw1",),)
    assert route(Host("deep", "deep.example.com")) == (("gw1", "gw2"), ("sub",))


def test_the_last_gateways_prefer_different_chains():
    assert chains((("a", "b"), ("x", "y"))) == [[("a", "x"), ("b", "x")], [("b", "y"), ("a", "y")]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "No such file"),
        ("", "there is no [routes] section"),
        ("gw: gpu\n", "File contains no section headers"),
        (f"{ROUTES}gw1\n", "[line 3]"),
        (f"{ROUTES}gw1: gpu[1-\n", "gpu[1-"),
        (f"{ROUTES}gw1: @no-such-source:group\n", "no-such-source"),
        (f"{ROUTES}gw1: gpu1\ngw2: gpu1\n", "gateways that share hosts share a line"),
        ("[routes]\nelsewhere: gw1\n", f'no route starts at this machine: add a line like "{CONTROLLER}: '),
    ],
)
def test_a_bad_topology(folder, text, said):
    if text is not None:
        (folder / "own.conf").write_text(text)
    with pytest.raises(InputError, match=f"^{folder}/own.conf: ") as raised:
        Topology(folder / "own.conf")
    assert said in str(raised.value)


def test_no_topology_anywhere(folder, monkeypatch):
    monkeypatch.setattr(topology, "config_paths", lambda name: [folder / "etc" / name, folder / name])
    with pytest.raises(InputError, match=f"needs a topology: write {folder}/etc/topology.conf or "):
        Topology(None)


def test_a_bad_topology_ends_a_command_before_it_connects(folder):
    (folder / "lab.toml").write_text('[[hosts]]\nname = "a"\ntransport = "clustershell"\ntopology = "none.conf"\n')
    result = fleetcuda("survey", folder / "lab.toml")
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{folder}/none.conf: No such file" in result.stderr


@pytest.mark.parametrize(
    ("keys", "settings", "clush", "said"),
    [
        ({"jump": "bastion"}, {}, "", "a has a jump host"),
        ({}, {"accept_new_host_keys": True}, "", "cannot record keys on gateways"),
        ({}, {}, "connect_timeout: soon", r"clush.conf cannot be used: .*connect_timeout"),
        ({}, {}, "ssh_options: '", "clush.conf cannot be used: No closing quotation"),
    ],
)
async def test_what_a_tree_cannot_honour_is_refused(folder, keys, settings, clush, said):
    write_topology(folder / "topology.conf", ["gw", "gw: a"])
    (folder / "clush.conf").write_text(f"[Main]\n{clush}\n")
    async with Fleet(Settings(**settings)) as fleet:
        with pytest.raises(InputError, match=said):
            await fleet.prepare([Host("a", "a", "clustershell", **keys)])


def test_an_inventory_with_a_jump_host_is_not_valid(folder):
    (folder / "lab.toml").write_text('[[hosts]]\nname = "a"\ntransport = "clustershell"\njump = "bastion"\n')
    result = fleetcuda("validate", folder / "lab.toml")
    assert result.returncode == 2 and "jump does not go with" in result.stderr


def test_validate_warns_of_hosts_without_a_route(folder):
    routes = write_topology(folder / "topology.conf", ["gw", "gw: a[1-2]"])
    (folder / "lab.toml").write_text('[[hosts]]\nname = "a[1-4]"\ntransport = "clustershell"\n')
    result = fleetcuda("validate", folder / "lab.toml")
    assert (result.returncode, result.stderr) == (0, f"warning: a[3-4]: no route in {routes} leads to it\n")


def test_validate_takes_the_transport_that_other_commands_would(folder):
    routes = write_topology(folder / "topology.conf", ["gw", "gw: a1"])
    result = fleetcuda("validate", "--hosts", "a[1-2]", "-v", FLEETCUDA_TRANSPORT="clustershell")
    assert result.stderr.splitlines() == [
        *(f"+ {name}: {name}, by ClusterShell's tree" for name in ("a1", "a2")),
        f"warning: a2: no route in {routes} leads to it",
    ]


@pytest.mark.skipif(not SSH, reason="OpenSSH's client is not installed")
def test_what_ssh_makes_of_the_options(folder):
    lax = "-oStrictHostKeyChecking=no"
    options = f"{lax} -F /missing -p 1 -oCompression=yes"
    (folder / "clush.conf").write_text(f"[Main]\nssh_path: {SSH} {lax}\nssh_user: clush\nssh_options: {options}\n")
    own = (lax[2:], "HostKeyAlias=alias")
    host = Host("a", "a.example.com", user="ann", port=2222, ssh_config=os.devnull, ssh_options=own)
    clush = Clush.load(7)

    def settings(program, *arguments):
        printed = subprocess.run([program, "-G", *arguments[:-1]], capture_output=True, text=True, check=True).stdout
        return set(printed.splitlines())

    everywhere = {"stricthostkeychecking true", "compression yes", "connecttimeout 7"}
    assert settings(*clush.to_host(host)) > everywhere | {"user ann", "port 2222", "hostkeyalias alias"}
    assert settings(*clush.to_gateways(host), "gw", "true") > everywhere | {"user clush", "port 1"}


def test_a_gateway_cannot_run_code_on_the_controller(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    data = b"welcome <to> the gateway\n<channel>" + b"".join(StdOutMessage("a", x, 2).xml() for x in (b"hi", Trap()))
    inbox = wire.Inbox()
    _, honest, hostile = (message for byte in data for message in inbox.messages(bytes([byte])))
    assert wire.line_of(honest) == b"hi"
    with pytest.raises(wire.ProtocolError):
        wire.line_of(hostile)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("start", [b"", b'<channel><message type="OUT" msgid="1" srcid="2" nodes="a">'])
def test_a_message_without_an_end_is_not_kept(start):
    inbox = wire.Inbox()
    with pytest.raises(wire.ProtocolError, match="without an end"):
        for data in (start, *[b"A" * 65536] * 17):
            list(inbox.messages(data))


def test_the_engine_is_loaded_only_when_used(folder):
    (folder / "lab.toml").write_text('[[hosts]]\nname = "here"\ntransport = "local"\n')
    loaded = fleetcuda("exec", folder / "lab.toml", "--", "true", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "fleetcuda.remote.fleet" in loaded
    assert "ClusterShell.Communication" not in loaded and "remote.clustershell" not in loaded
