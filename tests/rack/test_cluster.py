"""A Proxmox cluster: discovering it, and containers that move."""

import json
import tomllib

import pytest

from tests.support.cli import fleetcuda

MEMBERS = {"nodename": "pve1", "nodelist": {"pve1": {"ip": "192.0.2.1"}, "pve2": {"ip": "192.0.2.2"}}}
CONFIGS = {
    "pve2/lxc/300": "#see /dev/nvidia0\nhostname: web\ntags: prod;web\n\n[before]\ndev0: /dev/nvidia0\n",
    "pve2/lxc/301": "dev0: path=/dev/nvidia0,gid=44\n",
    "pve2/lxc/302": "lxc.cgroup2.devices.allow = c 195:* rwm\n",
    "pve2/lxc/303": "dev0: /dev/dri/renderD128\n",
    "pve2/lxc/900": "template: 1\n",
    "gone/lxc/400": "hostname: old\n",
}


@pytest.fixture
def cluster(new_rack):
    """Every node has the files of all, as under Proxmox."""
    for name in ("pve1", "pve2"):
        node = new_rack.add_node(name)
        node.write("/etc/pve/.members", json.dumps(MEMBERS, indent=1))
        for path, text in CONFIGS.items():
            node.write(f"/etc/pve/nodes/{path}.conf", text)
    new_rack.add_container("pve1", 200)
    new_rack["pve2"].write("/etc/pve/nodes/pve1/lxc/200.conf", new_rack["pve1"].check("cat /etc/pve/lxc/200.conf"))
    return new_rack


def test_discover_and_then_a_container_that_has_moved(cluster, tmp_path):
    home = cluster.home(tmp_path)
    result = fleetcuda("discover", "root@pve1", "-o", "cluster.toml", cwd=tmp_path, **home)
    assert "2 nodes and 5 containers; 3 with GPU devices" in result.stderr
    gpu = {"groups": ["gpu"]}
    assert tomllib.loads((tmp_path / "cluster.toml").read_text()) == {
        "version": 1,
        "defaults": {"user": "root"},
        "hosts": [
            {"name": "pve1", "containers": ["all", {"id": 200, **gpu}]},
            {
                "name": "pve2",
                "containers": [
                    "all",
                    {"id": 300, "groups": ["prod", "web"]},
                    {"id": 301, **gpu},
                    {"id": 302, **gpu},
                    303,
                ],
            },
        ],
    }

    cluster["pve1/200"].stop()
    cluster["pve1"].check("mv /etc/pve/lxc/200.conf /etc/pve/nodes/pve2/lxc/")
    result = fleetcuda("survey", "cluster.toml", "-l", "pve1/200", "--format", "json", cwd=tmp_path, **home)
    (moved,) = json.loads(result.stdout)["targets"]
    assert (moved["status"], moved["reason"], result.returncode) == ("unreachable", "has moved to node pve2", 3)


@pytest.mark.slow
def test_a_clusters_table_with_one_command_and_no_file(cluster, tmp_path):
    (tmp_path / "here").mkdir()
    result = fleetcuda("discover", "pve2", "--survey", cwd=tmp_path / "here", **cluster.home(tmp_path))
    assert "pve1/200" in result.stdout.partition("\n\n")[0]
    assert list((tmp_path / "here").iterdir()) == []


@pytest.mark.slow
def test_what_is_no_cluster_or_is_gone(cluster, tmp_path):
    cluster.add_host("gpu01")
    home = cluster.home(tmp_path)
    result = fleetcuda("discover", "gpu01", "-o", tmp_path / "new.toml", **home)
    assert (result.returncode, "not a Proxmox node" in result.stderr) == (3, True)
    assert not (tmp_path / "new.toml").exists()
    assert fleetcuda("discover", "pve1", "-o", cluster.inventory, **home).returncode == 2
    assert "no such container" in fleetcuda("exec", "--hosts", "pve1/777", "--", "true", **home).stdout
