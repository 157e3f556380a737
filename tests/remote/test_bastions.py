"""The hosts that must never be rebooted, because others are reached through them. Nothing here connects."""

import socket

import pytest

from fleetcuda.inventory import Host
from fleetcuda.remote.bastions import bastions_among

FLEET = ("gate", "gpu01", "gpu02")


@pytest.mark.parametrize(
    ("keys", "config", "expected"),
    [
        ({}, "", set()),
        ({"jump": "ops@gate.example.com:2222"}, "", {"gate"}),
        ({"jump": "outer.example.com,gate"}, "", {"gate"}),
        ({"jump": "outer.example.com"}, "", set()),
        ({"ssh_options": ("-J", "gate")}, "", {"gate"}),
        ({}, "Host gpu*\n ProxyJump gate.example.com", {"gate"}),
        ({}, "Host gpu*\n ProxyJump door\nHost door\n HostName gate.example.com", {"gate"}),
        ({}, "Host gpu*\n ProxyCommand ssh -W %h:%p gate.example.com", {"gate"}),
    ],
)
def test_jump_hosts(tmp_path, keys, config, expected):
    (file := tmp_path / "config").write_text(f"{config}\n")
    hosts = [
        Host(name, address=f"{name}.example.com", ssh_config=file, **(keys if name != "gate" else {})) for name in FLEET
    ]

    assert bastions_among(hosts) == expected


def test_a_gateway_of_clustershell(tmp_path):
    (file := tmp_path / "topology.conf").write_text(
        f"[routes]\n{socket.gethostname().partition('.')[0]}: gate\ngate: gpu[01-02]\n"
    )
    hosts = [Host(name, transport="clustershell", address=f"{name}.example.com", topology=file) for name in FLEET]

    assert bastions_among(hosts) == {"gate"}
