from datetime import datetime, timedelta

import pytest

from fleetcuda.facts import RunMark
from tests.support.nights import INVENTORY, START, changed, seen, upgraded_nvvm, with_gap, with_kernel

NVVM = "python /srv/venv: nvidia-nvvm"


def test_the_first_run_records_and_says_so(site):
    site.fleet["gpu04"] = seen("gpu04")
    first = site.drift()
    assert first.code == 0
    assert "First run: 6 targets recorded" in first.out
    assert "headers-missing" in first.out


def test_a_quiet_night(recorded):
    night = recorded.night()
    assert (night.code, night.json["schema"], night.json["changes"], night.json["unseen"]) == (0, 1, [], [])
    assert "No changes since 2026-03-02 03:00" in recorded.drift().out
    silent = recorded.drift("--quiet")
    assert (silent.code, silent.out, silent.err) == (0, "", "")


def test_an_upgrade_is_told_once_with_its_consequence_and_its_fix(recorded):
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    night = recorded.drift("--quiet")
    assert night.code == 1
    assert "changed  pve1/203  builds there now fail" in night.out
    assert f"{NVVM}  13.0.88 -> 13.2.78" in night.out
    assert "/srv/venv/bin/python -m pip install 'cuda-toolkit[" in night.out
    assert recorded.night().code == 0

    recorded.fleet["pve1/203"] = seen("pve1-203")
    mended = recorded.drift()
    assert mended.code == 1
    assert mended.out.startswith("No error is left on pve1/203.\n")
    assert "resolved\n  pve1/203\n    compiler-parts-mismatch is gone; no error is left" in mended.out
    assert "(resolved)" in recorded.run("history").out


def test_targets_that_changed_alike_are_told_together(recorded):
    for name in ("gpu01", "gpu02", "gpu03"):
        recorded.fleet[name] = with_kernel(seen("gpu01"), "6.9.1")
    out = recorded.drift("--quiet").out
    assert "changed  gpu[01-03]" in out
    assert out.count("6.8.0 -> 6.9.1") == 1


@pytest.mark.parametrize("look", [["survey"], ["drift", "--dry-run"], ["diff", "today", "now"]])
def test_a_look_during_the_day_swallows_nothing(recorded, look):
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    assert recorded.run(*look).code == 1
    assert recorded.changes()["pve1/203", NVVM] == ("13.0.88", "13.2.78")


def test_an_unreachable_target_is_unseen_and_then_compared_with_its_last_known_state(site):
    site.fleet["gpu04"] = seen("gpu04")
    site.night()
    site.fleet["gpu04"] = "connection refused"
    for is_new in (True, False):
        night = site.night()
        assert (night.code, night.json["changes"], night.json["unseen"]) == (3, [], ["gpu04"])
        (details,) = night.json["unseen_details"]
        assert (datetime.fromisoformat(details["since"]), details["new"]) == (START, is_new)
    assert "unseen since 2026-03-01 03:00: connection refused" in site.drift().out

    site.fleet["gpu04"] = with_kernel(seen("gpu04"), "6.9.1")
    back = site.night().json
    assert back["returned"] == ["gpu04"]
    assert [(each["key"], each["before"], each["after"]) for each in back["changes"]] == [("kernel", "6.8.0", "6.9.1")]


def test_a_section_that_timed_out_is_unseen(recorded):
    recorded.fleet["gpu01"] = seen("gpu01", without=("toolkits",))
    night = recorded.drift()
    assert night.code == 3
    assert "answered, but with its toolkits unseen since 2026-03-01 03:00: timed out" in night.out
    recorded.fleet["gpu01"] = "connection refused"
    assert recorded.night().json["unseen_details"][0]["new"]


def test_a_target_that_was_never_reached_is_recorded_when_it_is(site):
    site.fleet["gpu01"] = "connection refused"
    first = site.drift()
    assert (first.code, "never seen" in first.out) == (3, True)
    site.fleet["gpu01"] = seen("gpu04")
    night = site.night()
    assert night.json["first_seen"] == ["gpu01"]
    assert all(change["key"].startswith("finding ") for change in night.json["changes"]), "only its errors are news"
    assert night.code == 1


@pytest.mark.parametrize("node", ["connection refused", with_gap(seen("pve1"), "containers", "pct hung")])
def test_containers_behind_a_node_that_cannot_list_them_are_unseen(recorded, node):
    fleet = dict(recorded.fleet)
    recorded.fleet = {name: sight for name, sight in fleet.items() if "/" not in name} | {"pve1": node}
    night = recorded.night()
    assert (night.code, night.json["changes"], night.json["unseen"]) == (3, [], ["pve1", "pve1/203"])
    recorded.fleet = fleet
    back = recorded.night()
    assert (back.code, back.json["returned"], back.json["unseen"]) == (0, ["pve1", "pve1/203"], [])


def test_a_container_that_stops_is_unseen_but_no_failure(recorded):
    recorded.fleet["pve1/203"] = None
    night = recorded.night()
    assert (night.code, night.json["changes"], night.json["unseen"]) == (0, [], ["pve1/203"])


def test_containers_that_are_made_or_destroyed_are_changes(recorded):
    recorded.fleet["pve1/300"] = recorded.fleet.pop("pve1/203")
    assert recorded.changes() == {
        ("pve1/203", "container"): ("present", None),
        ("pve1/300", "container"): (None, "present"),
    }
    assert recorded.changes() == {}


def test_editing_the_inventory_is_no_drift(recorded):
    recorded.inventory.write_text(INVENTORY.replace("01-04", "02-05"))
    recorded.fleet["gpu05"] = seen("gpu05")
    night = recorded.night()
    assert (night.code, night.json["unseen"], night.json["first_seen"]) == (0, [], ["gpu05"])


def test_a_limit_leaves_the_other_targets_for_the_next_run(recorded):
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    limited = recorded.night("--limit", "gpu01")
    assert (limited.code, limited.json["unseen"]) == (0, [])
    assert ("pve1/203", NVVM) in recorded.changes()
    with recorded.history() as history:
        assert [sum(night.statuses.values()) for night in history.nights()] == [7, 7, 7]


def test_ignored_keys_are_no_changes(recorded):
    recorded.configure('[drift]\nignore = ["kern*"]')
    recorded.fleet["gpu01"] = changed(with_kernel(seen("gpu01"), "6.9.1"), driver="595.1")
    assert list(recorded.changes()) == [("gpu01", "driver")]


def test_state_is_kept_apart_by_the_inventorys_name(recorded):
    recorded.inventory.write_text(INVENTORY.replace('"lab"', '"../Lab"'))
    assert recorded.night().json["previous"] is None
    assert len(list((recorded.folder / "state").glob("*/history.sqlite"))) == 2
    recorded.inventory = recorded.folder / "moved.toml"
    recorded.inventory.write_text(INVENTORY)
    assert recorded.night().json["previous"] is not None
    assert recorded.night("--state-dir", recorded.folder / "other").json["previous"] is None


def test_a_clock_that_was_set_back_keeps_runs_in_order(recorded):
    recorded.time = START - timedelta(days=9)
    recorded.fleet["gpu01"] = with_kernel(seen("gpu01"), "6.9.1")
    night = recorded.night().json
    assert datetime.fromisoformat(night["time"]) > START
    assert recorded.changes() == {}


class TestRunLabels:
    def labels(self, site, facts, state, kernel="6.9.1"):
        mark = RunMark(id="r7", who="ops", state=state, changed={"kernel": kernel, "package cuda-toolkit-13-0": None})
        site.fleet["gpu01"] = changed(facts, runs=(mark,))
        return {each["key"]: each["run"] for each in site.night().json["changes"]}

    def test_only_what_the_run_did_is_labelled(self, recorded):
        packages = {name: each for name, each in seen("gpu01").packages.items() if name != "cuda-toolkit-13-0"}
        facts = changed(with_kernel(seen("gpu01"), "6.9.1"), driver="595.1", packages=packages)
        label = {"id": "r7", "who": "ops", "state": "done"}
        assert self.labels(recorded, facts, "done") == {
            "kernel": label,
            "package cuda-toolkit-13-0": label,
            "driver": None,
        }
        assert "by run r7 of ops (done)" in recorded.run("history").out

    def test_another_value_is_someone_elses(self, recorded):
        assert self.labels(recorded, with_kernel(seen("gpu01"), "7.0"), "done") == {"kernel": None}

    def test_a_run_labels_once_and_again_when_it_is_rolled_back(self, recorded):
        new = with_kernel(seen("gpu01"), "6.9.1")
        assert self.labels(recorded, new, "done")["kernel"]
        assert self.labels(recorded, seen("gpu01"), "done") == {"kernel": None}
        assert self.labels(recorded, new, "done") == {"kernel": None}
        assert self.labels(recorded, seen("gpu01"), "rolled back", "6.8.0")["kernel"]["state"] == "rolled back"

    def test_a_run_keeps_its_label_while_its_work_is_out_of_sight(self, recorded):
        assert self.labels(recorded, seen("gpu01", without=("system",)), "done") == {}
        assert self.labels(recorded, with_kernel(seen("gpu01"), "6.9.1"), "done")["kernel"]["id"] == "r7"


def test_a_crash_does_not_pass_for_changes(recorded, monkeypatch):
    monkeypatch.setattr("fleetcuda.nightly.alert_for", lambda _: 1 / 0)
    monkeypatch.setattr("fleetcuda.cli.drift.load_destinations", lambda _: ["somewhere"])
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    assert recorded.night().code == 70
    assert recorded.night("--alert-on", "never").code == 1
