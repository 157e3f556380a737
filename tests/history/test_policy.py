import re
import tomllib
from datetime import date, timedelta
from pathlib import Path

import pytest

from fleetcuda.history.peers import find_outliers
from fleetcuda.history.policy import Policy
from fleetcuda.history.ranges import allows, parse_range
from fleetcuda.inventory import load_inventory
from tests.support.nights import changed, result_for, seen, upgraded_nvvm, with_kernel
from tests.support.recordings import target


def departures(site):
    return {
        (each["name"], finding["wanted"]["key"]): finding["wanted"]
        for each in site.run("survey", "--format", "json").json["targets"]
        for finding in each["findings"]
        if finding["code"] == "baseline-departure"
    }


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("13.1", "13.1.80", "13.10.1"),
        ("13.x", "13.2", "130.1"),
        ("v13.0.*", "13.0.88", "13.1"),
        ("==13.0.*", "13.0.88", "13.1"),
        (">=580.65.06, <591", "590.48.01", "591.1"),
        (">= 580 < 591", "580.65.06", "575.57.08"),
        ("6.8", "6.8.0-45-generic", "6.80.1"),
        (">=6.8.0-45", "6.8.0-101-generic", "6.8.0-9-generic"),
        (">=5.14", "5.14.0-427.el9.x86_64", "4.18.0-553.el8_10.x86_64"),
        ("2.14.1", "2.14.1+cu130", "2.14.10"),
        ("~=0.7.6", "0.7.7rc1", "0.8.0"),
        (">=12", "13.0", "cpu"),
        ("CPU", "cpu", "13.0"),
    ],
)
def test_ranges(wanted, inside, outside):
    assert allows(parse_range(wanted), inside)
    assert not allows(parse_range(wanted), outside)


class TestBaseline:
    def test_a_target_meets_its_own_baseline_and_its_group_is_held_to_it(self, site):
        assert site.run("baseline", "--from", "gpu01").code == 0
        (table,) = tomllib.loads(site.baseline.read_text())["wanted"]
        assert (table["limit"], table["driver"], table["nvcc"]) == ("group:inference", ">=590.48.01, <591", "13.0")
        assert departures(site) == {}

        site.fleet["gpu02"] = changed(seen("gpu06"), driver="580.65.06")
        found = departures(site)
        assert {key for name, key in found} == {"driver", "toolkits", "nvcc", "packages.flashinfer-python"}
        assert found["gpu02", "nvcc"] == {"key": "nvcc", "wanted": "13.0", "found": "12.8.93"}
        assert found["gpu02", "packages.flashinfer-python"]["python"] == "/srv/venv"

    def test_another_group_is_added_and_edits_are_never_overwritten(self, site):
        site.run("baseline", "--from", "gpu01")
        edited = site.baseline.read_text() + "# mine\n"
        site.baseline.write_text(edited)
        again = site.run("baseline", "--from", "gpu02")
        assert (again.code, site.baseline.read_text()) == (2, edited)
        assert "is already about group:inference" in again.err
        site.run("baseline", "--from", "pve1/203")
        assert site.baseline.read_text().startswith(edited)
        assert tomllib.loads(site.baseline.read_text())["wanted"][1]["limit"] == "pve1/*"
        assert departures(site) == {}

    def test_a_target_that_was_not_seen_whole_is_no_model(self, site):
        site.fleet["gpu01"] = seen("gpu01", without=("python",))
        assert site.run("baseline", "--from", "gpu01").code == 2
        assert not site.baseline.exists()

    @pytest.mark.parametrize("section", ["system", "gpus", "logins", "python", "programs", "toolkits", "folders"])
    def test_what_was_not_seen_does_not_depart(self, site, section):
        site.run("baseline", "--from", "gpu01")
        site.fleet |= {"gpu02": seen("gpu01", without=(section,)), "gpu03": "connection refused"}
        assert departures(site) == {}

    def test_a_later_table_wins_key_by_key(self, site):
        site.baseline.write_text("""
            [[wanted]]
            limit = "inference"
            python."/srv/venv/".packages = { Torch = "2.13", triton = "3.7" }
            [[wanted]]
            limit = "gpu[02-04]"
            python."/srv/venv".packages.torch = "*"
            [[wanted]]
            limit = "pve1,!pve1/*"
            python."/srv/venv".torch_cuda = "13"
        """)
        triton = {(f"gpu0{number}", "packages.triton") for number in range(1, 5)}
        assert set(departures(site)) == {("gpu01", "packages.torch"), *triton, ("pve1", "python")}

    def test_an_environment_without_pip_is_told_to_use_uv(self, site):
        site.baseline.write_text('[[wanted]]\nlimit = "gpu[01-02]"\npython."/srv/venv".packages.triton = "1.0"')
        facts = seen("gpu01")
        paths = {path: found for path, found in facts.paths.items() if path != "/srv/venv/bin/pip"}
        site.fleet["gpu02"] = changed(facts, paths=paths)
        targets = site.run("survey", "--format", "json").json["targets"][:2]
        assert [each["remedy"] for one in targets for each in one["findings"] if each["wanted"].get("key")] == [
            ["$ /srv/venv/bin/python -m pip install 'triton==1.0.*'"],
            ["$ uv pip install --python /srv/venv/bin/python 'triton==1.0.*'"],
        ]

    def test_departures_are_shown_by_drift_but_are_no_changes(self, recorded):
        recorded.baseline.write_text('[[wanted]]\nkernel = ">=6.9"')
        night = recorded.drift()
        assert night.code == 0
        assert "The kernel is 6.8.0, but the baseline wants >=6.9." in night.out
        assert recorded.run("survey", "--fail-on", "warning").code == 1
        assert "baseline" in recorded.command("explain", "baseline-departure").out

    @pytest.mark.parametrize(
        ("text", "words"),
        [
            ("version = 2", "format version 2"),
            ("[[wanted]]\nnvcc = 12.10", ":2: wanted[1].nvcc: put the version in quotes"),
            ('[[wanted]]\nnvcc = "newest"', "is not a version range"),
            ('[[wanted]]\nnvcc = "12.8-13.0"', "is not a version range"),
            ('[[wanted]]\nnvcc = ""', "is not a version range"),
            ('[[wanted]]\ndrivers = "590"', 'Did you mean "driver"?'),
            ('[[wanted]]\nlimit = "inferense"', 'Did you mean "inference"?'),
            ('[[wanted]]\npython.venv.torch_cuda = "13"', "not the full path"),
            ('[[wanted]]\npython."/v".packages.numpy = "2"', 'does not record "numpy"'),
        ],
    )
    def test_a_bad_baseline_stops_the_run_before_anything_is_recorded(self, site, text, words):
        site.baseline.write_text(text)
        for command in ("drift", "survey", "validate"):
            outcome = site.run(command)
            assert outcome.code == 2
            assert words in outcome.err
        assert not site.database.exists()

    def test_a_baseline_that_the_inventory_names_must_exist(self, site):
        site.inventory.write_text('baseline = "wanted.toml"\n' + site.inventory.read_text())
        assert "wanted.toml: No such file" in site.run("survey").err


class TestAccepted:
    def accept(self, site, code="headers-missing", more=""):
        site.configure(f'[[accept]]\ncode = "{code}"\nreason = "no cuRAND here"\n{more}')

    def test_it_is_shown_and_left_out_of_the_exit_code(self, site):
        site.fleet["gpu04"] = seen("gpu04")
        self.accept(site, more=f"expires = {date.today()}")
        survey = site.run("survey", "--format", "json")
        gpu04 = survey.json["targets"][3]
        assert (survey.code, gpu04["status"], gpu04["findings"]) == (0, "ok", [])
        assert [(each["code"], each["reason"]) for each in gpu04["accepted"]] == [("headers-missing", "no cuRAND here")]
        for arguments in (["survey"], ["survey", "--format", "markdown"], ["show", "gpu04"], ["drift"]):
            assert f"headers-missing is accepted until {date.today()}: no cuRAND here" in site.run(*arguments).out

    def test_it_holds_for_its_selection_only(self, site):
        site.fleet |= {"gpu03": seen("gpu04"), "gpu04": seen("gpu04")}
        self.accept(site, more='limit = "gpu04"')
        statuses = [each["status"] for each in site.run("survey", "--format", "json").json["targets"]]
        assert statuses[2:4] == ["error", "ok"]

    def test_after_its_expiry_the_finding_is_back_and_says_so(self, site):
        site.fleet["gpu04"] = seen("gpu04")
        self.accept(site, more=f'expires = "{date.today() - timedelta(days=1)}"')
        survey = site.run("survey")
        assert (survey.code, "was accepted until" in survey.out) == (1, True)

    def test_accepting_a_finding_does_not_resolve_it(self, site):
        site.fleet["gpu04"] = seen("gpu04")
        site.night()
        self.accept(site)
        night = site.night().json
        assert (night["changes"], night["accepted_changes"]) == ([], [])

    def test_an_accepted_finding_that_comes_is_no_change(self, recorded):
        self.accept(recorded, "restart-pending")
        facts = seen("pve1-203")
        recorded.fleet["pve1/203"] = changed(facts, services=[changed(facts.services[0], running_variables={})])
        night = recorded.night()
        assert (night.code, night.json["changes"]) == (0, [])
        assert [each["key"] for each in night.json["accepted_changes"]] == ["finding restart-pending: sglang"]

    def test_the_policy_can_be_applied_twice(self, site):
        self.accept(site, "baseline-departure")
        site.baseline.write_text('[[wanted]]\nkernel = "7"')
        inventory = load_inventory(site.inventory)
        once = Policy(inventory).applied_to(result_for(inventory.targets[0], upgraded_nvvm()))
        assert [each.wanted["key"] for each in once.accepted] == ["kernel"]
        assert Policy(inventory).applied_to(once) == once

    @pytest.mark.parametrize(
        ("table", "words"),
        [
            ('code = "header-missing"\nreason = "x"', 'Did you mean "headers-missing"?'),
            ('code = "headers-missing"', '"reason" is missing'),
            ('code = "headers-missing"\nreason = " "', "say why"),
            ('code = "headers-missing"\nreason = "x"\nexpires = "01/02/2027"', "write it like 2027-03-31"),
            ('code = "headers-missing"\nreason = "x"\nlimit = "gpu99"', '"gpu99" matches no target'),
            ('code = "headers-missing"\nreason = "x"\nlimit = []', "accept[1].limit"),
        ],
    )
    def test_a_bad_table_is_refused(self, site, table, words):
        site.configure(f"[[accept]]\n{table}")
        outcome = site.run("validate")
        assert outcome.code == 2
        assert words in outcome.err


class TestPeers:
    def outliers(self, kernels, **keys):
        results = [
            result_for(target(f"gpu{number}", **keys), with_kernel(seen("gpu01"), kernel) if kernel else "down")
            for number, kernel in enumerate(kernels)
        ]
        return [(each.targets, each.value, each.usual, each.among) for each in find_outliers(results)]

    def test_the_odd_one_out_is_named_once(self):
        assert self.outliers("6676", rack="r1", groups=("a",)) == [(("gpu2",), "7", "6", "group a")]

    def test_it_needs_no_racks_or_groups(self):
        assert self.outliers("667") == [(("gpu2",), "7", "6", "the fleet")]

    @pytest.mark.parametrize("kernels", ["67", "6677", "567", "6666666777", ["6", "6", "6", None]])
    def test_without_a_clear_majority_or_without_facts_nobody_is_odd(self, kernels):
        assert self.outliers(kernels) == []

    @pytest.mark.parametrize(("majority", "other", "odd"), [(1, 0, False), (0, 1, True), (1, 1, True)])
    def test_a_majority_with_an_error_of_its_own_is_no_norm(self, majority, other, odd):
        states = [seen("pve1-203"), upgraded_nvvm()]
        sights = [*[states[majority]] * 3, with_kernel(states[other], "6.9.1")]
        results = [result_for(target(f"gpu{number}"), facts) for number, facts in enumerate(sights)]
        assert {each.targets for each in find_outliers(results)} == ({("gpu3",)} if odd else set())

    def test_drift_shows_it_without_calling_it_a_change(self, site):
        site.fleet["gpu03"] = changed(seen("gpu01"), driver="580.65.06")
        site.night()
        night = site.drift()
        assert night.code == 0
        assert "driver: 580.65.06, where 3 of 4 in group inference have 590.48.01" in night.out


def test_the_manuals_examples_are_valid(site):
    manual = (Path(__file__).parents[2] / "docs/reference/history.md").read_text()
    settings, baseline, accept = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    site.configure(settings + accept)
    site.baseline.write_text(baseline)
    assert site.run("validate").code == 0
    assert departures(site) == {}
