"""`history` and `diff`."""

import pytest

from tests.support.nights import seen, upgraded_nvvm, with_kernel


@pytest.fixture
def past(recorded):
    """March 1: the first run. March 2: a kernel on gpu01. March 3: nvvm in pve1/203, and gpu02 is down."""
    recorded.fleet["gpu01"] = with_kernel(seen("gpu01"), "6.9.1")
    recorded.night()
    recorded.fleet |= {"pve1/203": upgraded_nvvm(), "gpu02": "connection refused"}
    recorded.night()
    return recorded


def events(site, *arguments):
    return [
        (each["kind"], each["target"]) for each in site.run("history", "--format", "json", *arguments).json["events"]
    ]


def differences(outcome):
    return {(each["target"], each["key"]): (each["before"], each["after"]) for each in outcome.json["changes"]}


def test_history_says_when_something_changed(past):
    assert past.run("history", "pve1/203", "--key", "NVVM").out.splitlines() == [
        "2026-03-03 03:00",
        "  pve1/203",
        "    ~ python /srv/venv: nvidia-nvvm  13.0.88 -> 13.2.78",
    ]


def test_history_takes_selections_and_a_start(past):
    assert events(past, "gpu02") == [("recorded", "gpu02"), ("unseen", "gpu02")]
    assert events(past, "inference", "--since", "2026-03-02") == [("changed", "gpu01"), ("unseen", "gpu02")]
    assert "Nothing of the kind in the runs from 2026-03-01" in past.run("history", "--key", "glibc").out


def test_history_remembers_a_container_that_is_gone(past):
    del past.fleet["pve1/203"]
    past.night()
    assert events(past, "pve1/203", "--key", "container") == [("changed", "pve1/203")]


def test_there_is_no_history_before_the_first_run(site):
    outcome = site.run("history")
    assert (outcome.code, "`fleetcuda drift` starts it" in outcome.err) == (2, True)
    assert not (site.folder / "state").exists()


def test_two_dates(past):
    outcome = past.run("diff", "2026-03-01", "2026-03-02", "--format", "json")
    assert (outcome.code, differences(outcome)) == (1, {("gpu01", "kernel"): ("6.8.0", "6.9.1")})
    limited = past.run("diff", "2026-03-01", "2026-03-03T03:00", "--limit", "pve1", "--format", "json")
    assert {name for name, _ in differences(limited)} == {"pve1/203"}
    same = past.run("diff", "2026-03-02", "2026-03-03T02:59")
    assert (same.code, "No differences." in same.out) == (0, True)


def test_a_date_against_now_names_what_could_not_be_compared(past):
    outcome = past.run("diff", "2026-03-03", "now", "--format", "json")
    assert (outcome.code, outcome.json["changes"], outcome.json["unseen"]) == (3, [], ["gpu02"])


def test_two_targets_need_no_history(site):
    site.fleet["gpu04"] = seen("gpu04")
    outcome = site.run("diff", "gpu03", "gpu04")
    assert outcome.code == 1
    assert outcome.out.splitlines()[3].startswith("+ finding headers-missing")
    assert "- toolkit /usr/local/cuda-13.0: cuRAND headers" in outcome.out
    assert "+ 17 packages" in outcome.out
    assert site.run("diff", "gpu01", "gpu03").code == 0
    assert site.run("diff", "gpu01", "pve1/204").code == 3


def test_a_target_against_its_own_past(past):
    outcome = past.run("diff", "gpu01@2026-03-01", "gpu01", "--format", "json")
    assert differences(outcome) == {("gpu01", "kernel"): ("6.8.0", "6.9.1")}


@pytest.mark.parametrize("name", ["gpu01/docker:chat-llm-1", "pve1/200/podman:train@ann"])
def test_a_saved_survey_may_hold_guests(site, name):
    old, new = site.folder / "old.json", site.folder / "new.json"
    old.write_text(site.run("survey", "--limit", "gpu01", "--format", "json").out.replace('"gpu01"', f'"{name}"'))
    new.write_text(old.read_text().replace('"6.8.0"', '"6.9.1"'))
    assert differences(site.command("diff", old, new, "--format", "json")) == {(name, "kernel"): ("6.8.0", "6.9.1")}


def test_two_saved_surveys(site):
    old, new = site.folder / "old.json", site.folder / "new.json"
    old.write_text(site.run("survey", "--format", "json").out)
    site.fleet |= {"gpu01": with_kernel(seen("gpu01"), "6.9.1"), "gpu02": "connection refused"}
    site.fleet["gpu03"] = seen("gpu01", without=("python",))
    del site.fleet["gpu04"]
    new.write_text(site.run("survey", "--format", "json").out, encoding="utf-16")
    outcome = site.command("diff", old, new, "--format", "json")
    assert differences(outcome) == {("gpu01", "kernel"): ("6.8.0", "6.9.1"), ("gpu04", "target"): ("present", None)}
    assert outcome.json["unseen"] == ["gpu02", "gpu03"]
    assert site.run("diff", new, "now", "--limit", "gpu01,pve1").code == 0


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"schema": 2, "targets": []}', "format version 2"),
        ('{"schema": 1, "changes": []}', "not a saved survey (targets"),
        ("TARGET STATUS", "not a saved survey"),
        ("[]", "not a saved survey"),
    ],
)
def test_a_file_that_is_no_survey(site, content, words):
    (path := site.folder / "saved.json").write_text(content)
    outcome = site.command("diff", path, path)
    assert (outcome.code, words in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["history", "gpu1"], 'Did you mean "gpu01"?'),
        (["history", "pve1/999"], "matches no target"),
        (["history", "--since", "soon"], "is not a date"),
        (["diff", "03/02/2026", "now"], "its order is not certain"),
        (["diff", "2026-02-30", "now"], "not a usable date"),
        (["diff", "2026-02-01", "now"], "the history starts on 2026-03-01"),
        (["diff", "gpu01", "yesterday"], "cannot be compared with a whole fleet"),
        (["diff", "gpu01", "gpu09"], "matches no target"),
        (["diff", "gpu01", "gpu09@today"], 'there is no target "gpu09"'),
        (["diff", "now"], "give INVENTORY OLD NEW"),
    ],
)
def test_bad_arguments(past, arguments, words):
    outcome = past.run(*arguments)
    assert outcome.code == 2
    assert words in outcome.err
