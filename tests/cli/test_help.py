"""The list of commands: how it reads, and how little it loads."""

import re

import pytest

from fleetcuda.cli.catalog import JOBS
from fleetcuda.cli.examples import EXAMPLES
from tests.support.cli import fleetcuda

BASH = {"_FLEETCUDA_COMPLETE": "complete_bash", "COMP_CWORD": "1"}
ZSH = {"_FLEETCUDA_COMPLETE": "complete_zsh"}


def test_help_groups_every_command_by_job_on_one_line_of_80_columns():
    text = fleetcuda("--help", COLUMNS="80").stdout
    groups = re.findall(r"^(\w.*):\n((?:  \w.*\n)+)", text, re.MULTILINE)
    shown = {job: dict(line.split(maxsplit=1) for line in lines.splitlines()) for job, lines in groups}
    assert shown == JOBS
    assert list(shown["Start here"]) == ["survey", "fix", "drift"] and groups[0][0] == "Start here"
    assert text.index("Start here") < text.index("--version")
    assert sorted(name for names in shown.values() for name in names) == sorted(EXAMPLES)


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [
        (["--help"], {}, "rollback"),
        (["--version"], {}, "fleetcuda "),
        ([], BASH | {"COMP_WORDS": "fleetcuda ro"}, "rollback"),
    ],
)
def test_listing_the_commands_loads_none_of_them(arguments, variables, expected):
    result = fleetcuda(*arguments, PYTHONPROFILEIMPORTTIME="1", **variables)
    loaded = set(re.findall(r"\| +([\w.]+)", result.stderr))
    assert expected in result.stdout and "typer" in loaded
    assert not loaded & {"pydantic", "asyncio", "rich", "importlib.metadata"}


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        (["-v", "script", "--help"], {}),
        ([], BASH | {"COMP_WORDS": "fleetcuda\nscript\n--pl", "COMP_CWORD": "2"}),
        ([], ZSH | {"_TYPER_COMPLETE_ARGS": "fleetcuda script --pl"}),
    ],
)
def test_the_command_that_is_named_has_its_options(arguments, variables):
    assert "--playbook" in fleetcuda(*arguments, **variables).stdout


def test_a_mistyped_command_is_refused_although_a_later_word_is_one():
    result = fleetcuda("survy", "script")
    assert result.returncode == 2 and "No such command 'survy'" in result.stderr
