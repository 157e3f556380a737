"""The practice rack, as an operator sees it."""

import csv

import pytest

from tests.support.cli import codes, fleetcuda, surveyed


def test_each_incident_gets_its_true_cause_and_healthy_targets_none(rack):
    targets = surveyed(rack.inventory)

    assert {
        name: (each["status"], [finding["code"] for finding in each["findings"]]) for name, each in targets.items()
    } == {
        **dict.fromkeys(["gpu01", "gpu02", "gpu03", "pve1", "pve1/203"], ("ok", [])),
        "gpu04": ("error", ["headers-missing"]),
        "gpu05": ("error", ["nvcc-not-found"]),
        "gpu06": ("error", ["torch-toolkit-mismatch"]),
        "pve1/200": ("error", ["header-version-mismatch", "link-libraries-missing"]),
        "pve1/201": ("error", ["compiler-parts-mismatch", "link-libraries-missing"]),
        "pve1/202": ("error", ["link-libraries-missing"]),
        "pve1/204": ("stopped", []),
    }
    assert "cuda-12.4" not in str(targets), "the node's CUDA_HOME must not leak into its containers"
    assert targets["pve1"]["facts"]["python"] == [], "a node does not own its containers' processes"


@pytest.mark.parametrize(
    ("limit", "exit_code", "names"),
    [
        ("gpu01,pve1/[203-204]", 0, ["gpu01", "pve1/203", "pve1/204"]),
        ("pve1,!pve1/[201-204]", 1, ["pve1", "pve1/200"]),
        ("pve1/999", 2, []),
    ],
)
def test_limit_reaches_into_nodes(rack, limit, exit_code, names):
    result = fleetcuda("survey", rack.inventory, "--limit", limit, "--format", "csv")
    assert (result.returncode, [row["target"] for row in csv.DictReader(result.stdout.splitlines())]) == (
        exit_code,
        names,
    )


def test_the_table_folds_and_fits(rack):
    output = fleetcuda("survey", rack.inventory, COLUMNS="80", NO_COLOR="1").stdout
    table = output.partition("\n\n")[0].splitlines()
    assert max(map(len, table)) <= 80 and "\x1b" not in output
    assert table[-2].split()[:2] == ["gpu[01-03],pve1/203", "ok"]


def test_show_is_about_the_node_alone(rack):
    result = fleetcuda("show", rack.inventory, "pve1")
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "pve1  ok")


def test_containers_by_id(rack, tmp_path):
    inventory = tmp_path / "inventory.toml"
    inventory.write_text(rack.inventory.read_text().replace('"all"', "[202, 204, 999]"))

    targets = surveyed(inventory, "--limit", "pve1/*")

    assert codes(targets["pve1/202"]) == ["link-libraries-missing"]
    assert targets["pve1/204"]["status"] == "stopped"
    assert "no such container" in targets["pve1/999"]["reason"]
