"""Plain lists of hosts, --hosts, and writing inventories."""

import json
import tomllib
from pathlib import Path

import pytest

from fleetcuda import api
from fleetcuda.inventory import Host, Selection, load_inventory
from fleetcuda.inventory.formats import read_source
from fleetcuda.inventory.proxmox import parse_cluster
from fleetcuda.inventory.writing import as_toml
from fleetcuda.operations.discovering import cluster_entries


def selected(inventory):
    return [target.name for target in inventory.targets if Selection().selects(target)]


@pytest.mark.parametrize(
    ("hosts", "names"),
    [
        ("gpu[01-02,04]", ["gpu01", "gpu02", "gpu04"]),
        ("gpu[09:10], a;b a", ["gpu09", "gpu10", "a", "b"]),
        ("192.0.2.[1-2]", ["192.0.2.1", "192.0.2.2"]),
        ("pve1/200,pve1/[201-202]", ["pve1/200", "pve1/201", "pve1/202"]),
        ("pve1/200,pve1,pve1/201", ["pve1", "pve1/200", "pve1/201"]),
        ("pve1/*", []),
    ],
)
def test_names(hosts, names):
    assert selected(api.load(hosts=hosts)) == names


def test_users_ports_and_addresses():
    assert [target.host for target in api.load(hosts="root@a:2222,me@[2001:db8::1]:22,::1").targets] == [
        Host("a", "a", user="root", port=2222),
        Host("2001:db8::1", "2001:db8::1", user="me", port=22),
        Host("0::1", "::1"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "# rack 1\r\ngpu01\r\n\r\n gpu02  # new\r\n",
        '"gpu01",\n"gpu02",\n',
        "gpu01 gpu02",
        "; gpu09 is broken, rc=1\ngpu01\n ;gpu03\ngpu02",
    ],
)
def test_a_file_of_names(tmp_path, text):
    (tmp_path / "hosts.txt").write_text(text, encoding="utf-16")
    assert selected(load_inventory(tmp_path / "hosts.txt")) == ["gpu01", "gpu02"]


@pytest.mark.parametrize("text", ["# \x1b[1mrack 1\x1b[0m\ngpu01\n", "gpu01\r\n# end\x1a"])
def test_a_control_character_in_a_comment_does_no_harm(tmp_path, text):
    (tmp_path / "hosts.txt").write_text(text)
    assert selected(load_inventory(tmp_path / "hosts.txt")) == ["gpu01"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l", "hostname,ip,user\ngpu01,192.0.2.1,root", "l:1: this is the heading of a table"),
        ("l", '"Name"\n"gpu01"', "l:1: this is the heading of a table"),
        ("l", "gpu01,192.0.2.1,root", 'is "192.0.2.1" a second host, or an address for gpu01?'),
        ("l", "gpu01 2001:db8::1", "or an address for gpu01?"),
        ("l.csv", "gpu01,r1\ngpu02,r2", "several columns"),
        ("l", "Host gpu01\n  HostName gpu01.example.com", "l:1: this is an SSH config"),
        ("l", "gpu01 ssh-ed25519 AAAA", "a host key"),
        ("l", "gpu01\ngpu02 ; is broken", 'l:2: does ";" start a comment'),
    ],
)
def test_no_host_is_invented(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(api.InputError) as raised:
        api.load(tmp_path / name)
    assert message in str(raised.value)


@pytest.mark.parametrize("word", ["gpu[01-02]", "gpu01", "root@gpu", "pve1/200"])
def test_hosts_in_place_of_a_file_get_a_hint(word):
    with pytest.raises(api.InputError, match="To name hosts, write --hosts"):
        api.load(word)


@pytest.mark.parametrize(
    ("text", "names"),
    [("a\n[gpu]\nb", ["a", "b"]), ('hosts = [{ name = "a" }, { name = "b", groups = "all" }]', ["b"])],
)
def test_all_is_every_target_unless_the_name_is_taken(tmp_path, text, names):
    (tmp_path / "fleet").write_text(text)
    assert [each.name for each in api.load(tmp_path / "fleet").targets if Selection(["all"]).selects(each)] == names


def test_toml_needs_no_suffix(tmp_path):
    (tmp_path / "fleet").write_text('[defaults]\nuser = "root"\n[[hosts]]\nname = "a"')
    assert load_inventory(tmp_path / "fleet").targets[0].host.user == "root"


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        (" ", "--hosts is empty"),
        (",", "no hosts"),
        ("gpu[01-", "unmatched bracket"),
        ("-oProxyCommand=x", "is not a host name"),
        ("a:ssh", "port: should be a valid integer"),
        ("a:1,a:2", "named with two ports"),
        ("pve1/web", "neither a container id"),
        ("192.0.2.1 gpu01", 'is "gpu01" a second host, or a name for 192.0.2.1?'),
        ("n[1-999999]", "the limit"),
    ],
)
def test_mistakes_are_named(hosts, message):
    with pytest.raises(api.InputError) as raised:
        api.load(hosts=hosts)
    assert message in str(raised.value)


def test_a_long_list_is_found_again_and_has_one_history(tmp_path, monkeypatch):
    first = api.load(hosts=",".join(f"node-{number}x.example.com" for number in range(400)))
    monkeypatch.chdir(tmp_path)
    assert load_inventory(Path(first.locator)) == first


@pytest.mark.parametrize(
    ("text", "tables"),
    [
        ("gpu[01:12]", 1),
        ("b\na\nc10\nc9", 1),
        ("\n".join(f"n{i} ansible_host=192.0.2.{i + 10}" for i in range(4)), 1),
        ("n1 ansible_host=n1.example.com\nn2 ansible_host=n2.example.com", 1),
        ("n1 ansible_host=192.0.2.9\nn2 ansible_host=192.0.2.1\nn3", 3),
        ("a fleetcuda_health=\"{'web.app': 'curl \\\"x\\\"'}\" fleetcuda_containers=all\nb", 2),
    ],
)
def test_an_import_is_folded_and_keeps_every_host_in_its_place(tmp_path, text, tables):
    (tmp_path / "hosts.ini").write_text(text)
    (tmp_path / "new.toml").write_text(written := as_toml(read_source(tmp_path / "hosts.ini"), "line\nbreak"))
    assert load_inventory(tmp_path / "new.toml").targets == load_inventory(tmp_path / "hosts.ini").targets
    assert len(tomllib.loads(written)["hosts"]) == tables


@pytest.mark.parametrize(
    ("asked", "by_ip", "other"),
    [
        ("pve1", False, "pve2"),
        ("pve1.example.com", False, "pve2.example.com"),
        ("pve1.example.com", True, "192.0.2.2"),
        ("192.0.2.1", False, "192.0.2.2"),
        ("cluster.example.com", False, "192.0.2.2"),
    ],
)
def test_the_other_nodes_of_a_cluster_are_reached_like_the_first(asked, by_ip, other):
    members = json.dumps({"nodelist": {"pve1": {"ip": "192.0.2.1"}, "pve2": {"ip": "192.0.2.2"}}})
    cluster = parse_cluster(f"here\tpve1\nmembers\t{members}\nnode\tpve1\nnode\tpve2\n")
    entries = cluster_entries(cluster, Host(asked, asked, user="admin", sudo=True), by_ip=by_ip)
    logins = [(each.checked().address, each.checked().user, each.checked().sudo) for each in entries]
    assert logins == [(asked, "admin", True), (other, "admin", True)]
