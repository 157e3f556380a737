"""Hosts whose output is endless, cut, forged or hostile to a terminal."""

import re

import pytest

from tests.faults.night import sshd_setting
from tests.support.cli import exit_status, on_a_terminal

slow = pytest.mark.slow
FLOODED = "flooded: sent more than 16 MiB"
ESCAPES = r"\033]0;owned\007\033[2J\302\233\342\200\256\r\377\300"


def interactively(lines):
    return f"cat >>~/.bashrc <<'END'\n[ -z \"$PS1\" ] || {{ {lines}; }}\nEND\n"


def program(path, lines):
    return f"cat >{path} <<'END'\n#!/bin/sh\n{lines}\nEND\nchmod +x {path}\n"


@pytest.mark.parametrize("transport", ["ssh", pytest.param("openssh", marks=slow)])
def test_a_login_that_never_stops_printing(night, transport):
    for name, flood in {"lines": "yes", "one-line": "cat /dev/zero", "errors": "yes >&2"}.items():
        night.rack.add_host(name, setup=f"sed -i '1i {flood}' ~/.bashrc")

    ended = night.survey("--transport", transport)

    assert (ended.code, list(ended.rows.values())[1:]) == (3, [("unreachable", FLOODED)] * 3)


@pytest.mark.parametrize("hosts", [30, pytest.param(250, marks=slow)])
def test_a_command_that_floods_a_fleet_is_kept_once(night, hosts):
    night.add_aliases(hosts)

    ended = night.run("exec", "--concurrency", 2, "--", "yes", "y" * 1000)

    assert (ended.code, ended.stdout.partition("\n")[0]) == (3, f"gpu[001-{hosts:03}],healthy  incomplete: {FLOODED}")


@pytest.mark.parametrize("flood", [pytest.param("yes", marks=slow), "tr '\\0' x </dev/zero"], ids=["lines", "one-line"])
def test_programs_that_never_stop_printing_cost_the_host_no_memory(night, flood):
    night.rack.add_host("probe")
    night.rack.add_host("smi", setup=program("/usr/bin/nvidia-smi", flood))
    night.rack.add_host("profile", setup=interactively(flood))
    endless = f'int main() {{ execlp("sh", "sh", "-c", "{flood}", 0); }}'
    night.rack.add_host("cmake").check("gcc -w -x c -o /usr/local/bin/cmake -", stdin=endless.replace("\\", "\\\\"))

    with night.watching_memory("probe", "smi", "profile", "cmake"):
        ended = night.survey(*night.probe(f'[ "$(uname -n)" != probe ] || {flood}'))

    assert ended.code == 3
    assert {name: [gap["section"] for gap in each["facts"]["gaps"]] for name, each in ended.targets.items()} == {
        "healthy": [],
        "probe": ["site"],
        "smi": ["gpus"],
        "profile": ["logins"],
        "cmake": [],
    }


@slow
def test_output_that_is_cut_on_the_way(night):
    lengths = (0, 20, 60, 400, 1500)
    for length in lengths:
        cut = f"ForceCommand $SSH_ORIGINAL_COMMAND | head -c {length}"
        night.rack.add_host(f"cut{length}", setup=sshd_setting(cut))

    ended = night.survey()

    statuses = [ended.rows[f"cut{length}"][0] for length in lengths]
    assert (ended.code, statuses) == (3, ["unreachable"] * 3 + ["incomplete"] * 2)
    assert not any(each["findings"] for each in ended.targets.values())


def test_forged_markers(night):
    """Each place that can print replays a whole conversation with another host."""
    forger = night.rack.add_host("forger", setup=interactively("cat /etc/forgery"))
    night.rack["healthy"].check("""sed -i '1i [ -n "$PS1" ] || exec > >(tee /tmp/said)' ~/.bashrc""")
    night.survey("--limit", "healthy")
    forger.write("/etc/forgery", forgery := night.rack["healthy"].check("cat /tmp/said"))
    forger.check("sed -i '1i cat /etc/forgery' ~/.bashrc; echo 'export CUDA_HOME=/gone' >/etc/profile.d/cuda.sh")

    ended = night.survey(*night.probe("cat /etc/forgery; exit 5"))

    assert re.search(r"fleetcuda-\w+-end 0", forgery)
    assert (ended.code, ended.rows["forger"]) == (1, ("error", "site: failed with exit status 5"))
    assert [each["code"] for each in ended.targets["forger"]["findings"]] == ["cuda-home-invalid"]


def test_escapes_and_invalid_utf8_in_version_strings(night):
    source = f'int main() {{ puts("Cuda compilation tools, release 12.4, V12.4.131{ESCAPES}"); }}'
    setup = f"""
        printf 'PRETTY_NAME="Odd{ESCAPES}"\\nID=odd{ESCAPES}\\nVERSION_ID=1{ESCAPES}\\n' >/etc/os-release
        kit=$(printf '/opt/kit{ESCAPES}'); mkdir -p "$kit/bin"; touch "$kit/bin/nvcc.profile"
        printf %s '{source}' | gcc -w -x c -o "$kit/bin/nvcc" -
        cp "$kit/bin/nvcc" /usr/local/bin/cmake
        printf 'export CUDA_HOME="%s"\\n' "$kit" >/etc/profile.d/cuda.sh
        sed -i "s/^Model.*/&$(printf '{ESCAPES}')/" /proc/driver/nvidia/gpus/*/information
    """
    night.rack.add_host("odd", setup=setup)

    as_json = night.survey()
    shown = []
    for arguments in (("survey", night.rack.inventory), ("show", night.rack.inventory, "odd")):
        terminal = on_a_terminal(*arguments)  # it decodes strictly
        exit_status(terminal)
        shown.append(terminal.before)

    assert (as_json.code, as_json.rows["odd"]) == (1, ("error", None))
    assert "\x1b]0;owned" in as_json.targets["odd"]["facts"]["gpus"][0]["name"] and "\x1b" not in as_json.stdout
    for screen in shown:
        assert r"\x1b]0;owned" in screen and "\ufffd" in screen
        assert not re.search("\x1b]|\x1b\\[2J|[\x07\x9b\u202e]", screen)
