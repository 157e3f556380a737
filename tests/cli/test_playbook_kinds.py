"""A probe playbook and a fix playbook are told apart, wherever one is given for the other."""

import tomllib

import pytest

from tests.support.nights import Site

PROBE = '[[probes]]\nname = "bios"\nrun = "cat /sys/class/dmi/id/bios_version"\n'
FIX = 'name = "mark"\n[[steps]]\naction = "write_file"\npath = "/etc/mark"\ncontent = "x"\n'


@pytest.fixture
def given(tmp_path, monkeypatch, capsys):
    site = Site(tmp_path, monkeypatch, capsys)
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        (tmp_path / "mine.toml").write_text(text)
        return site.command(*arguments, "mine.toml")

    return run


def test_a_probe_playbook_is_named_and_printed(given):
    outcome = given(PROBE, "playbooks")
    assert outcome.out.startswith("# mine.toml: this is a probe playbook, and it is valid. It adds bios.\n")
    assert (outcome.code, tomllib.loads(outcome.out)) == (0, tomllib.loads(PROBE))


@pytest.mark.parametrize(
    ("text", "command", "words"),
    [
        (PROBE + 'needs = "gpsu"', ["playbooks"], 'not valid\nmine.toml:4: probes[1].needs: "gpsu" is not an earlier'),
        (PROBE + 'pattern = "("', ["playbooks"], "not a regular expression"),
        (FIX + PROBE, ["playbooks"], "probes: unknown key"),
        (PROBE + "[", ["playbooks"], "not valid TOML"),
        (PROBE, ["plan", "inventory.toml", "--playbook"], "mine.toml: this is a probe playbook"),
        (FIX, ["survey", "inventory.toml", "--playbook"], "mine.toml: this is a fix playbook"),
    ],
)
def test_a_bad_or_misplaced_playbook_is_refused(given, text, command, words):
    outcome = given(text, *command)
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err
