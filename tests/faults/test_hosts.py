"""Hosts that are hard to probe: hung mounts, stuck drivers, waiting profiles, huge homes, other tools."""

import pytest

from tests.faults.night import ANN, HANG, eventually, exists, wait_for_hang
from tests.lab import layers
from tests.support.cases import HELPERS
from tests.support.cli import codes

slow = pytest.mark.slow
BROKEN_TOOLKIT = f"{HELPERS}choose /usr/local/cuda; rm /usr/local/cuda/nvvm/bin/cicc\n"
CUDA = layers.toolkits("13.0")

ONLY_BUSYBOX = """
mkdir /bin.new /sbin.new
cp /usr/bin/busybox /usr/bin/nvidia-smi /bin.new
cp /usr/sbin/sshd /sbin.new
for applet in $(busybox --list); do [ -e /bin.new/$applet ] || ln -s busybox /bin.new/$applet; done
sed -i 's|/bin/bash$|/bin/sh|' /etc/passwd
/bin.new/mount --bind /bin.new /usr/bin
/bin.new/mount --bind /sbin.new /usr/sbin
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


def test_a_hung_mount_on_the_search_path(night):
    mounts = {"below": "/opt/tools", "whole": "/data", "home": "/home/ann", "path": "/mnt/tools"}
    for name, folder in mounts.items():
        on_path = "login 'export PATH=$PATH:/mnt/tools/bin'\n" if name == "path" else ""
        setup = f"{BROKEN_TOOLKIT}old_env /srv/env\n{on_path}hung-mount killable {folder}"
        night.rack.add_host(name, [CUDA, layers.HUNG_MOUNT], setup)

    ended = night.survey("--probe-timeout", 4)

    for name in mounts:
        print(
            name,
            gaps(ended.targets[name]),
            codes(ended.targets[name]),
            ended.targets[name]["unchecked"],
            [each["prefix"] for each in ended.targets[name]["facts"]["python"] or ()],
        )
    assert 0


def test_an_nvidia_smi_that_cannot_be_killed(night):
    stuck = "echo 'int main() { access(\"/mnt/gpu/0\", 0); }' | gcc -w -x c -o /usr/bin/nvidia-smi -"
    host = night.rack.add_host("stuck", [layers.HUNG_MOUNT], f"hung-mount unkillable /mnt/gpu; {stuck}")

    today = night.survey("--probe-timeout", 4)
    eventually(lambda: night.left_on("stuck"), ["nvidia-smi"])
    eventually(lambda: int(host.check("ps -o etimes= -C nvidia-smi")) > 4)
    tomorrow = night.survey("--probe-timeout", 4)

    print(today.targets["stuck"]["findings"], today.rows, tomorrow.targets["stuck"]["findings"], tomorrow.rows)
    for ended in (today, tomorrow):
        assert (ended.code, codes(ended.targets["stuck"])) == (1, ["gpu-unresponsive"])
    assert "an earlier nvidia-smi is stuck" in tomorrow.rows["stuck"][1]
    eventually(lambda: night.left_on("stuck"), ["nvidia-smi"])
    host.check("kill $(pgrep -x hung-mount)")


def test_profiles_that_wait_for_input(night):
    waits = {
        "once": "read -p 'Accept the terms? ' answer",
        "terminal": "read answer </dev/tty",
        "all": "cat >/dev/null",
        "nagging": 'until [ "$answer" = yes ]; do read answer; done',
        "fifo": "mkfifo /tmp/never; read answer </tmp/never",
    }
    for name, wait in waits.items():
        night.rack.add_host(name).write("/etc/profile.d/wait.sh", f"{wait}\nexport CUDA_HOME=/gone\n")

    ended = night.survey("--probe-timeout", 6)

    hung = ("incomplete", "logins: the login shell of root hung or ended before it showed its variables")
    assert (ended.code, [ended.rows[name] for name in waits]) == (1, [("error", None)] * 3 + [hung] * 2)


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

    print(ended.rows)
    found = [each["prefix"] for each in ended.targets["hoarder"]["facts"]["python"]]
    assert (ended.code, sorted(found)) == (0, ["/root/env", "/srv/env"])


def test_busybox_as_the_only_shell_and_utilities(night):
    setup = f"{BROKEN_TOOLKIT}{ANN}old_env ~ann/env; chown -R ann ~ann\n"
    night.rack.add_host("gnu", [CUDA], setup, users=["ann"])
    host = night.rack.add_host("busybox", [CUDA], setup + ONLY_BUSYBOX, users=["ann"])
    assert not exists(host, "/bin/bash") and "BusyBox" in host.run("sed --help").stderr

    ended = night.survey(*night.probe('[ "$(uname -n)" = gnu ] || sleep 3600 | cat', timeout=2))

    gnu, busybox = ended.targets["gnu"], ended.targets["busybox"]
    assert (ended.code, ended.rows["busybox"]) == (1, ("error", "site: timed out"))
    assert set(codes(gnu)) <= set(codes(busybox)) <= {*codes(gnu), "host-compiler-missing"}
    for key in ("gpus", "python", "toolkits"):
        assert busybox["facts"][key] == gnu["facts"][key] != []


@slow
def test_busybox_ends_a_command_that_is_given_up(night):
    host = night.rack.add_host("busybox", setup=ONLY_BUSYBOX)
    running = night.start("exec", "--limit", "busybox", "--timeout", 3, "--", "sh", "-c", f"{HANG} | cat")
    wait_for_hang(host)

    assert running.wait().stdout == "busybox  incomplete: did not finish within 3 s\n"


def test_sudo_rs(night):
    password = "it's $(secret)"
    rules = {"free": "ann ALL=(ALL) NOPASSWD: ALL", "asks": "ann ALL=(ALL) ALL", "barred": "root ALL=(ALL) ALL"}
    for name, rule in rules.items():
        host = night.rack.add_host(name, [layers.SUDO_RS], f"{ANN}echo '{rule}' >/etc/sudoers", user="ann", sudo=True)
        host.check("sudo --version 2>&1 | grep sudo-rs; chpasswd", stdin=f"ann:{password}\n")

    without = night.survey()
    given = night.survey("-K", stdin=f"{password}\n")
    wrong = night.survey("-K", "--limit", "healthy,asks", stdin="wrong\n")

    assert (without.code, given.code, wrong.code) == (3, 3, 3)
    assert without.rows["asks"] == ("unreachable", "sudo wants a password: use --ask-sudo-password")
    assert [given.rows[name] for name in rules] == [("ok", None)] * 2 + [("unreachable", "this user may not use sudo")]
    assert [login["user"] for login in given.targets["asks"]["facts"]["logins"]] == ["ann", "root"]
    assert wrong.rows["asks"] == ("unreachable", "sudo refused the password")
    assert "secret" not in given.stdout + given.stderr
