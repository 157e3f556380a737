"""Wrong clocks, emptied files, and runs that differ in what they ask."""

from datetime import timedelta

from tests.support.nights import changed, seen, with_gap, with_kernel


def test_an_emptied_history_is_not_taken_for_a_first_run(recorded):
    recorded.database.write_bytes(b"")
    night = recorded.night()
    assert (night.code, "damaged" in night.err, recorded.database.read_bytes()) == (2, True, b"")


def test_a_clock_that_leaps_ahead_loses_nothing(recorded):
    recorded.fleet["gpu01"] = with_kernel(seen("gpu01"), "6.9.1")
    recorded.night()
    recorded.time += timedelta(days=3650)
    recorded.night()
    recorded.time -= timedelta(days=3650)

    assert "a clock was wrong" in recorded.night().err
    assert "6.9.1" in recorded.run("history").out


def test_a_failing_probe_that_is_not_always_asked_for_is_news_once(recorded):
    failing = with_gap(changed(seen("gpu01"), custom={"site": None}), "site", "timed out")
    news = []
    for sight in (failing, seen("gpu01"), failing):
        recorded.fleet["gpu01"] = sight
        night = recorded.night().json
        news.append(night["returned"] + [each["target"] for each in night["unseen_details"] if each["new"]])
    assert news == [["gpu01"], [], []]


def test_a_driver_that_is_gone_is_a_change(recorded):
    recorded.fleet["gpu01"] = with_gap(changed(seen("gpu01"), driver=None), "gpus", "nvidia-smi: failed")
    assert recorded.changes() == {("gpu01", "driver"): ("590.48.01", "not loaded")}


def test_diff_does_not_take_an_unseen_target_for_unchanged(recorded):
    recorded.fleet["gpu02"] = "connection refused"
    recorded.night()
    result = recorded.run("diff", "2026-03-01", "2026-03-02", "--format", "json")
    assert (result.code, result.json["unseen"]) == (3, ["gpu02"])
