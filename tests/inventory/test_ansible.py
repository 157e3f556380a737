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


def test_a_folder_needs_no_file_named_hosts(tmp_path, caplog):
    written(tmp_path, {"notes": "remember"})
    with pytest.raises(InputError, match="Is a directory"):
        by_name(tmp_path)
    written(tmp_path, {"notes": "", "01-gpu": "[gpu]\na"})
    assert list(by_name(tmp_path)) == ["a"]
    written(tmp_path, {"production.ini": "b", "more.toml": "[gpu.hosts.c]", "production.baseline.toml": ""})
    assert list(by_name(tmp_path)) == ["a", "b"]
    assert [each.partition(":")[0] for each in caplog.messages] == [f"{tmp_path}/more.toml was not read"]


@pytest.mark.parametrize(
    ("text", "users"),
    [("a\n; c\nb[1:2] # new", ["deploy"] * 3), ("a b, c", [None] * 3), ("root@a\npve1/200", ["root", None, None])],
)
def test_a_list_beside_group_vars(tmp_path, text, users):
    targets = by_name(written(tmp_path, {"list": text, "group_vars/all": "ansible_user: deploy"}))
    assert [each.host.user for each in targets.values()] == users


def test_a_group_may_be_named_defaults(tmp_path):
    assert by_name(written(tmp_path, {"hosts": "[defaults]\na ansible_port=2"}))["a"].groups == ("defaults",)


def test_variables_in_the_working_folder_rank_as_in_the_real_ansible(tmp_path, monkeypatch, caplog):
    hosts = "a\n[one]\nb\n[two:children]\none\n[three]\nc\n[four]\nd\ne ansible_user=inline\nf ansible_user=x\ng"
    places = (
        *("inventory/group_vars/all", "group_vars/all", "inventory/group_vars/one", "group_vars/two"),
        *("inventory/group_vars/three", "inventory/group_vars/four", "group_vars/four"),
        *("host_vars/f", "inventory/host_vars/g", "host_vars/g"),
    )
    files = {place: f"ansible_user: {place.replace('/', '.')}" for place in places}
    path = written(tmp_path, {"inventory/hosts.ini": hosts, **files})
    monkeypatch.chdir(tmp_path)
    theirs = json.loads(ansible("inventory", "-i", path, "--list"))["_meta"]["hostvars"]
    ours = {name: each.host.user for name, each in by_name(path).items()}
    assert ours == {name: theirs[name]["ansible_user"] for name in theirs}
    assert (ours["a"], ours["b"], ours["g"]) == ("group_vars.all", "group_vars.two", "host_vars.g")
    tmp_path.chmod(0o777)
    assert by_name(path)["a"].host.user == "inventory.group_vars.all"
    assert "anyone can write" in caplog.text


def test_the_environment_beats_ansible_cfg_and_no_variable(tmp_path, monkeypatch):
    config = "[defaults]\nremote_user = file\n[ssh_connection]\nssh_args = -p 9"
    path = written(tmp_path, {"hosts.ini": "a\nb ansible_user=root ansible_become=no", "ansible.cfg": config})
    variables = {"CONFIG": tmp_path, "REMOTE_USER": "me", "REMOTE_PORT": 2, "PRIVATE_KEY_FILE": "/id", "BECOME": 1}
    variables |= {"SSH_ARGS": "", "SSH_COMMON_ARGS": "-J hop", "SSH_EXTRA_ARGS": "-F /config"}
    for name, value in variables.items():
        monkeypatch.setenv(f"ANSIBLE_{name}", str(value))
    shared = {"port": 2, "identity_file": Path("/id"), "jump": "hop", "ssh_config": Path("/config")}
    assert by_name(path)["a"].host == Host("a", "a", user="me", sudo=True, **shared)
    assert by_name(path)["b"].host == Host("b", "b", user="root", **shared)
    monkeypatch.setenv("ANSIBLE_BECOME_METHOD", "su")
    assert not by_name(path)["a"].host.sudo


@pytest.mark.parametrize(
    ("kind", "login"), [("args", ("args", 2)), ("common_args", ("variable", 1)), ("extra_args", ("variable", 1))]
)
def test_only_ssh_args_beat_the_variables(tmp_path, kind, login):
    line = f"a ansible_user=variable ansible_port=1 ansible_ssh_{kind}='-o Port=2 -l args'"
    host = by_name(written(tmp_path, {"hosts": line}))["a"].host
    assert (host.user, host.port) == login


def test_another_ssh_is_not_dropped_in_silence(tmp_path, caplog):
    by_name(written(tmp_path, {"hosts": "a ansible_ssh_executable=/opt/wrapper\nb ansible_ssh_executable=ssh"}))
    assert "hosts: a: ansible_ssh_executable is not followed" in caplog.text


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
        (
            """-o ProxyCommand='ssh -o "UserKnownHostsFile /dev/null" -i ~/key b nc %h %p'""",
            {"ssh_options": ["ProxyCommand=ssh -oStrictHostKeyChecking=yes -i ~/key b nc %h %p"]},
        ),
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
