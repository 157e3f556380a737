"""What the operator reads first: the headline, the alert, and each piece of news once."""

import re
import shlex
from datetime import date, timedelta

import pytest

from fleetcuda.facts import RunMark
from fleetcuda.history.state import state_of
from fleetcuda.report.impact import Impact, gravest_impact
from tests.support import receivers
from tests.support.nights import changed, result_for, seen, upgraded_nvvm, with_gap, with_kernel
from tests.support.recordings import replay, target

RED, GREEN = (re.compile(rf"\x1b\[(?:1;)?{code}m([^\x1b]+)") for code in (31, 32))
HOSTS = ("gpu01", "gpu02", "gpu03")


@pytest.fixture
def alert(site, monkeypatch):
    """Runs a night, and returns its alert and what it printed."""

    def night(*arguments):
        outcome = site.drift("--quiet", *arguments)
        return hook.messages.pop(), outcome.out

    with receivers.webhook() as hook:
        monkeypatch.setenv("FLEETCUDA_ALERT_URLS", hook.url)
        yield night


def fixed_by_a_run(broken, sound):
    before, after = (state_of(result_for(target(), facts)) for facts in (broken, sound))
    work = {key: after.get(key) for key in {*before, *after} if before.get(key) != after.get(key)}
    return changed(sound, runs=(RunMark(id="r7", who="ops", state="done", changed=work),))


def command(line):
    return shlex.split(line.removeprefix("Run: "))


@pytest.mark.parametrize(
    ("recording", "impact"),
    [
        ("driver-upgraded-and-not-rebooted", Impact.NOTHING_STARTS),
        ("container-with-other-libraries", Impact.NOTHING_STARTS),
        ("fabric-manager-stopped", Impact.NOTHING_STARTS),
        ("gpu-on-the-bus-and-not-started", Impact.WORK_FAILS),
        ("devices-for-the-group-video", Impact.WORK_FAILS),
        ("cupy-for-cuda-11", Impact.WORK_FAILS),
        ("launcher-that-crashed", Impact.WORK_FAILS),
        ("gpu04", Impact.BUILDS_FAIL),
        ("gpu01", None),
    ],
)
def test_an_error_is_headed_by_what_it_stops(recording, impact):
    assert gravest_impact(replay(recording).findings) is impact


def test_a_broken_driver_is_told_once_among_the_operators_own_fixes(site, alert):
    mismatch = seen("driver-upgraded-and-not-rebooted")
    site.fleet |= dict.fromkeys(["pve1/200", "pve1/201"], seen("pve1-200"))
    site.night()
    site.fleet |= dict.fromkeys(["pve1/200", "pve1/201"], fixed_by_a_run(seen("pve1-200"), seen("pve1-203")))
    site.fleet |= {name: with_kernel(mismatch, f"6.9.{number}") for number, name in enumerate(HOSTS)}

    message, printed = alert("--sudo")

    lines = message["message"].splitlines()
    assert (message["title"], message["type"]) == ("fleetcuda lab: No GPU program starts on gpu[01-03].", "failure")
    assert lines[0].startswith("gpu[01-03]: The loaded module is 570.148.06 but the driver's libraries are")
    assert command(lines[1]) == ["fleetcuda", "fix", str(site.inventory), "--limit", "gpu[01-03]", "--driver", "--sudo"]
    assert len(lines) <= 20
    for text in (message["message"], printed):
        assert (text.count("The loaded module is"), "builds" in text.lower()) == (1, False)
    run = "run r7 of ops (done) resolved header-version-mismatch and link-libraries-missing"
    assert f"changed by fleetcuda\n  pve1/[200-201]\n    {run}\n" in printed
    assert (printed.count("r7"), "changed  pve1" in printed) == (1, False)
    assert (
        "nvidia-cuda-nvcc  13.2.78 -> 13.0.88 (by run r7" in site.command(*command(lines[-1].split(": ")[-1])[1:]).out
    )


def test_a_run_is_one_line_unless_it_leaves_an_error(site, alert):
    site.fleet["pve1/203"] = upgraded_nvvm()
    site.night()
    site.fleet["pve1/203"] = fixed_by_a_run(upgraded_nvvm(), seen("pve1-203"))
    message, _ = alert()
    assert message["message"].startswith("pve1/203: run r7 of ops (done) resolved compiler-parts-mismatch\n\n")
    assert message["type"] == "success"

    undone = fixed_by_a_run(seen("pve1-203"), upgraded_nvvm())
    site.fleet["pve1/203"] = changed(undone, runs=(changed(undone.runs[0], state="rolled back"),))
    message, _ = alert()
    assert message["message"].startswith("pve1/203: nvcc is 13.0 but cicc is 13.2")
    assert "pve1/203: run r7 of ops (rolled back) made 3 changes" in message["message"]


def test_an_alert_merges_causes_that_differ_in_detail_and_shows_what_fix_cannot_mend(recorded, alert):
    recording = "driver-libraries-upgraded-alone"
    recorded.fleet |= {"gpu01": seen(recording), "gpu02": seen(recording, "5.4.0-72", "5.4.0-73")}
    message, printed = alert()
    first, second, *_ = message["message"].splitlines()
    assert printed.count("error  driver-library-mismatch") == 2
    assert (first.partition(":")[0], message["message"].count("driver-library-mismatch")) == ("gpu[01-02]", 1)
    assert command(second) == ["fleetcuda", "show", str(recorded.inventory), "gpu01"]


def test_a_night_of_many_faults_still_fits(recorded, alert):
    faults = ("gpu04", "gpu05", "gpu06", "cupy-for-cuda-11", "gcc-too-new", "python-headers-removed")
    recorded.fleet |= {f"pve1/{300 + number}": seen(name) for number, name in enumerate(faults)}
    lines = alert()[0]["message"].splitlines()
    assert len(lines) <= 20
    assert re.match(r"\d+ more did not fit\. Every change: fleetcuda history ", lines[-1])


def test_a_finding_that_changes_is_told_once_with_what_it_was(site):
    site.fleet["pve1/203"] = upgraded_nvvm()
    site.night()
    (toolkit,) = upgraded_nvvm().toolkits
    newer = changed(toolkit, parts=toolkit.parts | {"cicc": "13.3.1"})
    site.fleet["pve1/203"] = changed(upgraded_nvvm(), toolkits=(newer,))
    out = site.drift("--quiet").out
    assert out.startswith("pve1/203 changed since")
    assert (out.count("but cicc is 13.3"), out.count("was error: nvcc is 13.0 but cicc is 13.2")) == (1, 1)


def test_a_host_that_answered_is_not_called_unseen(recorded, alert):
    recorded.fleet["gpu01"] = with_gap(changed(seen("gpu01"), gpus=None), "gpus", "nvidia-smi: Unknown Error")
    message, printed = alert()
    first, second, *_ = message["message"].splitlines()
    assert message["title"] == "fleetcuda lab: gpu01 answered, but the GPUs could not be seen."
    assert first == "gpu01: answered, but with its GPUs unseen since 2026-03-01 03:00: nvidia-smi: Unknown Error"
    assert command(second) == ["fleetcuda", "survey", str(recorded.inventory), "--limit", "gpu01"]
    assert "\nseen in part\n  gpu01\n" in printed


def test_an_acceptance_that_expires_alerts(site, alert):
    site.fleet["gpu04"] = seen("gpu04")
    for last_day in (date.today(), date.today() - timedelta(days=1)):
        site.configure(f'[[accept]]\ncode = "headers-missing"\nreason = "unused"\nexpires = {last_day}')
        if last_day == date.today():
            site.night()
    message, printed = alert()
    first, second, third, *_ = message["message"].splitlines()
    assert (message["title"], message["type"]) == ("fleetcuda lab: An acceptance has ended on gpu04.", "warning")
    assert (first.partition(" headers")[0], command(second)[1]) == ("gpu04: CUDA 13.0 lacks cuRAND", "fix")
    assert third.endswith("its acceptance has ended")
    assert f"was accepted until {last_day}: unused" in printed
    assert "~ acceptance" not in message["message"] + printed


@pytest.mark.parametrize(
    ("before", "after", "code", "title", "level"),
    [
        ("another-minor", "gpu06", "torch-toolkit-mismatch", "Builds now fail on gpu04.", "failure"),
        ("one-curand-header-short", "one-cublas-header-short", "headers-missing", "An accepted error has", "warning"),
    ],
)
def test_an_accepted_finding_that_becomes_another_error_is_news_once(site, alert, before, after, code, title, level):
    site.configure(f'[[accept]]\ncode = "{code}"\nreason = "harmless"')
    site.fleet["gpu04"] = seen(before)
    site.night()
    site.fleet["gpu04"] = seen(after)
    message, printed = alert()
    assert (title in message["title"], message["type"]) == (True, level)
    assert command(message["message"].splitlines()[1])[1] == "show"
    assert "is accepted: harmless" in printed
    assert site.night().code == 0


@pytest.mark.parametrize("accepted", ["cuda-home-invalid", "gpus-hidden"])
def test_a_fault_that_a_new_one_hides_is_not_resolved(site, alert, accepted):
    site.configure(f'[[accept]]\ncode = "{accepted}"\nreason = "being rebuilt"')
    site.fleet["gpu04"] = seen("gpu04")
    site.night()
    site.fleet["gpu04"] = seen("cuda-home-without-compiler")
    message, printed = alert()
    assert message["type"] != "success"
    assert "-> out of view" in printed and "headers-missing is gone" not in printed


@pytest.mark.parametrize(
    ("wanted", "after"),
    [
        ('kernel = "6.8"', with_kernel(seen("pve1-203"), "6.9.1")),
        ('python."/srv/venv".packages.nvidia-nvvm = "13.0"', upgraded_nvvm()),
    ],
    ids=["kernel", "package"],
)
def test_a_change_that_departs_from_the_baseline_is_told_so_once(site, alert, wanted, after):
    site.baseline.write_text(f'[[wanted]]\nlimit = "pve1/203"\n{wanted}')
    site.night()
    site.fleet["pve1/203"] = after
    assert "but the baseline wants" in alert()[0]["message"]
    site.fleet["pve1/203"] = changed(after, driver="595.45.04")
    assert "but the baseline wants" not in alert()[0]["message"]


def test_colour_means_good_or_bad(site, monkeypatch):
    site.fleet["pve1/203"] = seen("pve1-200")
    site.night()
    site.fleet["pve1/203"] = upgraded_nvvm()
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)

    night, history = site.drift("--quiet").out, site.run("history", "--since", "2026-03-02").out

    assert (RED.findall(night), GREEN.findall(night)) == (["error", "builds there now fail"], ["resolved"])
    red, green = (" ".join(colour.findall(history)) for colour in (RED, GREEN))
    assert ("compiler-parts-mismatch" in red, "header-version-mismatch" in green) == (True, True)
    assert ("header-version-mismatch" in red, "13.2.78" in red + green) == (False, False)
