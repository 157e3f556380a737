"""What a new user meets first: help, completion, options, schemas and the wheel."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path

import jsonschema
import pytest
import typer
from typer.testing import CliRunner

from fleetcuda.cli import make_app
from fleetcuda.cli.examples import EXAMPLES
from fleetcuda.errors import InputError
from fleetcuda.probe import load_probes
from fleetcuda.report.documents import schemas
from tests.support import guides
from tests.support.cli import fleetcuda
from tests.support.sshd import free_port

ROOT = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(make_app()).commands
EXAMPLE = ROOT / "inventories/example.toml"


def invoke(*arguments, **options):
    return CliRunner().invoke(
        make_app(), list(map(str, arguments)), prog_name="fleetcuda", catch_exceptions=False, **options
    )


def parsed(name, *arguments):
    return COMMANDS[name].make_context(name, list(arguments)).params


@pytest.mark.parametrize("name", COMMANDS)
def test_help_ends_in_examples_that_parse(name):
    shown = re.findall(r"^ +fleetcuda (.*)", COMMANDS[name].get_help(typer.Context(COMMANDS[name])), re.MULTILINE)
    assert shown == EXAMPLES[name] != []
    for example in shown:
        parsed(*shlex.split(example))


def test_help_loads_no_ssh_library():
    result = fleetcuda("shell", "--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "typer" in loaded
    assert not loaded & {"asyncssh", "fabric", "paramiko", "cryptography"}


def test_a_survey_loads_only_what_it_needs():
    loaded = set(re.findall(r"\| +([\w.]+)", fleetcuda("survey", "--help", PYTHONPROFILEIMPORTTIME="1").stderr))
    assert "fleetcuda.survey" in loaded
    assert not loaded & {"jinja2", "prometheus_client", "fleetcuda.actions"}


def test_version():
    assert (
        invoke("--version").output
        == f"fleetcuda {tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['version']}\n"
    )


def test_an_option_means_one_thing():
    meanings = defaultdict(set)
    for command in COMMANDS.values():
        for option in (each for each in command.params if each.param_type_name == "option"):
            for flag in option.opts:
                meanings[flag].add((option.opts[0], option.is_flag, option.multiple, option.metavar))
    # --playbook adds probes to a survey and picks the fix for a plan; schedule's --force is an older name, and its
    # --user is systemctl's.
    assert {flag for flag, kinds in meanings.items() if len(kinds) > 1} == {"--playbook", "--force", "--user"}
    formats = [each for command in COMMANDS.values() for each in command.params if "--format" in each.opts]
    assert {str(each.default) for each in formats} == {"text"}


def test_hosts_stand_wherever_an_inventory_does():
    takes = {name for name, command in COMMANDS.items() if any("--hosts" in each.opts for each in command.params)}
    assert takes == COMMANDS.keys() - {"accept", "init", "discover", "script", "playbooks", "schema"}
    show = parsed("show", "gpu02", "--hosts", "gpu[01-02]", "--hosts=pve1")
    assert (str(show["inventory"]), show["target"]) == ("hosts:gpu[01-02],pve1", "gpu02")
    assert str(parsed("apply", "plan.toml", "--hosts", "a")["inventory"]) == "hosts:a"
    assert list(parsed("exec", "--hosts", "a", "--", "ls", "--hosts", "b")["command"]) == ["ls", "--hosts", "b"]
    with pytest.raises(InputError, match="not both"):
        parsed("exec", str(EXAMPLE), "--hosts", "a", "--", "ls")


def test_a_schedule_keeps_how_to_connect():
    line = invoke("schedule", "--hosts", "gpu[01-02]", "--transport", "openssh", "--sudo", "--cron").output
    words = shlex.split(line)
    nightly = parsed(*words[words.index("drift") :])
    assert (str(nightly["inventory"]), nightly["transport"], nightly["sudo"]) == ("hosts:gpu[01-02]", "openssh", True)


def test_import_from_a_pipe_never_overwrites(tmp_path):
    assert fleetcuda("import", "-", "-o", "new.toml", stdin='{"gpu": ["a", "b"]}', cwd=tmp_path).returncode == 0
    with pytest.raises(InputError, match="already exists"):
        invoke("import", "--hosts", "c", "-o", tmp_path / "new.toml")
    assert invoke("validate", tmp_path / "new.toml", "--limit", "gpu").output.endswith("2 targets\n  a,b\n")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("su", ["survey"]),
        ("explain headers-m", ["headers-missing"]),
        ("fix inventory.toml --playbook select-t", ["select-toolkit"]),
        ("playbooks align", ["align-wheels"]),
        (f"shell {EXAMPLE} pve", ["pve1", "pve1/200"]),
        (f"survey {EXAMPLE} --limit r1,!tr", ["r1,!training"]),
        ("shell missing.toml gpu", []),
    ],
)
def test_completion(typed, offered):
    words = {"COMP_WORDS": f"fleetcuda {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert invoke(env={"_FLEETCUDA_COMPLETE": "complete_bash", **words}).output.split() == offered


def validator(name):
    return jsonschema.Draft202012Validator(json.loads(schemas()[name]))


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("inventory", [*ROOT.glob("inventories/*.toml"), ROOT / "fleetcuda/inventory/starter.toml"]),
        ("fix-playbook", list(ROOT.glob("playbooks/fixes/*.toml"))),
        ("probe-playbook", list(ROOT.glob("playbooks/probes/*.toml"))),
    ],
)
def test_an_editor_accepts_our_own_files(name, files):
    schema = validator(name)
    schema.check_schema(schema.schema)
    assert files
    for path in files:
        schema.validate(tomllib.loads(path.read_text()))


@pytest.mark.parametrize(
    ("name", "text", "is_valid"),
    [
        ("inventory", 'hosts = [{ name = "a", containers = "all", python = "/v", gpu_arch = 12.0 }]', True),
        ("inventory", 'hosts = [{ name = "a", health.web = "true" }]\naccept = [{ code = "x", reason = "y" }]', True),
        ("inventory", 'hosts = [{ name = "a", usr = "root" }]', False),
        ("inventory", 'hosts = [{ name = "a", transport = "telnet" }]', False),
        ("inventory", 'hosts = [{ name = "a", containers = [{ id = 200, rack = "r1" }] }]', False),
        (
            "fix-playbook",
            'name = "a"\nparams.b = 1\nsteps = [{ action = "check", verify = "x", timeout = "${b}" }]',
            True,
        ),
        ("fix-playbook", 'name = "a"\nsteps = [{ action = "chek", verify = "x" }]', False),
        ("fix-playbook", 'name = "a"\nsteps = [{ action = "write_file", path = "/a", contents = "" }]', False),
        ("probe-playbook", 'probes = [{ name = "a", run = "b", column = false }]', True),
        ("probe-playbook", 'probes = [{ run = "b" }]', False),
    ],
)
def test_an_editor_finds_mistakes(name, text, is_valid):
    assert validator(name).is_valid(tomllib.loads(text)) == is_valid


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="targets run Linux")
def test_a_new_user_who_is_not_root_installs_the_wheel():
    """With the Python in FLEETCUDA_TEST_PYTHON, or else the system's: any user must be able to run it."""
    python = os.environ.get("FLEETCUDA_TEST_PYTHON", "/usr/bin/python3")
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home], cwd=ROOT, check=True)
        subprocess.run([python, "-m", "venv", "--without-pip", home / "venv"], check=True)
        install = ["--python", home / "venv/bin/python", "install", "--quiet", *home.glob("*.whl")]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        if nobody:
            shutil.chown(home, nobody["user"])

        def run(script):
            variables = {"HOME": name, "PATH": f"{name}/venv/bin:/usr/bin:/bin", "PYTHONWARNINGS": "default"}
            result = subprocess.run(
                ["bash", "-ec", script], cwd=home, env=variables, capture_output=True, text=True, **nobody
            )
            assert (result.returncode, result.stderr) == (0, "")
            return result.stdout

        assert run("fleetcuda --version").startswith("fleetcuda ")
        assert "localhost" in run("fleetcuda init; fleetcuda survey inventory.toml --fail-on never")
        assert "First run" in run("fleetcuda drift inventory.toml")
        assert "localhost  exit 0" in run("fleetcuda exec inventory.toml -- true")
        assert "connection refused" in run(f"fleetcuda survey --hosts 127.0.0.1:{free_port()} || test $? = 3")
        run("python -c 'import fleetcuda.fabric'; test -x venv/lib/*/site-packages/fleetcuda/remote/openssh/askpass.sh")
        completion = (
            'eval "$(_FLEETCUDA_COMPLETE=source_bash fleetcuda)"; COMP_WORDS=(fleetcuda explain nvcc-conf) COMP_CWORD=2'
        )
        assert run(f'{completion}; _fleetcuda_completion fleetcuda; echo "${{COMPREPLY[@]}}"') == "nvcc-conflict\n"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(guides.DOCS.rglob("*.md"))], ids=lambda page: page.name)
def test_the_manuals_commands_parse(page):
    """tests/rack/test_guides.py also runs those that belong to a guide."""
    shell = "".join(re.findall(r"^```(?:sh|console)\b.*?\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    for line in re.findall(r"(?:^|^\$ |\| |bin/)fleetcuda (\w.*)", shell, re.MULTILINE):
        parsed(*shlex.split(re.sub(r" 2?>\S+", "", line), comments=True))


def test_the_guide_to_what_is_run_has_every_probe():
    table = (guides.DOCS / "reference/on-a-host.md").read_text().partition("## Other commands")[0]
    first_cells = "".join(re.findall(r"^\| (`[^|]+)\|", table, re.MULTILINE))
    assert sorted(re.findall(r"`([\w-]+)`", first_cells)) == sorted(probe.name for probe in load_probes())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inv --limit gpu01 echo a -l gpu02", 'put "--" before the command'),
        ("inv grep -v x", 'put "--" before the command'),
        ("inv df -h", 'put "--" before the command'),
        ("inv gpu01 -- echo hi", "write --limit gpu01"),
        ("--hosts a,b a -- echo hi", "write --limit a"),
        ("-- inv echo hi", "give INVENTORY or --hosts"),
    ],
)
def test_exec_takes_no_word_for_what_it_is_not(line, message):
    with pytest.raises(InputError, match=message):
        parsed("exec", *line.split())


def test_exec_leaves_the_commands_flags_alone():
    given = parsed("exec", "-l", "a", "inv", "--", "grep", "-v", "-l", "b", "--", "-h")
    assert (list(given["limit"]), list(given["command"])) == (["a"], ["grep", "-v", "-l", "b", "--", "-h"])
    assert "Examples:" in invoke("exec", "--help").output


def test_a_line_of_shell_gets_a_hint():
    result = invoke("exec", ROOT / "inventories/local.toml", "--", "echo a | cat")
    assert result.exit_code == 127
    assert "write -- sh -c 'echo a | cat'" in result.output


def test_validate_shows_where_each_host_is(caplog):
    with caplog.at_level("WARNING", "fleetcuda"):  # puts the level back
        assert invoke("validate", "--hosts", "me@a:2", "-v").stderr == "+ a: me@a port 2\n"
