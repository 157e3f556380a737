"""A wrong value is fixed where it is set, and judged the way that its owner works."""

import subprocess

import pytest

from fleetcuda.resources import source
from tests.lab import layers, practice
from tests.support.cases import HELPERS
from tests.support.cli import codes, fleetcuda, surveyed
from tests.support.fixing import endings, fix_and_roll_back, operate, planned, playbook

KIT = [layers.toolkits("13.0")]
RIGHT = practice.CUDA_13_0
slow = pytest.mark.slow


def home_in_login(host, user):
    start = 'case $SHELL in *csh) exec $SHELL -l ;; *) exec $SHELL -l -i -c "printenv CUDA_HOME" ;; esac'
    shell = f"$(getent passwd {user} | cut -d : -f 7)"
    return host.run(f"echo printenv CUDA_HOME | su {user} -s /bin/sh -c 'SHELL=$0; {start}' {shell}").stdout


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash", "echo 'export CUDA_HOME=/opt/gone' | tee -a .bashrc >>.profile"),
        pytest.param("bash", "echo 'export CUDA_HOME=/opt/gone' >cuda.sh; echo '. ~/cuda.sh' >>.bashrc", marks=slow),
        pytest.param("zsh", "echo 'export CUDA_HOME=/opt/gone' >.zshrc", marks=slow),
        pytest.param("tcsh", "echo 'setenv CUDA_HOME /opt/gone' >.tcshrc", marks=slow),
        pytest.param(
            "fish",
            "mkdir -p .config/fish/conf.d; echo 'set -gx CUDA_HOME /opt/gone' >.config/fish/conf.d/c.fish",
            marks=slow,
        ),
        pytest.param(
            "bash",
            """mkdir -p mods/cuda; echo 'setenv("CUDA_HOME", "/opt/gone")' >mods/cuda/1.lua
            echo 'module use ~/mods; module load cuda' >>.bashrc""",
            marks=slow,
        ),
    ],
)
def test_in_a_users_own_files(new_rack, shell, setup):
    stack = [*KIT, *[layers.SHARED_SERVER] * (shell == "fish" or "module" in setup)]
    script = f"{HELPERS}\n{practice.select(RIGHT)}\nuser ann /usr/bin/{shell}; cd ~ann; {setup}; chown -R ann: ."
    host = new_rack.add_host("host", stack, script, users=["ann"])
    host.run("su - ann -c true")  # fish makes its own files at its first start
    assert "/opt/gone" in home_in_login(host, "ann")
    assert "diff:" in fleetcuda("plan", new_rack.inventory).stdout

    assert endings(operate(new_rack, "fix")) == (0, {"host": "fixed"})
    assert (
        RIGHT in home_in_login(host, "ann")
        and host.check("find ~ann ! -user ann; ls /etc/profile.d | grep zz || :") == ""
    )

    assert endings(operate(new_rack, "rollback")) == (0, {"host": "rolled back"})
    assert (
        "/opt/gone" in home_in_login(host, "ann")
        and host.run("grep -rq fleetcuda ~ann/.*rc ~ann/.profile ~ann/.config").returncode
    )


@slow
def test_a_plain_ssh_command_gets_the_fix_of_a_stock_bashrc(new_rack):
    host = new_rack.add_host("host", KIT, "cp /etc/skel/.bashrc ~; echo 'export CUDA_HOME=/opt/gone' >>~/.bashrc")
    ssh = [
        "ssh",
        "-i",
        new_rack.identity_file,
        "-o",
        f"UserKnownHostsFile={new_rack.known_hosts}",
        "-p",
        str(host.port),
    ]

    def nvcc_runs():
        assert subprocess.run([*ssh, "root@127.0.0.1", "nvcc --version"], capture_output=True).returncode == 0

    fix_and_roll_back(new_rack, host, between=nvcc_runs)


def launched(rack, *lines):
    script = "\n".join(["#!/bin/bash", "set -eu", *lines])
    setup = f"{HELPERS}\nempty_venv; cat >/srv/run.sh <<'END'\n{script}\nEND\n"
    setup += "chmod +x /srv/run.sh; unit ExecStart=/srv/run.sh; sleep 1"
    return rack.add_container(rack.add_node("pve1"), 200, KIT, practice.select(RIGHT) + setup)


def test_in_a_launcher(new_rack):
    container = launched(
        new_rack, "export CUDA_HOME=/opt/gone", "exec /srv/venv/bin/python \\", "  -c 'import signal; signal.pause()'"
    )

    def running_with():
        return container.check(
            "tr '\\0' '\\n' </proc/$(systemctl show -p MainPID --value serve)/environ | grep ^CUDA_HOME"
        )

    assert endings(operate(new_rack, "fix")) == (0, {"pve1/200": "fixed"})
    assert "/opt/gone" in running_with() and codes(surveyed(new_rack.inventory)["pve1/200"], "warning") == [
        "restart-pending"
    ]

    assert endings(operate(new_rack, "fix", "--restart-services")) == (0, {"pve1/200": "fixed"})
    assert running_with() == f"CUDA_HOME={RIGHT}\n"


@slow
def test_a_shell_that_hands_over_on_a_terminal_gets_the_fix_first(new_rack):
    rc = "export CUDA_HOME=/opt/gone\nif [ -t 1 ]; then\n  exec zsh -fc 'printenv CUDA_HOME'\nfi\n"
    host = new_rack.add_host("host", KIT, f"cat >>~/.bashrc <<'END'\n{rc}END")

    assert endings(operate(new_rack, "fix")) == (0, {"host": "fixed"})

    assert RIGHT in host.check("script -qc 'bash -i' /dev/null")


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        (["export CUDA_HOME=/a", "mkdir -p /b", "export PATH=/c", "exec server"], 5),
        (["export CUDA_HOME=/a", "server", "CRASH_DIR=/b"], 3),
        (["export CUDA_HOME=/a", "ARGS=(", "  --port 1", ")", "export PATH=/c", 'server "${ARGS[@]}"'], 7),
        (["log() {", "  tee x", "}", "export CUDA_HOME=/a", "server"], 6),
        (["export CUDA_HOME=/a", "server", "export PATH=/c", "report"], 0),
        (["export CUDA_HOME=/a", "VARS=(", "  CUDA_VISIBLE_DEVICES=0", ")", 'exec env "${VARS[@]}" server'], 0),
        (["export CUDA_HOME=/a", 'CMD="env CUDA_HOME=$CUDA_HOME"', "exec $CMD server"], 0),
    ],
)
def test_the_place_for_a_block_in_a_launcher(lines, line):
    command = ["sh", "-c", source("probe/launchers.sh") + "place_for_block"]
    script = "".join(f"{each}\n" for each in ["#!/bin/bash", *lines])

    assert subprocess.run(command, input=script, capture_output=True, text=True).stdout == f"{line}\n"


@slow
def test_a_value_on_the_line_that_starts_the_server_is_left_to_a_person(new_rack):
    launched(new_rack, "CUDA_HOME=/opt/gone exec /srv/venv/bin/python -c 'import signal; signal.pause()'")

    finding = surveyed(new_rack.inventory)["pve1/200"]["findings"][0]

    assert not finding["fixable"] and "/srv/run.sh:3" in str(finding["evidence"]) and planned(new_rack) == []


@pytest.mark.parametrize("kind", ["venv", pytest.param("conda", marks=slow)])
def test_deactivating_restores_the_old_values(new_rack, kind):
    make = "python3 -m venv --without-pip /srv/env" if kind == "venv" else "mkdir -p /srv/env/conda-meta /srv/env/bin"
    host = new_rack.add_host("host", [*KIT, layers.MICROMAMBA] if kind == "conda" else KIT, make, python=["/srv/env"])
    select = [
        "--playbook",
        "select-toolkit",
        *(f"--param={each}" for each in (f"toolkit={RIGHT}", "release=13.0", "scope=python", "owner=/srv/env")),
    ]
    enter, leave = ". /srv/env/bin/activate", "deactivate"
    if kind == "conda":
        enter, leave = "micromamba activate /srv/env", "micromamba deactivate"
    hook = 'eval "$(micromamba shell hook -s bash)";' * (kind == "conda")
    show = 'echo "$CUDA_HOME ${CUDACXX-unset} $(command -v nvcc)"'

    def seen():
        return host.run(
            f"{hook} CUDA_HOME='/o d'; {enter}; {enter}; {show}; {leave}; {show}", login=True
        ).stdout.splitlines()

    code, outcomes = operate(new_rack, "fix", *select)

    assert code == 0 and "only once it is activated" in outcomes["host"]["notes"][-1]
    assert seen() == [f"{RIGHT} {RIGHT}/bin/nvcc {RIGHT}/bin/nvcc", "/o d unset "]
    assert planned(new_rack, *select) == [] and operate(new_rack, "rollback")[0] == 0
    assert host.run("grep -rq fleetcuda /srv/env").returncode == 1


@slow
def test_a_playbook_takes_its_values_from_each_finding(new_rack):
    setup = "for name in ann bob; do user $name; echo 'export CUDA_HOME=/opt/'$name >>/home/$name/.bashrc; done"
    host = new_rack.add_host("host", KIT, f"{HELPERS}\n{practice.select(RIGHT)}\n{setup}", users=["ann", "bob"])
    step = {
        "action": "run",
        "run": 'sed -i "${line}s/^/# $driver: /" "$rc"',
        "undo": "true",
        "verify": '! grep -q ^export.CUDA_HOME "$rc"',
        "paths": "${rc}",
    }
    params = {
        "rc": {"type": "path", "source": "file.CUDA_HOME"},
        "line": {"source": "line.CUDA_HOME"},
        "driver": {"source": "driver"},
    }
    code = codes(surveyed(new_rack.inventory)["host"])[0]
    book = playbook(new_rack, step, version=2, findings=[code], params=params)

    assert endings(operate(new_rack, "fix", "--playbook", book)) == (0, {"host": "fixed"})
    assert host.check("tail -qn1 /home/*/.bashrc").splitlines() == [
        f"# {layers.DRIVER_VERSION}: export CUDA_HOME=/opt/{name}" for name in ("ann", "bob")
    ]


@slow
def test_a_baseline_never_advises_a_toolkit_that_torch_refuses(new_rack):
    setup = f"{HELPERS}\n{practice.select(RIGHT)}\nold_env /srv/old\n"
    setup += "echo 'export CUDA_HOME=/usr/local/cuda-12.8; PATH=$CUDA_HOME/bin:$PATH' >>/srv/old/bin/activate"
    new_rack.add_host("host", [layers.toolkits("12.8", "13.0")], setup)
    new_rack.inventory.with_suffix(".baseline.toml").write_text('version = 1\n[[wanted]]\nnvcc = "13.0"\n')

    (finding,) = surveyed(new_rack.inventory)["host"]["findings"]

    assert (finding["workloads"], finding["fixable"]) == (["root's login with /srv/old"], False)
    assert finding["remedy"][0].startswith("no toolkit in that range suits root's login with /srv/old")
