"""The `accept` command, acceptances by workload, and the end of an acceptance."""

import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest

from fleetcuda.history.policy import Policy
from fleetcuda.inventory import load_inventory
from fleetcuda.inventory.accepting import record_acceptance
from fleetcuda.inventory.policy import Acceptance
from fleetcuda.remedy.request import Request
from tests.support.nights import HOSTILE, INVENTORY, changed, result_for, seen

TODAY, YESTERDAY = date.today(), date.today() - timedelta(days=1)
MISMATCH = "header-version-mismatch"


def accept(site, *arguments, code="headers-missing", reason="no cuRAND here"):
    return site.run("accept", code, "--reason", reason, *arguments)


def tables(site):
    return tomllib.loads(site.inventory.read_text())["accept"]


def where(site, name, code):
    """The workloads in which a finding stands, and those in which it is accepted."""
    (target,) = site.run("survey", "--limit", name, "--format", "json").json["targets"]
    return [
        sorted(workload for each in target[kind] if each["code"] == code for workload in each["workloads"])
        for kind in ("findings", "accepted")
    ]


def expire(site):
    site.inventory.write_text(site.inventory.read_text().replace(str(TODAY), str(YESTERDAY)))


def test_an_accepted_finding_counts_no_more(site):
    site.fleet |= {"gpu03": seen("gpu04"), "gpu04": seen("gpu04")}
    outcome = accept(site, "--limit", "gpu04", "--until", TODAY)
    assert (outcome.code, outcome.out.splitlines()[0]) == (0, f"headers-missing is accepted on gpu04, until {TODAY}.")
    assert tables(site) == [{"code": "headers-missing", "limit": "gpu04", "reason": "no cuRAND here", "expires": TODAY}]
    assert [site.run("survey", "--limit", name).code for name in ("gpu03", "gpu04")] == [1, 0]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_rest_of_the_file_stays_as_it_is(site, newline):
    text = INVENTORY + '# why\n[[accept]]\ncode = "headers-missing"\nreason = "old"  # ask Ann\nexpires = 2020-01-01\n'
    text += '\n# rack 3\n[[hosts]]\nname = "gpu09"\nhealth.serve = """\n[[ -f /accept ]]\n"""  # no newline'
    site.inventory.write_text(text, newline=newline)
    site.inventory.chmod(0o640)

    assert "Renewed" in accept(site, "--until", TODAY, reason="new").out
    assert "Added" in accept(site, "--limit", "r1", "--limit", "gpu09").out

    text = text.replace('"old"', '"new"').replace("2020-01-01", str(TODAY))
    text += '\n\n[[accept]]\ncode = "headers-missing"\nlimit = ["r1", "gpu09"]\nreason = "no cuRAND here"\n'
    assert site.inventory.read_bytes().decode() == text.replace("\n", newline)
    assert site.inventory.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "comment", ["Łódź".encode("cp1250"), "Привет мир".encode("cp1251"), "Müller".encode() + b" \xe9", b"plain"]
)
def test_no_byte_of_the_file_is_recoded(site, comment):
    site.inventory.write_bytes(before := b"# " + comment + INVENTORY.encode())
    assert accept(site, reason="café").code == 0
    assert site.inventory.read_bytes().startswith(before)
    assert [each.reason for each in load_inventory(site.inventory).accept] == ["café"]


def test_a_reason_that_the_files_encoding_cannot_hold_is_refused(site):
    site.inventory.write_bytes(before := b"# Z\xfcrich" + INVENTORY.encode())
    outcome = accept(site, reason="Привет")
    assert (outcome.code, "save the file as UTF-8" in outcome.err, site.inventory.read_bytes()) == (2, True, before)


def test_the_table_counts_what_is_accepted(site):
    site.fleet["gpu04"] = seen("gpu04")
    accept(site)
    lines = site.run("survey", "--format", "table").out.splitlines()
    assert [line.split()[:2] for line in lines if line.endswith("  1 accepted")] == [["gpu04", "ok"]]
    assert lines[-1].endswith("1 finding accepted")


def test_renewing_without_a_date_takes_the_end_away(site):
    accept(site, "--limit", "gpu01,gpu02", "--until", TODAY)
    accept(site, "--limit", "gpu02", "--limit", "gpu01", reason="for good")
    assert tables(site) == [{"code": "headers-missing", "limit": "gpu01,gpu02", "reason": "for good"}]


def test_an_inline_list_gets_one_more(site):
    site.inventory.write_text('accept = [{ code = "gpus-hidden", reason = "x" }]' + INVENTORY)
    assert accept(site).code == 0
    assert [each["code"] for each in tables(site)] == ["gpus-hidden", "headers-missing"]


def test_a_reason_stays_text(site):
    reason = f"{HOSTILE}\n[[hosts]]\nname = 'intruder'\n\x7fé"
    for _added_then_renewed in range(2):
        assert accept(site, reason=reason).code == 0
        assert [each["reason"] for each in tables(site)] == [reason]


def test_naming_a_workload_raises_the_files_version(site):
    site.inventory.write_text("version = 1  # the format" + INVENTORY)
    accept(site)
    assert site.inventory.read_text().startswith("version = 1  # the format\n")
    accept(site, "--workload", "ann")
    assert site.inventory.read_text().startswith("version = 2  # the format\n")


def test_a_script_that_looks_like_a_version_is_left_alone(site):
    site.configure('health.serve = """\nversion=1\n"""\n')
    assert accept(site, "--workload", "ann").code == 0
    assert "\nversion=1\n" in site.inventory.read_text()


def test_writers_at_the_same_time_lose_nothing(site):
    wanted = [Acceptance(code="gpus-hidden", workload=f"user{number}", reason="x") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: record_acceptance(site.inventory, each), wanted))
    assert set(load_inventory(site.inventory).accept) == set(wanted)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["header-missing", "--reason", "x"], 'Did you mean "headers-missing"?'),
        (["headers-missing", "--reason", " "], "--reason: is empty"),
        (["headers-missing", "--reason", "\udcff"], "--reason"),
        (["headers-missing"], "--reason"),
        (["headers-missing", "--reason", "x", "--until", "01/02/2027"], "--until: "),
        (["headers-missing", "--reason", "x", "--until", "2099-02-30"], "--until: "),
        (["headers-missing", "--reason", "x", "--until", "2020-01-01"], "is in the past"),
        (["headers-missing", "--reason", "x", "--limit", "gpu99"], '"gpu99" matches no target'),
        (["headers-missing", "--reason", "x", "--limit", "partition:gpu"], "needs the scheduler"),
        (["headers-missing", "--reason", "x", "--workload", ""], "--workload: "),
        (["headers-missing", "--reason", "x"], "Make each an [[accept]]"),
    ],
)
def test_bad_input_leaves_the_file_alone(site, arguments, words):
    site.configure('scheduler = "slurm"\n[accept]\ncode = "gpus-hidden"\nreason = "one table, and no list"\n')
    before = site.inventory.read_bytes()
    outcome = site.run("accept", *arguments)
    assert (outcome.code, site.inventory.read_bytes()) == (2, before)
    assert words in outcome.err


def test_only_a_toml_file_can_hold_one(site):
    (ini := site.folder / "hosts.ini").write_text("[gpu]\ngpu01\n")
    for inventory in ([ini], ["-"]):
        outcome = site.command("accept", *inventory, "headers-missing", "--reason", "x")
        assert (outcome.code, "`fleetcuda import` makes one" in outcome.err) == (2, True)
    assert ini.read_text() == "[gpu]\ngpu01\n"


class TestByWorkload:
    SERVICE, LOGIN, ACTIVATED = "service sglang with /srv/venv", "root's login", "root's login with /srv/venv"

    @pytest.fixture(autouse=True)
    def broken(self, site):
        site.fleet["pve1/203"] = seen("pve1-200")

    @pytest.mark.parametrize(
        ("patterns", "accepted"),
        [
            (["root"], [LOGIN, ACTIVATED]),
            (["service:sg*"], [SERVICE]),
            (["/srv/venv/"], [ACTIVATED, SERVICE]),
            (["sglang", "root"], [LOGIN, ACTIVATED, SERVICE]),
            (["ann"], []),
        ],
    )
    def test_the_finding_stands_for_the_other_workloads(self, site, patterns, accepted):
        for pattern in patterns:
            accept(site, "--workload", pattern, code=MISMATCH)
        standing = sorted({self.SERVICE, self.LOGIN, self.ACTIVATED} - set(accepted))
        assert where(site, "pve1/203", MISMATCH) == [standing, accepted]

    def test_the_report_says_where_it_is_accepted(self, site):
        accept(site, "--workload", "sglang", code=MISMATCH)
        assert f"{MISMATCH} is accepted in {self.SERVICE}: no cuRAND here" in site.run("survey").out

    def test_it_is_no_drift_and_can_be_applied_twice(self, site):
        site.night()
        accept(site, "--workload", "root", code=MISMATCH)
        assert site.changes() == {}
        inventory = load_inventory(site.inventory)
        once = Policy(inventory).applied_to(result_for(inventory.targets[0], seen("pve1-200")))
        assert Policy(inventory).applied_to(once) == once
        assert [each.workload_id for each in Request(only=[MISMATCH]).findings_in(once)] == ["service:sglang"]

    def test_a_failed_service_goes_by_its_name(self, site):
        site.fleet["gpu01"] = seen("launcher-that-crashed")
        accept(site, "--workload", "other", code="service-failed")
        assert where(site, "gpu01", "service-failed") == [["service serve"], []]
        accept(site, "--workload", "serve", code="service-failed")
        assert where(site, "gpu01", "service-failed") == [[], ["service serve"]]

    def test_it_is_news_when_the_finding_reaches_another_workload(self, site):
        site.fleet["pve1/203"] = changed(seen("pve1-200"), services=())
        accept(site, "--workload", "root", code=MISMATCH)
        site.night()
        site.fleet["pve1/203"] = seen("pve1-200")
        (news,) = (values for (_, key), values in site.changes().items() if key.startswith(f"acceptance {MISMATCH}"))
        assert news == ("accepted", "no longer covers every workload that has the finding")
        assert site.changes() == {}


class TestExpiry:
    @pytest.fixture(autouse=True)
    def accepted(self, site):
        site.fleet["gpu04"] = seen("gpu04")
        accept(site, "--until", TODAY)
        site.night()

    def test_it_is_a_change_once_and_again_after_a_renewal(self, site):
        for _first_then_renewed in range(2):
            expire(site)
            ((name, key), values), *others = site.changes().items()
            assert (name, key.partition(":")[0], others) == ("gpu04", "acceptance headers-missing", [])
            assert values == ("accepted", f"expired after {YESTERDAY}")
            assert site.night().code == 0
            accept(site, "--until", TODAY)
            assert site.night().code == 0

    @pytest.mark.parametrize(
        "hidden", ["connection refused", seen("gpu04", without=("toolkits",))], ids=["all", "part"]
    )
    def test_it_waits_for_the_finding_to_be_seen(self, site, hidden):
        expire(site)
        news = []
        for sight in (hidden, seen("gpu04"), hidden, seen("gpu04")):
            site.fleet["gpu04"] = sight
            news.append(len(site.changes()))
        assert news == [0, 1, 0, 0]

    def test_it_is_no_news_once_the_finding_is_gone(self, site):
        site.fleet["gpu04"] = seen("gpu01")
        assert [each["after"] for each in site.night().json["accepted_changes"]] == [None]
        expire(site)
        assert site.changes() == {}

    def test_deleting_the_table_is_no_news(self, site):
        site.configure("")
        assert site.changes() == {}
