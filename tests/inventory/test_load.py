from pathlib import Path

import pytest

from fleetcuda.errors import InputError
from fleetcuda.inventory import load_inventory
from fleetcuda.resources import PACKAGE

CLEAN = """# café
name = "lab"
[defaults]
user = "root"
port = 2222
identity_file = "keys/fleet"

[[hosts]]
name = "gpu[08-10]"
address = "{name}.example.com"
rack = "1"
groups = ["inference"]

[[hosts]]
name = "pve1"
user = "admin"
sudo = true
groups = ["nodes"]
gpu_arch = "12.0"
containers = [200, { id = 201, groups = ["web"], services = ["vllm"], gpu_arch = "9.0" }]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "inventory.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_inventory(path)

    return load


def test_defaults_ranges_and_containers(load, tmp_path):
    targets = {target.name: target for target in load(CLEAN).targets}

    assert list(targets) == ["gpu08", "gpu09", "gpu10", "pve1", "pve1/200", "pve1/201"]
    gpu = targets["gpu09"].host
    assert (gpu.address, gpu.user, gpu.port) == ("gpu09.example.com", "root", 2222)
    assert gpu.identity_file == tmp_path / "keys/fleet"
    assert (targets["pve1"].host.address, targets["pve1"].host.user) == ("pve1", "admin")
    assert (targets["pve1/200"].gpu_arch, targets["pve1/200"].groups) == (("12.0",), ("nodes",))
    assert (targets["pve1/201"].gpu_arch, targets["pve1/201"].groups) == (("9.0",), ("nodes", "web"))


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r")),
        *(CLEAN.replace('"12.0"', arch) for arch in ("12.0", "12", "120", '"sm_120"', '"SM_120a"', '["12.0f"]')),
        CLEAN.replace("2222", '"2222"'),
        CLEAN.replace("[200,", '["200",'),
        CLEAN.replace('"1"', "1"),
        CLEAN.replace("true", '"yes"'),
        CLEAN.replace('["inference"]', '"inference"').replace('["vllm"]', '"vllm"'),
        CLEAN.replace('"pve1"', '" pve1 "'),
        CLEAN.replace(" = ", "\xa0=\xa0", 5),
        "version = 1\n" + CLEAN,
    ],
    ids=range(21),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize("containers", ["[200, 201]", '"200, 201"', '"200-201"', '"[200-201]"', '["200-201"]'])
def test_ways_to_list_containers(load, containers):
    targets = load(f'[[hosts]]\nname = "pve"\ncontainers = {containers}').targets
    assert [target.container for target in targets] == [None, 200, 201]


def test_padding_follows_the_first_number(load):
    assert [each.name for each in load('[[hosts]]\nname = "gpu[01-100]"').targets][8::91] == ["gpu09", "gpu100"]


def test_two_ranges_pair_in_the_order_written(load):
    targets = load('[hosts]\nname = "b,a[3,1]"\naddress = "h[1-3].example.com"').targets
    assert [(each.name, each.host.address[:2]) for each in targets] == [("b", "h1"), ("a3", "h2"), ("a1", "h3")]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("rack =", "rak =", ':11: hosts[1].rak: unknown key. Did you mean "rack"?'),
        ('groups = ["nodes"]', "group = 1", ':18: hosts[2].group: unknown key. Did you mean "groups"?'),
        ("[defaults]", "[default]", ':3: default: unknown key. Did you mean "defaults"?'),
        ("services", "service", ':20: hosts[2].containers[2].service: unknown key. Did you mean "services"?'),
        (
            "sudo = true",
            'transport = "locl"',
            ':17: hosts[2].transport: "locl" is not one of ssh, openssh, clustershell, local. Did you',
        ),
        ("2222", "99999", ":5: defaults.port: should be less than or equal to 65535, but is 99999"),
        ("2222", "true", ":5: defaults.port: should be a number"),
        ('"root"', "root", ":4:8: not valid TOML: Invalid value. Text needs quotes"),
        ('"root"', "\u201croot\u201d", "Use plain quotes"),
        ('name = "pve1"', "", ':14: hosts[2]: "name" is missing'),
        ('"pve1"', '"gpu09"', ':14: hosts[2]: duplicate name "gpu09", already in hosts[1]'),
        ("[200,", "[201,", 'duplicate name "pve1/201"'),
        ("[200,", '["al",', 'Did you mean "all"?'),
        ("id = 201, ", "", "needs an id"),
        ("08-10", "10-08", "runs backwards"),
        ("08-10]", "08-10", "unmatched bracket"),
        ("08-10", "1-999999999999", "the limit is 100,000"),
        ("08-10", "1-1000][1-1000", "the limit is 100,000"),
        ('"pve1"', '"pve[1-50000]"', "150,003 targets; the limit is 100,000"),
        ('"pve1"', '"-oProxyCommand=x"', "is not a host name"),
        ("{name}.example.com", "a[1-2].example.com", "2 addresses for 3 names"),
        ("{name}.example.com", "a.example.com:22", "give that as port = 22"),
        ('"12.0"', '"blackwell"', "is not a compute capability"),
        ('name = "lab"', "version = 3", "format version 3"),
    ],
)
def test_a_mistake_gets_file_place_and_cause(load, before, after, message):
    with pytest.raises(InputError, match=r"inventory\.toml") as raised:
        load(CLEAN.replace(before, after))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no hosts"), (b"#" * ((16 << 20) + 1), "16 MiB"), (bytes(range(256)), "inventory.toml:1")],
    ids=["empty", "huge", "binary"],
)
def test_files_that_are_no_inventory(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("path", [*Path(__file__).parents[2].glob("inventories/*"), PACKAGE / "inventory/starter.toml"])
def test_the_shipped_inventories_load(path):
    assert load_inventory(path).targets
