import json
import re
import shlex
import subprocess
import sys
from datetime import time

import pytest

from fleetcuda.schedule import Job


def test_units_run_drift_with_absolute_paths(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    out = site.command("schedule", "inventory.toml", "--at", "4:30", "--html", "drift.html", "-l", "!gpu01").out
    assert shlex.split(re.search("^ExecStart=(.*)", out, re.MULTILINE)[1])[3:] == [
        *("fleetcuda", "drift", str(site.inventory), "--quiet"),
        *(f"--state-dir={site.folder}/state", f"--html={site.folder}/drift.html", "--limit=!gpu01"),
    ]
    assert "OnCalendar=*-*-* 04:30:00" in out
    assert "\nUser=" in out
    assert "\nUser=" not in site.run("schedule", "--user").out


def test_writing_leaves_edited_units_alone(site):
    assert "systemctl enable --now fleetcuda-lab-" in site.run("schedule", "--write", site.folder).out
    assert site.run("schedule", "--write", site.folder).code == 0
    (timer,) = site.folder.glob("*.timer")
    timer.write_text("edited")
    assert (site.run("schedule", "--write", site.folder).code, timer.read_text()) == (2, "edited")
    assert site.run("schedule", "--write", site.folder, "--force").code == 0
    assert "[Timer]" in timer.read_text()


@pytest.mark.parametrize("escapable", ["%", r"%\\"], ids=["percent", "percent and backslash"])
def test_a_cron_line_keeps_arguments_as_text(escapable):
    words = ["a b", "100%", r"\%", "\\\\", "it's", "$(false)", "`false`", "; #", "*", ""]
    command = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words]
    line = Job("job", "title", command, time(3, 5), None).cron_line()
    assert line.startswith("5 3 * * * ")
    # As crontab(5) has it: the command ends at the first % that has no backslash before it.
    script = re.sub(rf"\\([{escapable}])|%.*", lambda match: match[1] or "", line.removeprefix("5 3 * * * "))
    assert json.loads(subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout) == words


def test_urls_in_the_environment_stay_out_of_the_schedule(site, monkeypatch):
    monkeypatch.setenv("FLEETCUDA_ALERT_URLS", "json://127.0.0.1/secret")
    outcome = site.run("schedule", "--cron")
    assert "secret" not in outcome.out + outcome.err
    assert "give it --alerts-file" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--at", "25:00"], "not a time of day"),
        (["--cron", "--user"], "are for systemd"),
        (["--limit", "gpu99"], "matches no target"),
        (["--state-dir", "a\nExecStart=b"], "control character"),
        (["--html", "/no/such/folder/a.html"], "there is no folder"),
        (["--alerts-file", "/no/such/file"], "No such file"),
    ],
)
def test_what_would_fail_at_night_fails_now(site, arguments, words):
    outcome = site.run("schedule", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err
