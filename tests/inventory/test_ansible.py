import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fleetcuda.errors import InputError
from fleetcuda.inventory import Host, load_inventory
from fleetcuda.inventory.ansible.ssh_args import keys_from
from fleetcuda.inventory.formats import read_source
from fleetcuda.inventory.writing import as_toml

SAMPLES = Path(__file__).parent / "ansible"
VAULT = "$ANSIBLE_VAULT;1.1;AES256\n3030\n"


def ansible(program, *arguments):
    command = [sys.executable, "-m", f"ansible.cli.{program}", *map(str, arguments)]
    variables = os.environ | {"ANSIBLE_HOME": os.path.dirname(os.environ["ANSIBLE_CONFIG"]), "LC_ALL": "C.UTF-8"}  # noqa: PTH120
    return subprocess.run(command, input="", env=variables, capture_output=True, text=True, check=True).stdout


def by_name(path):
    return {target.name: target for target in load_inventory(path).targets}


def written(folder, files):
    """The path of the first."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


@pytest.mark.parametrize("name", ["hosts.ini", "hosts.yml"])
def test_we_read_what_the_real_ansible_reads(name, tmp_path):
    listing = written(tmp_path, {"hosts.json": ansible("inventory", "-i", SAMPLES / name, "--list")})
    theirs, ours = json.loads(listing.read_text()), by_name(SAMPLES / name)

    def members(group):
        inner = [host for child in theirs[group].get("children", ()) for host in members(child)]
        return theirs[group].get("hosts", []) + inner

    assert {name for name in ours if "/" not in name} == set(members("all"))
    for host, variables in theirs["_meta"]["hostvars"].items():
        user = variables["ansible_user"]
        assert ours[host].host.user == (user["__ansible_unsafe"] if isinstance(user, dict) else user)
        assert ours[host].host.address == variables.get("ansible_host", host)
        assert ours[host].host.port == variables.get("ansible_ssh_port", variables["ansible_port"])
        groups = {group for group in theirs.keys() - {"_meta", "all", "ungrouped"} if host in members(group)}
        assert set(ours[host].groups) == groups
    assert {name: (each.host, set(each.groups)) for name, each in by_name(listing).items()} == {
        name: (each.host, set(each.groups)) for name, each in ours.items()
    }


def test_ini_and_yaml_give_these_hosts():
    targets = by_name(SAMPLES / "hosts.ini")
    assert targets == by_name(SAMPLES / "hosts.yml")
    behind = {"jump": "admin@bastion.example.com", "identity_file": Path("/keys/training")}
    assert targets["gpu03"].host == Host("gpu03", "gpu03", user="child", port=2203, sudo=True, **behind)
    assert targets["rack-b-2"].host == Host("rack-b-2", "rack-b-2", user="trainer", port=2222, **behind)
    assert (targets["pve1/201"].rack, targets["pve1/201"].host.address) == ("r2", "2001:db8::1")


@pytest.mark.parametrize("name", ["hosts.ini", "hosts.yml"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_however_it_was_saved_and_named(tmp_path, name, encoding):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "production").write_text((SAMPLES / name).read_text(), encoding=encoding, newline="\r\n")
    assert by_name(tmp_path / "production") == by_name(SAMPLES / name)


def test_a_folder_is_read_whole(tmp_path, monkeypatch):
    files = {"hosts": "[gpu]\na", "more.yml": "gpu: {hosts: b}", "hosts.orig": "c", "group_vars/gpu": "ansible_port: 2"}
    written(tmp_path, files)
    assert {name: each.host.port for name, each in by_name(tmp_path).items()} == {"a": 2, "b": 2}
    monkeypatch.chdir(tmp_path)
    assert load_inventory(Path()) == load_inventory(tmp_path)


def test_an_import_loses_nothing(tmp_path):
    text = as_toml(read_source(SAMPLES / "hosts.ini"), "imported")
    assert (
        load_inventory(written(tmp_path, {"new.toml": text})).targets == load_inventory(SAMPLES / "hosts.ini").targets
    )
    assert 'name = "gpu[01-02]"' in text


def test_ansible_cfg_stands_in_for_variables(tmp_path, monkeypatch):
    config = (
        "[defaults]\nremote_user = deploy ; ours\nprivate_key_file = keys/id\n[privilege_escalation]\nbecome = True"
    )
    path = written(tmp_path, {"hosts.ini": "a\nb ansible_user=root ansible_become=false", "ansible.cfg": config})
    monkeypatch.delenv("ANSIBLE_CONFIG")
    monkeypatch.chdir(tmp_path)
    logins = [(each.host.user, each.host.sudo, each.host.identity_file) for each in load_inventory(path).targets]
    assert logins == [("deploy", True, tmp_path / "keys/id"), ("root", False, tmp_path / "keys/id")]


@pytest.mark.parametrize(
    ("arguments", "keys"),
    [
        ("-J a,me@b:2", {"jump": "a,me@b:2"}),
        ("-oProxyJump=a -o 'ProxyJump b'", {"jump": "a"}),
        ("""-o ProxyCommand='ssh -q -l me b -p 2 -W "[%h]:%p" -o StrictHostKeyChecking=no'""", {"jump": "me@b:2"}),
        ("-C -o ControlMaster=auto -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null", {}),
        ("-F ssh.cfg -o UserKnownHostsFile=known", {"ssh_config": "ssh.cfg", "known_hosts": "known"}),
        ("-o ProxyCommand='ssh -i key -W %h:%p b'", {"ssh_options": ["ProxyCommand=ssh -i key -W %h:%p b"]}),
        (
            "-4 -o 'ProxyCommand=tsh proxy ssh %h'",
            {"ssh_options": ["AddressFamily=inet", "ProxyCommand=tsh proxy ssh %h"]},
        ),
    ],
)
def test_ssh_arguments(arguments, keys):
    assert keys_from(arguments) == keys


def test_what_only_the_systems_ssh_can_do_selects_it(tmp_path):
    path = written(tmp_path, {"hosts": "a ansible_ssh_common_args='-o PKCS11Provider=/lib/p.so'"})
    assert by_name(path)["a"].host == Host("a", "a", "openssh", ssh_options=("PKCS11Provider=/lib/p.so",))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"h.ini": "a\nb ansible_user='{{ who }}'"}, 'h.ini:2: ansible_user of b is a template, "{{ who }}"'),
        ({"h.ini": "a", "host_vars/a": "ansible_host: !vault |\n  x"}, "host_vars/a: ansible_host of a is encrypted"),
        ({"h.ini": "a", "group_vars/all": "ansible_become: '{% if x %}'"}, "ansible_become of a is a template"),
        ({"h.ini": "a", "group_vars/all.yml": VAULT}, "all.yml is encrypted with ansible-vault"),
        ({"h.yml": "all: {hosts: {a: {fleetcuda_python: ['{{ x }}']}}}"}, "fleetcuda_python of a is a template"),
        ({"h": VAULT}, "h is encrypted with ansible-vault"),
        ({"h.yml": "plugin: community.proxmox.proxmox"}, "the plugin community.proxmox.proxmox"),
        ({"h.py": "#!/usr/bin/python3\nhosts = ['a']"}, "is a program"),
        (
            {"h.json": '{"_meta": {"hostvars": {"a": {"ansible_port": "{{ x | int }}"}}}}'},
            "ansible_port of a is a temp",
        ),
        ({"h.json": '{"_meta": {"hostvars": {"a": {"ansible_user": "{{ ansible_user }}"}}}}'}, "is a template"),
    ],
)
def test_a_value_that_only_ansible_knows_is_never_guessed(tmp_path, files, message):
    with pytest.raises(InputError) as raised:
        load_inventory(written(tmp_path, files))
    assert message in str(raised.value)
    assert "JSON" in str(raised.value) and "ansible-inventory" in str(raised.value)


@pytest.mark.slow
def test_the_json_route_leads_past_a_real_vault(tmp_path):
    files = {
        "hosts.ini": "gpu01 ansible_host='{{ inventory_hostname }}.example.com'",
        "group_vars/all/vars.yml": "ansible_user: '{{ vault_user }}'",
        "group_vars/all/vault.yml": "vault_user: deploy",
        "password": "secret",
    }
    path, password = written(tmp_path, files), f"--vault-password-file={tmp_path}/password"
    ansible("vault", "encrypt", password, tmp_path / "group_vars/all/vault.yml")
    listing = written(tmp_path, {"hosts.json": ansible("inventory", "-i", path, "--list", password)})
    assert by_name(listing)["gpu01"].host == Host("gpu01", "gpu01.example.com", user="deploy")


def test_what_is_passed_over_is_said(tmp_path, caplog):
    hosts = "a ansible_become=yes ansible_become_method=su\nwin ansible_connection=winrm\nme ansible_connection=local"
    overridden = "\nb ansible_user='{{ x }}' fleetcuda_user=root"
    targets = by_name(written(tmp_path, {"hosts": hosts + overridden, "group_vars/all/vault.yml": VAULT}))
    assert [each.host for each in targets.values()] == [
        Host("a", "a"),
        Host("me", "me", "local"),
        Host("b", "b", user="root"),
    ]
    for words in ("vault.yml is encrypted", "a: ansible_become is not followed", "win: left out"):
        assert sum(words in each for each in caplog.messages) == 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("h", "[gpu]\na\n[gpus:vars]\nx=1", 'h:3: there is no group "gpus". Did you mean "gpu"?'),
        ("h", "[gpu:var]\nx=1", 'h:1: "var" is neither vars nor children. Did you mean "vars"?'),
        ("h", "[gpu]\na b", 'h:2: "b" should be written NAME=VALUE'),
        ("h", "[gpu]\na x='", "h:2: No closing quotation"),
        ("h", "[gpu]\ngpu[9:1]", "runs backwards"),
        ("h", "[gpu]\ngpu[1:999][1:999]", "the limit"),
        ("h", "[a]\nx\n[a:children]\nb\n[b:children]\na", "groups hold each other"),
        ("h", "a ansible_port=ssh", "h: a: port: should be a valid integer"),
        ("h", "a ansible_host=-oProxyCommand=x", "is not a host name or IP address"),
        ("h", "a ansible_become=maybe", 'ansible_become is "maybe"'),
        ("h", "a fleetcuda_rak=r1", 'rak: unknown key. Did you mean "rack"?'),
        ("h", "a ansible_ssh_common_args=-Z", "h:1: ansible_ssh_common_args: option -Z not recognized"),
        ("h.ini", "[gpu]", "no hosts"),
        ("h.yml", "gpu:\n  host:\n    a:", 'Did you mean "hosts"?'),
        ("h.yml", "gpu:\n\thosts:", "h.yml:2:1: not valid YAML"),
        ("h.yml", "a: &a {children: {a: *a}, hosts: x}", "groups hold each other"),
        ("h.yml", "a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("h.json", '{"gpu": {"hosts": ["a"', "not valid JSON"),
        ("h.json", '{"gpu": {"hosts": [1]}}', "should be a list of names"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    with pytest.raises(InputError) as raised:
        load_inventory(written(tmp_path, {name: text}))
    assert message in str(raised.value)
