"""A job runner may start a command with no standard input at all."""

import subprocess
import sys

import pytest

from tests.cli.test_saved_plans import HOST, OLD_PLAN
from tests.inventory.test_ansible import written
from tests.support.cli import command_environment


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["apply", "plan.toml"], "add --yes"),
        (["shell", "hosts.ini", "a"], "a shell needs a terminal"),
        (["survey", "hosts.ini", "--ask-sudo-password"], "no password was given"),
    ],
)
def test_a_command_that_would_ask_says_that_it_cannot(tmp_path, arguments, words):
    written(tmp_path, {"plan.toml": OLD_PLAN, "hosts.ini": HOST})
    command = ["sh", "-c", 'exec "$@" <&-', "sh", sys.executable, "-m", "fleetcuda", *arguments]
    result = subprocess.run(command, cwd=tmp_path, env=command_environment(), capture_output=True, text=True)
    assert (result.returncode, words in result.stderr) == (2, True)
