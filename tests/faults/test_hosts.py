"""Hosts that are hard to probe: hung mounts, stuck drivers, waiting profiles, huge homes, other tools."""

import pytest

from tests.faults.night import ANN, FOREVER, HANG, ONLY_BUSYBOX, eventually, exists, wait_for_hang
from tests.lab import layers
from tests.support.cases import HELPERS
from tests.support.cli import codes
from tests.support.fixing import MARK, playbook

slow = pytest.mark.slow
BROKEN_TOOLKIT = f"{HELPERS}choose /usr/local/cuda; rm /usr/local/cuda/nvvm/bin/cicc\n"
CUDA = layers.toolkits("13.0")

# Covered by a file system that answers, /net/apps is still a network mount in the kernel's table.
LIKE_AUTOFS = "hung-mount killable /net/apps; mount -t tmpfs tmpfs /net"
STUCK_SMI = """
hung-mount unkillable /mnt/gpu
echo 'int main() { access("/mnt/gpu/0", 0); }' | gcc -w -x c -o /usr/bin/nvidia-smi -
"""
FILL_HOME = """python3 - <<'END'
import os
for folder in range({folders}):
    os.makedirs(place := f"/root/data/{{folder}}")
    for file in range(1000):
        os.mknod(f"{{place}}/{{file}}.jpg")
END
"""


def gaps(target):
    return {gap["section"]: gap["reason"] for gap in target["facts"]["gaps"]}


def environments(target):
    return [each["prefix"] for each in target["facts"]["python"]]


def test_hung_mounts_where_environments_are_searched(night):
    mounts = ("/data", "/opt/shared/tools", "/home/ann", "/root/nfs", "/mnt/export")
    found = ["/home/bob/.conda/envs/a", "/opt/shared/env", "/root/.venv", "/srv/env"]
    setup = [HELPERS, *(f"old_env {each}" for each in found), "ln -s /mnt/export/all /workspace"]
    setup += ["ln -s export /mnt/near; ln -s mnt/near/app /app; ln -s ../mnt/near/cy /home/cy; ln -s venv /venv"]
    night.rack.add_host(
        "victim", [layers.HUNG_MOUNT], "\n".join(setup + [f"hung-mount killable {at}" for at in mounts])
    )

    ended = night.survey()

    assert (ended.code, ended.rows["victim"], environments(ended.targets["victim"])) == (0, ("ok", None), found)


@slow
@pytest.mark.parametrize("kind", ["killable", "unkillable"])
def test_a_hung_mount_on_path(night, kind):
    setup = f"{HELPERS}login 'export PATH=$PATH:/mnt/tools/bin'; hung-mount {kind} /mnt/tools"
    host = night.rack.add_host("victim", [layers.HUNG_MOUNT], setup)

    ended = night.survey("--probe-timeout", 4)

    victim = ended.targets["victim"]
    assert (ended.code, ended.rows["victim"]) == (3, ("incomplete", "python, programs, compilers: timed out"))
    assert "the mount /mnt/tools does not answer" in victim["unchecked"]
    assert (victim["findings"], len(victim["facts"]["gpus"])) == ([], 2)
    if kind == "unkillable":
        eventually(lambda: night.left_on("victim"), ["sh", "sh", "sh", "stat"])
        host.check("kill $(cat /run/hung-mount.pid)")


@slow
def test_a_hung_mount_is_named_wherever_it_is_met(night):
    ways = {
        "first-on-path": ("/mnt/tools", "login 'export PATH=/mnt/tools/bin:$PATH'"),
        "library-path": ("/mnt/tools", "login 'export LD_LIBRARY_PATH=/mnt/tools/lib'"),
        "cuda-home": ("/mnt/tools", "login 'export CUDA_HOME=/mnt/tools/cuda'"),
        "nested": ("/net/apps/cuda", f"{LIKE_AUTOFS}; login 'export CUDA_HOME=/net/apps/cuda'"),
        "linked": ("/mnt/tools", "ln -s /mnt/tools/cuda /usr/local/cuda"),
        **{
            point.replace("/", "-")[1:]: (point, "")
            for point in ("/opt", "/opt/cuda", "/opt/nvidia", "/usr/local/cuda")
        },
    }
    for name, (point, setup) in ways.items():
        night.rack.add_host(name, [layers.HUNG_MOUNT], f"{HELPERS}{setup}\nhung-mount killable {point}")

    ended = night.survey("--probe-timeout", 6)

    assert ended.code == 3
    for name, (point, _) in ways.items():
        victim = ended.targets[name]
        assert (name, victim["status"], victim["findings"]) == (name, "incomplete", [])
        assert f"the mount {point} does not answer" in victim["unchecked"], name


@slow
def test_a_hung_home_costs_no_other_login(night):
    setup = f"{ANN}{BROKEN_TOOLKIT}hung-mount killable /home/ann"
    night.rack.add_host("victim", [CUDA, layers.HUNG_MOUNT], setup, users=["ann"])

    ended = night.survey("--probe-timeout", 6)

    victim = ended.targets["victim"]
    assert (ended.code, codes(victim), set(gaps(victim))) == (1, ["nvcc-unusable"], {"logins", "caches"})
    assert "the mount /home/ann does not answer" in victim["unchecked"]


@slow
def test_an_nvidia_smi_that_cannot_be_killed(night):
    host = night.rack.add_host("stuck", [layers.HUNG_MOUNT], STUCK_SMI)

    today = night.survey()
    eventually(lambda: int(host.check("ps -o etimes= -C nvidia-smi")) > 20)
    tomorrow = night.survey()

    for ended in (today, tomorrow):
        assert (ended.code, codes(ended.targets["stuck"])) == (1, ["gpu-unresponsive"])
    assert "an earlier nvidia-smi is stuck" in tomorrow.rows["stuck"][1]
    eventually(lambda: night.left_on("stuck"), ["nvidia-smi"])
    host.check("kill $(cat /run/hung-mount.pid)")


@slow
def test_a_fix_starts_no_second_nvidia_smi(night):
    host = night.rack.add_host("stuck", [layers.HUNG_MOUNT], STUCK_SMI)
    host.check("setsid -f nvidia-smi >/dev/null 2>&1; sleep 1; kill -KILL $(pgrep -x nvidia-smi)")
    eventually(lambda: int(host.check("ps -o etimes= -C nvidia-smi")) > 20)

    book = playbook(night.rack, MARK | {"disturbs": True})
    ended = night.run("fix", "--playbook", book, "--limit", "stuck", "--yes", "--format", "json")

    assert (ended.code, ended.rows["stuck"][0]) == (3, "skipped") and "does not answer" in ended.rows["stuck"][1]
    assert host.check("pgrep -c -x nvidia-smi") == "1\n"


@pytest.mark.parametrize(
    ("waits", "code", "row"),
    [
        (["read -p 'Accept the terms? ' answer", "read answer </dev/tty", "cat >/dev/null"], 1, ("error", None)),
        pytest.param(
            ['until [ "$answer" = yes ]; do read answer; done', "mkfifo /tmp/never; read answer </tmp/never"],
            3,
            ("incomplete", "logins: the login shell of root hung or ended before it showed its variables"),
            marks=slow,
        ),
    ],
    ids=["once", "for-ever"],
)
def test_a_profile_that_waits_for_input(night, waits, code, row):
    for number, wait in enumerate(waits):
        night.rack.add_host(f"host{number}").write("/etc/profile.d/wait.sh", f"{wait}\nexport CUDA_HOME=/gone\n")

    ended = night.survey()

    assert (ended.code, list(ended.rows.values())[1:]) == (code, [row] * len(waits))


@slow
def test_an_rc_file_that_swallows_the_script(night):
    night.rack.add_host("greedy", setup="sed -i '1i cat >/dev/null' ~/.bashrc")

    ended = night.survey()

    assert (ended.code, ended.rows["greedy"]) == (
        3,
        ("unreachable", "the shell did not run the script: it said nothing"),
    )


@pytest.mark.parametrize("thousands", [30, pytest.param(1000, marks=slow)])
def test_a_home_with_very_many_files(night, thousands):
    fill = "mount -t tmpfs -o nr_inodes=0,mode=700 tmpfs /root\n" + FILL_HOME.format(folders=thousands)
    night.rack.add_host("hoarder", setup=f"{HELPERS}{fill}old_env /srv/env; old_env /root/env")

    with night.watching_memory("hoarder"):
        ended = night.survey()

    assert (ended.code, environments(ended.targets["hoarder"])) == (0, ["/root/env", "/srv/env"])


@slow
def test_a_search_that_runs_out_of_time_keeps_what_it_found(night):
    """No number of files is too many on every machine, so the search is stopped once it has done its work."""
    stalls = f'/usr/bin/find.real "$@"; case "$*" in *pyvenv.cfg*) {FOREVER} ;; esac'
    host = night.rack.add_host("hoarder", setup=f"{HELPERS}old_env /srv/env; cp /usr/bin/find /usr/bin/find.real")
    host.write("/usr/bin/find", f"#!/bin/sh\n{stalls}\n")

    ended = night.survey()

    hoarder = ended.targets["hoarder"]
    assert (ended.code, environments(hoarder)) == (3, ["/srv/env"])
    assert gaps(hoarder) == {"python-search": "it ran out of time: name the environments with python = [...]"}


def test_busybox_as_the_only_shell_and_utilities(night):
    stack, setup = [layers.toolkits("12.8"), layers.TORCH], f"{HELPERS}choose /usr/local/cuda\n"
    night.rack.add_host("gnu", stack, setup)
    host = night.rack.add_host("busybox", stack, setup + ONLY_BUSYBOX)
    assert not exists(host, "/bin/bash") and "BusyBox" in host.run("sed --help").stderr

    ended = night.survey(*night.probe(f'[ "$(uname -n)" = gnu ] || {FOREVER} | cat', timeout=2))

    gnu, busybox = ended.targets["gnu"], ended.targets["busybox"]
    assert (ended.code, ended.rows["busybox"]) == (1, ("error", "site: timed out"))
    assert (codes(gnu), sorted(codes(busybox))) == (
        ["torch-toolkit-mismatch"],
        ["host-compiler-missing", "python-gone", *codes(gnu)],
    )
    busybox["facts"]["python"][0]["wrong_interpreter"] = None
    for key in ("gpus", "python", "nvccs"):
        assert busybox["facts"][key] == gnu["facts"][key] and gnu["facts"][key]


@slow
def test_busybox_with_a_profile_that_hangs_and_no_su(night):
    night.rack.add_host("busybox", setup=f"{ANN}echo '{HANG} | cat' >/etc/profile\n{ONLY_BUSYBOX}", users=["ann"])

    ended = night.survey("--probe-timeout", 6)

    assert (ended.code, ended.rows["busybox"][0]) == (3, "incomplete")
    assert "root hung" in ended.rows["busybox"][1] and "neither su nor" in ended.rows["busybox"][1]


@slow
def test_busybox_ends_a_command_that_is_given_up(night):
    host = night.rack.add_host("busybox", setup=ONLY_BUSYBOX)
    running = night.start("exec", "--limit", "busybox", "--timeout", 3, "--", "sh", "-c", f"{HANG} | cat")
    wait_for_hang(host)

    assert running.wait().stdout == "busybox  incomplete: did not finish within 3 s\n"
