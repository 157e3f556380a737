"""Runs the real command."""

import json
import os
import subprocess
import sys

import pexpect


def command_environment(**variables):
    """Away from the developer's own SSH agent."""
    return {
        name: value
        for name, value in os.environ.items()
        if name not in ("SSH_AUTH_SOCK", "COLUMNS", "FLEETCUDA_TRANSPORT")
    } | variables


def fleetcuda(*arguments, stdin="", cwd=None, **variables):
    """It never ends in a traceback."""
    result = subprocess.run(
        [sys.executable, "-m", "fleetcuda", *map(str, arguments)],
        input=stdin,
        env=command_environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def on_a_terminal(*arguments, **variables):
    """The command on a real pseudo-terminal."""
    arguments = ["-m", "fleetcuda", *map(str, arguments)]
    environment = command_environment(TERM="xterm", **variables)
    return pexpect.spawn(
        sys.executable, arguments, env=environment, encoding="utf-8", timeout=120, dimensions=(30, 150)
    )


def exit_status(terminal):
    terminal.expect(pexpect.EOF)
    assert "Traceback" not in terminal.before, terminal.before
    return terminal.wait()


def surveyed(inventory, *arguments, **options):
    """The JSON for each target, by name."""
    result = fleetcuda("survey", inventory, "--format", "json", *arguments, **options)
    assert result.stdout, result.stderr
    return {target["name"]: target for target in json.loads(result.stdout)["targets"]}


def codes(target, severity="error"):
    return [finding["code"] for finding in target["findings"] if finding["severity"] == severity]
