"""For tests that fix a rack."""

import json
import subprocess
import sys

import tomli_w

from tests.lab import builds
from tests.support.cli import command_environment, fleetcuda

MARK = {"action": "run", "run": "touch /etc/marked", "undo": "rm /etc/marked", "verify": "test -e /etc/marked"}

_SNAPSHOT = r"""
cd /
find etc usr/local opt home root srv var/lib/dpkg/alternatives \
    \( -name __pycache__ -o -name .bash_history -o -name .cache \) -prune \
    -o -name ld.so.cache -o -path '*/site-packages/*' ! -regex '.*/site-packages/\(nvidia\|cuda_t\|~\).*' -prune \
    -o -type f -printf '%p %m %U:%G %s %Ts\n' -o -printf '%p %y %m %U:%G %l\n' | sort
find etc -type f -exec cksum {} + | sort -k 3
dpkg-query -W -f '${Package} ${Version} ${Status}\n'; apt-mark showauto
"""


def snapshot(target):
    """Files with their sizes and times, links, modes, owners and packages."""
    return set(target.check(_SNAPSHOT).splitlines())


def playbook(rack, *steps, **keys):
    path = rack.inventory.with_name("playbook.toml")
    path.write_text(tomli_w.dumps({"name": "test", **keys, "steps": steps}))
    return path


def gate(name):
    """A script that says it has been reached, and waits to be let through."""
    return f"touch /tmp/{name}.reached; timeout 120 sh -c 'until [ -e /tmp/{name}.open ]; do sleep 0.05; done'"


def wait_at(target, name):
    target.check(f"timeout 120 sh -c 'until [ -e /tmp/{name}.reached ]; do sleep 0.05; done'")


def operate(rack, command, *arguments, controller="own", **options):
    """Runs a command that changes things. Returns its exit code, and each target's outcome."""
    where = [] if command == "apply" else [rack.inventory]
    state = ["--state-dir", rack.inventory.with_name(controller)]
    result = fleetcuda(command, *where, *arguments, *state, "--yes", "--format", "json", **options)
    assert result.stdout, result.stderr
    print(result.stderr)
    return result.returncode, {each["name"]: each for each in json.loads(result.stdout)["targets"]}


def endings(result):
    code, outcomes = result
    return code, {name: each["status"] for name, each in outcomes.items()}


def start(rack, command, *arguments, module="fleetcuda", **variables):
    """A controller in the background."""
    argv = [command, rack.inventory, *arguments, "--yes", "--state-dir", rack.inventory.with_name("own")]
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, argv)],
        env=command_environment(**variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def passes(target, build=builds.COMPILE_AND_LINK):
    return target.run(build, login=True).returncode == 0


def planned(rack, *arguments):
    plan = json.loads(fleetcuda("plan", rack.inventory, "--format", "json", *arguments).stdout)
    return [
        step["playbook"] for target in plan["targets"] for step in target["steps"] if step["do"]["action"] != "check"
    ]


def fix_and_roll_back(rack, target, *arguments, between=lambda: None):
    before = snapshot(target)
    assert endings(operate(rack, "fix", *arguments)) == (0, {target.name: "fixed"})
    between()
    assert endings(operate(rack, "rollback")) == (0, {target.name: "rolled back"})
    assert snapshot(target) ^ before == set()
