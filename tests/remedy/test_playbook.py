import pytest

from fleetcuda.errors import InputError
from fleetcuda.remedy.playbook import built_in_playbooks, find_playbook
from tests.generated import playbooks_page
from tests.support.cases import TESTS
from tests.support.cli import fleetcuda

SMALLEST = """name = "example"
[[steps]]
name = "mark the host"
action = "run"
run = "touch /etc/marked"
undo = "rm -f /etc/marked"
verify = "test -e /etc/marked"
"""
TYPED = """name = "typed"
[params]
folder = { type = "path" }
release = { type = "release", default = 13.0 }
extra = false

[[steps]]
action = "link"
links = { "${folder}/cuda" = "cuda-${release.major}" }

[[steps]]
when = "${extra}"
action = "run"
run = "echo ${folder}"
irreversible = true
verify = "false"
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "fix.toml").write_bytes(text.encode(encoding))
        return find_playbook(str(tmp_path / "fix.toml"))

    return load


def test_a_file_saved_on_windows_reads_like_a_clean_one(load):
    text = SMALLEST.replace('"touch /etc/marked"', '"""\ntouch /etc/marked\n"""')
    assert load(text.replace("\n", "\r\n"), "utf-16").steps({}) == load(text).steps({})


def test_params_fill_typed_steps_once_and_reach_scripts_only_as_variables(load):
    link, run = load(TYPED).steps({"folder": "/opt/${release}", "extra": "yes"})
    assert link.do.links == {"/opt/${release}/cuda": "cuda-13"}
    assert (run.do.run, run.params) == (
        "echo ${folder}",
        {"folder": "/opt/${release}", "release": "13.0", "extra": "true"},
    )
    assert len(load(TYPED).steps({"folder": "/opt"})) == 1


def test_a_playbook_without_declared_params_takes_any(load):
    assert load(SMALLEST).steps({"GREETING": "a b"})[0].params == {"GREETING": "a b"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs --param folder="),
        ({"folder": "opt"}, "not an absolute path"),
        ({"folder": "/opt/../etc"}, "not an absolute path"),
        ({"folder": "/a\nb"}, "control character"),
        ({"folder": "/a", "relase": "1"}, 'Did you mean "release"?'),
        ({"folder": "/a", "release": "13"}, "should be a release"),
    ],
)
def test_a_bad_value(load, given, message):
    with pytest.raises(ValueError) as raised:
        load(TYPED).steps(given)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALLEST.replace("verify =", "#"), 'fix.toml:2: steps[1]: has no "verify"'),
        (SMALLEST.replace("undo =", "#"), 'needs either "undo" or "irreversible = true"'),
        (SMALLEST.replace('"rm -f /etc/marked"', '" "'), "steps[1].undo: should be a script"),
        (SMALLEST.replace('"run"', '"runs"'), 'Did you mean "run"?'),
        (SMALLEST + "timout = 1", 'fix.toml:8: steps[1].timout: unknown key. Did you mean "timeout"?'),
        ('findings = "header-missing"\n' + SMALLEST, 'Did you mean "headers-missing"?'),
        ("version = 3\n" + SMALLEST, "format version 3"),
        (SMALLEST + 'on = "host"', "in a playbook with version = 2"),
        ("version = 2\n" + SMALLEST + 'on = "node"', 'should be "host" or "containers"'),
        (TYPED.replace("${folder}/cuda", "${foldr}/cuda"), 'Did you mean "folder"?'),
        (TYPED.replace("extra = false", "PATH = 1"), "would change how the scripts run"),
        (SMALLEST + "when = [1]", "steps[1].when: should be true"),
        ('name = "x"\nsteps = []', "steps: "),
        (
            'name = "x"\n[[steps]]\naction = "set_environment"\nprepend.LD_LIBRARY_PATH = "/usr/local/cuda/lib64"',
            "shadows the wheels'",
        ),
    ],
)
def test_a_bad_playbook_is_refused_on_loading(load, text, message):
    with pytest.raises(InputError) as raised:
        load(text)
    assert message in str(raised.value)


def test_playbooks_lists_and_shows_what_the_manual_describes():
    listed = fleetcuda("playbooks").stdout
    assert all(name in listed for name in built_in_playbooks())
    assert (TESTS.parent / "docs/reference/built-in-playbooks.md").read_text() == playbooks_page(), "run make docs"
    assert fleetcuda("playbooks", "align-wheels").stdout == built_in_playbooks()["align-wheels"].file.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--playbook", "align-wheel"], 'Did you mean "align-wheels"?'),
        (["--playbook", "include-first"], "needs --param folder"),
        (["--playbook", "restart-service", "--param", "service=x"], "needs --restart-services"),
        (["--param", "release"], "NAME=VALUE"),
        (["--param", "release=13.0"], "needs --playbook"),
    ],
)
def test_bad_arguments_are_refused_before_connecting(arguments, message):
    result = fleetcuda("plan", TESTS.parent / "inventories/local.toml", *arguments)
    assert result.returncode == 2 and message in result.stderr
