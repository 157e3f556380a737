import sys

import pytest

from tests.support import receivers
from tests.support.nights import HOSTILE, changed, seen, upgraded_nvvm, with_kernel
from tests.support.receivers import SECRET
from tests.support.sshd import free_port


@pytest.fixture
def hook(recorded, monkeypatch):
    with receivers.webhook() as server:
        monkeypatch.setenv("FLEETCUDA_ALERT_URLS", server.url)
        yield server


def test_only_news_is_sent(recorded, hook):
    recorded.night()
    assert hook.messages == []
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    recorded.night()
    recorded.night()
    (message,) = hook.messages
    assert message["title"] == "fleetcuda lab: Builds now fail on pve1/203."
    assert message["type"] == "failure"
    assert "nvidia-nvvm  13.0.88 -> 13.2.78" in message["message"]
    assert "/srv/venv/bin/python -m pip install 'cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.0.3'" in message["message"]


def test_a_target_alerts_when_it_is_lost_and_when_it_returns(recorded, hook):
    for sight in ("connection refused", "connection refused", "timed out", seen("gpu01"), seen("gpu01")):
        recorded.fleet["gpu01"] = sight
        recorded.night()
    assert [each["title"].partition(": ")[2] for each in hook.messages] == [
        "gpu01 could not be seen.",
        "gpu01 returned.",
    ]


def test_a_first_run_a_dry_run_and_accepted_findings_send_nothing(recorded, hook):
    recorded.configure('[[accept]]\ncode = "restart-pending"\nreason = "restarts on Sundays"')
    facts = seen("pve1-203")
    recorded.fleet["pve1/203"] = changed(facts, services=[changed(facts.services[0], running_variables={})])
    recorded.night()
    recorded.fleet["gpu01"] = "connection refused"
    recorded.night("--state-dir", recorded.folder / "fresh")
    recorded.night("--dry-run")
    recorded.night("--alert-on", "never")
    assert hook.messages == []
    recorded.night("--alert-on", "always")
    assert len(hook.messages) == 1


def test_a_failed_delivery_is_reported_and_sent_again_to_that_destination_only(recorded, hook):
    with receivers.webhook() as other:
        (file := recorded.folder / "urls").write_text(f"# on call\r\n{other.url}\r\n")
        hook.status = 503
        for number in (1, 2):
            recorded.fleet["gpu01"] = with_kernel(seen("gpu01"), f"6.9.{number}")
            night = recorded.night("--alerts-file", file)
            assert (night.code, night.json["undelivered_alerts"]) == (1, number)
            assert "not delivered to JSON (URL 1 in FLEETCUDA_ALERT_URLS): it answered with status 503" in night.err
            assert SECRET not in night.out + night.err
        hook.status = 200
        for _ in range(2):
            night = recorded.night("--alerts-file", file)
            assert (night.code, night.err, night.json["undelivered_alerts"]) == (0, "", 0)
    assert hook.messages == other.messages
    assert ["-> 6.9.2" in each["message"] for each in hook.messages] == [False, True]
    assert not [path for path in recorded.database.parent.iterdir() if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize("failing", [0, 1], ids=["the variable's fails", "the file's fails"])
def test_an_alert_waits_for_whichever_of_two_new_sources_failed(site, monkeypatch, failing):
    site.night()
    with receivers.webhook() as first, receivers.webhook() as second:
        monkeypatch.setenv("FLEETCUDA_ALERT_URLS", first.url)
        (file := site.folder / "urls").write_text(second.url)
        (first, second)[failing].status = 503
        site.fleet["pve1/203"] = upgraded_nvvm()
        assert site.night("--alerts-file", file).json["undelivered_alerts"] == 1


def test_a_body_that_is_refused_holds_nothing_up(recorded, hook):
    hook.limit = 400
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    assert recorded.night().json["undelivered_alerts"] == 0
    assert "Builds now fail" in hook.messages[0]["title"]


def test_a_run_by_hand_leaves_its_news_for_the_timer(recorded, hook, monkeypatch):
    with receivers.webhook() as timers:
        (file := recorded.folder / "urls").write_text(timers.url)
        monkeypatch.delenv("FLEETCUDA_ALERT_URLS")
        recorded.night("--alerts-file", file)
        recorded.fleet["pve1/203"] = upgraded_nvvm()
        recorded.night()
        monkeypatch.setenv("FLEETCUDA_ALERT_URLS", hook.url)
        recorded.night()
        assert (len(hook.messages), timers.messages) == (1, [])

        assert recorded.night("--alerts-file", file).json["undelivered_alerts"] == 0
    assert hook.messages == timers.messages


def test_an_alert_outlives_a_short_retention(recorded, hook):
    recorded.configure("[drift]\nkeep_days = 1")
    recorded.fleet["pve1/203"], hook.status = upgraded_nvvm(), 503
    for _ in range(3):
        recorded.night()
    hook.status = 200
    recorded.night()
    assert len(hook.messages) == 1


@pytest.mark.parametrize("name", ["pve1/204", "pve1/205"], ids=["was stopped", "is new"])
def test_a_container_that_turns_up_broken_alerts(recorded, hook, name):
    recorded.fleet[name] = upgraded_nvvm()
    assert recorded.night().code == 1
    assert hook.messages[0]["type"] == "failure" and "compiler-parts-mismatch" in hook.messages[0]["message"]


def test_an_alert_reaches_a_url_that_was_corrected(recorded, hook, monkeypatch):
    monkeypatch.setenv("FLEETCUDA_ALERT_URLS", f"json://127.0.0.1:{free_port()}/{SECRET}")
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    failed = recorded.drift()
    assert "could not be reached" in failed.err
    assert SECRET not in failed.out + failed.err
    monkeypatch.setenv("FLEETCUDA_ALERT_URLS", hook.url)
    recorded.night()
    assert len(hook.messages) == 1


def test_mail_and_chat_get_a_hosts_words_as_text(recorded, hook, monkeypatch):
    recorded.fleet["gpu01"] = with_kernel(seen("gpu01"), HOSTILE)
    with receivers.mailbox() as box:
        monkeypatch.setenv("FLEETCUDA_ALERT_URLS", f"{hook.url}, {box.url}")
        assert recorded.night().err == ""
    (mail,) = box.messages
    assert mail["Subject"].startswith("fleetcuda lab: gpu01 changed")
    for text in (mail.get_body().get_content(), hook.messages[0]["message"]):
        assert "onerror" in text
        assert not [markup for markup in ("<img", "<!channel>", "@everyone", "](", "\x1b") if markup in text]


@pytest.mark.parametrize("url", [f"nonsense://{SECRET}", f"https://127.0.0.1/{SECRET}", SECRET, f"slack://{SECRET}"])
def test_a_bad_url_is_refused_without_being_shown(site, url):
    (file := site.folder / "urls").write_text(f"\n{url}\n")
    night = site.night("--alerts-file", file)
    assert night.code == 2
    assert f"{file}:2: not a URL that Apprise knows" in night.err
    assert SECRET not in night.err
    assert not site.database.exists()


def test_a_url_in_place_of_the_file_is_not_shown(site):
    night = site.night("--alerts-file", f"json://127.0.0.1/{SECRET}")
    assert (night.code, SECRET in night.err) == (2, False)


def test_without_apprise_the_extra_is_named(recorded, hook, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    night = recorded.night()
    assert (night.code, "pip install apprise" in night.err) == (2, True)
