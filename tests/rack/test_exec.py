import json
import subprocess
import sys

import jsonschema
import pytest

from fleetcuda.report.documents import schemas
from tests.support.cases import HELPERS
from tests.support.cli import command_environment, fleetcuda

AWKWARD = ["it's", 'a "b"', "$HOME", "`id`", "a;b", "*", "", "two\nlines", "\\n!", "--limit", "größe"]


def test_equal_output_is_folded_and_the_highest_exit_code_kept(rack):
    script = 'case $(hostname) in gpu04) echo "odd\033[2J" >&2; exit 4 ;; ct201) exit 9 ;; esac; printf "a\tb"'
    result = fleetcuda("exec", rack.inventory, "--limit", "r1,pve1", "-v", "--", "sh", "-c", script)
    assert result.stdout.splitlines() == [
        *("gpu[01-03],pve1,pve1/[200,202-203]  exit 0", "  a\tb"),
        *("gpu04  exit 4", "  odd\\x1b[2J"),
        "pve1/201  exit 9",
        "pve1/204  stopped",
    ]
    assert result.returncode == 9
    assert "+ pve1/200: pct exec 200 > sh: sh -c 'case $(hostname) in" in result.stderr


def test_arguments_arrive_as_they_stand_with_no_file_but_the_ssh_config(rack, tmp_path):
    arguments = ("--hosts", "pve1/200", "--transport", "openssh", "--format", "json", "--", "printf", "<%s>", *AWKWARD)
    result = fleetcuda("exec", *arguments, **rack.home(tmp_path))
    document = json.loads(result.stdout)
    jsonschema.validate(document, json.loads(schemas()["exec"]))
    printed = "".join(f"<{each}>" for each in AWKWARD)
    assert [(each["name"], each["exit_code"], each["output"]) for each in document["targets"]] == [
        ("pve1/200", 0, printed)
    ]
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["-l", "gpu01", "--", "ls /"], 127, "gpu01  exit 127"),
        (["-l", "pve1/204", "--", "true"], 3, "pve1/204  stopped"),
        (["-l", "gpu01", "--timeout", 3, "--", "sleep", 60], 3, "gpu01  incomplete: did not finish within 3 s"),
    ],
)
def test_a_command_that_does_not_run_to_its_end(rack, arguments, status, said):
    result = fleetcuda("exec", rack.inventory, *arguments)
    assert (result.returncode, result.stdout.splitlines()[0]) == (status, said)
    rack["gpu01"].check("timeout 30 sh -c 'while grep -qx sleep /proc/[0-9]*/comm; do sleep 0.1; done'")


def test_a_file_that_cannot_be_run(rack):
    result = fleetcuda("exec", rack.inventory, "-l", "gpu01", "--", "/etc/passwd")
    assert (result.returncode, result.stdout) == (126, "gpu01  exit 126\n  /etc/passwd: not executable\n")


def test_in_an_environment_the_exports_apply(rack):
    script = 'command -v nvcc; command -v python; echo "$CUDAARCHS" "$@"'
    result = fleetcuda(
        "exec",
        rack.inventory,
        "-l",
        "gpu05",
        "--python",
        "/srv/venv",
        "--format",
        "json",
        "--",
        "sh",
        "-c",
        script,
        "sh",
        "a'$b",
    )
    assert (
        json.loads(result.stdout)["targets"][0]["output"]
        == "/usr/local/cuda-13.0/bin/nvcc\n/srv/venv/bin/python\n120 a'$b\n"
    )


def test_in_a_service_and_in_logins_nothing_is_changed(new_rack):
    setup = f"""{HELPERS}
        user ann /usr/bin/tcsh; echo 'setenv TOKEN of-ann; echo hello' >~ann/.cshrc
        user bob; echo 'export TOKEN=of-bob' >>~bob/.bashrc
        echo TOKEN=of-serve >/etc/serve.env
        unit 'ExecStart=/bin/sleep 999' User=bob EnvironmentFile=/etc/serve.env WorkingDirectory=/srv
    """
    new_rack.add_container(new_rack.add_node("pve1"), 200, setup=setup)

    def run(*inside):
        script = 'echo "$(id -un) $PWD $TOKEN"; printf "<%s>" "$@"; exit 7'
        result = fleetcuda(
            "exec",
            new_rack.inventory,
            "-l",
            "pve1/200",
            *inside,
            "--format",
            "json",
            "--",
            "sh",
            "-c",
            script,
            "sh",
            *AWKWARD,
        )
        (seen,) = json.loads(result.stdout)["targets"]
        return result.returncode, seen["reason"] or seen["output"].removesuffix(
            "".join(f"<{each}>" for each in AWKWARD)
        )

    assert run("--service", "serve") == (7, "bob /srv of-serve\n")
    assert run("--user", "ann") == (7, "ann /home/ann of-ann\n")
    assert run("--user", "bob") == (7, "bob /home/bob of-bob\n")
    assert run("--user", "eve") == (3, "it did not start: there is no user eve")
    assert run("--service", "absent")[1].startswith("it has no service absent")


@pytest.mark.parametrize("inside", ["--user=root", pytest.param("--service=sglang", marks=pytest.mark.slow)])
def test_a_long_command_shows_its_output_as_it_comes_and_ends_with_the_controller(rack, inside):
    command = ["exec", rack.inventory, "-l", "pve1/203", inside, "--", "sh", "-c", "echo begun; exec sleep 987"]
    with subprocess.Popen(
        [sys.executable, "-m", "fleetcuda", *command], env=command_environment(), stdout=subprocess.PIPE
    ) as controller:
        assert controller.stdout.readline() == b"pve1/203: begun\n"
        controller.kill()
    rack["pve1/203"].check("timeout 30 sh -c 'while pgrep -fx \"sleep 987\"; do sleep 0.1; done'")
