"""The controller's own troubles: a full disk, and a reader that leaves."""

import errno
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from fleetcuda.remote.refusals import NO_OPEN_FILES
from tests.faults.night import exists
from tests.lab.shell import check
from tests.support.fixing import MARK, playbook

slow = pytest.mark.slow
NO_SPACE = os.strerror(errno.ENOSPC)
PIPED_TO_HEAD = ["bash", "-o", "pipefail", "-c", '"$@" 2>&1 | head -1', "bash"]
BREAK = "echo 'export CUDA_HOME=/gone' >/etc/profile.d/cuda.sh"


class Disk:
    """A small tmpfs, which only the command sees at `path`. The test sees it at `inside`."""

    def __init__(self, night):
        self.path = night.folder / "disk"
        self.path.mkdir()
        mount = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo && cat'
        holder = subprocess.Popen(["unshare", "--mount", "sh", "-c", mount, self.path], stdin=-1, stdout=-1)
        night.rack.callback(holder.communicate)
        assert holder.stdout.readline()
        night.enter = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]
        self.inside = Path(f"/proc/{holder.pid}/root{self.path}")

    def fill(self):
        with suppress(OSError), (self.inside / "filler").open("ab", buffering=0) as file:
            for _ in range(300):
                file.write(bytes(4096))

    def free(self):
        (self.inside / "filler").unlink()

    def files(self):
        return {path.name: path.read_bytes() for path in self.inside.rglob("*") if path.is_file()}


@pytest.fixture
def disk(night):
    return Disk(night)


@pytest.fixture
def mark(night):
    return "--playbook", playbook(night.rack, MARK)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("survey", "--html"),
        pytest.param("survey", "--prometheus", marks=slow),
        pytest.param("drift", "--html", marks=slow),
        pytest.param("plan", "-o", marks=slow),
    ],
)
def test_a_full_disk_keeps_the_old_file(night, disk, command, option):
    (disk.inside / "old").write_text("yesterday's")
    disk.fill()
    before = disk.files()

    ended = night.run(command, option, disk.path / "old")

    assert (ended.code, ended.stderr) == (2, f"error: {disk.path}/old: {NO_SPACE}\n")
    assert disk.files() == before
    assert command == "plan" or "ok" in ended.stdout


@slow
def test_a_full_disk_leaves_no_empty_inventory(night, disk):
    night.rack.inventory = night.folder / "hosts.txt"
    night.rack.inventory.write_text("gpu01.example.com\n")
    disk.fill()

    ended = night.run("import", "-o", disk.path / "new.toml")

    assert (ended.code, ended.stderr) == (2, f"error: {disk.path}/new.toml: {NO_SPACE}\n")
    assert list(disk.files()) == ["filler"]


@pytest.mark.parametrize("nights_before", [1, pytest.param(0, marks=slow)])
def test_a_full_state_folder_swallows_no_change(night, disk, nights_before):
    state = ("--state-dir", disk.path)
    night.rack.add_host("victim")
    for _ in range(nights_before):
        assert night.run("drift", *state).code == 0
    night.rack["victim"].check(BREAK)
    disk.fill()

    full = night.run("drift", *state)
    disk.free()
    freed = night.run("drift", *state)

    assert (full.code, full.stdout) == (2, "")
    assert full.stderr.endswith("history.sqlite: the history cannot be used: database or disk is full\n")
    assert freed.code == nights_before and "cuda-home-invalid" in freed.stdout


@slow
def test_a_fix_that_cannot_keep_its_plan_changes_nothing(night, disk, mark):
    disk.fill()

    ended = night.run("fix", *mark, "--yes", "--state-dir", disk.path)

    assert ended.code == 2 and ended.stderr.endswith(f"{NO_SPACE}\n")
    assert not exists(night.rack["healthy"], "/etc/marked")


@slow
def test_the_systems_ssh_with_no_room_for_its_sockets(night, disk):
    check(*night.enter, "mount", "-o", "remount,nr_inodes=2", disk.path)
    night.enter += ["env", f"TMPDIR={disk.path}"]

    ended = night.run("survey", "--transport", "openssh", "--format", "json")

    reason = f"the controller's temporary folder cannot be used: {NO_SPACE}; set TMPDIR"
    assert (ended.code, ended.rows["healthy"]) == (3, ("unreachable", reason))


@pytest.mark.parametrize("transport", ["ssh", pytest.param("openssh", marks=slow)])
@pytest.mark.parametrize("names", [pytest.param(["USER=root"], marks=slow), ["-uUSER", "-uLOGNAME"]])
def test_too_few_open_files(night, transport, names):
    night.add_aliases(40)
    night.enter = ["prlimit", "--nofile=24", "env", *names]

    ended = night.run("exec", "--transport", transport, "--format", "json", "--", "sleep", 2)

    assert (ended.code, {reason for _, reason in ended.rows.values()} - {None}) == (3, {NO_OPEN_FILES})


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_change_neither_the_answer_nor_the_files(night, closing):
    night.enter = ["sh", "-c", f'exec "$@" {closing}', "sh"]

    ended = night.run("survey", "--html", page := night.folder / "report.html")

    assert (ended.code, ended.stderr, "healthy" in page.read_text()) == (0, "", True)


def test_output_that_is_lost_is_not_success():
    result = subprocess.run(
        f"{sys.executable} -m fleetcuda explain nvcc-conflict >/dev/full", shell=True, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (74, f"error: standard output is incomplete: {NO_SPACE}\n")


@pytest.mark.parametrize("output_format", ["text", pytest.param("json", marks=slow)])
def test_a_closed_pipe_changes_neither_the_answer_nor_the_files(night, closed_pipe, output_format):
    page = night.folder / "report.html"

    ended = night.run("survey", "--format", output_format, "--html", page, stdout=closed_pipe)

    assert (ended.code, ended.stderr) == (0, "")
    assert "healthy" in page.read_text()


def test_head(night):
    night.enter = PIPED_TO_HEAD

    ended = night.run("exec", "--", "sh", "-c", "seq 100000; exit 7")

    assert (ended.code, ended.stdout) == (7, "healthy  exit 7\n")


@slow
def test_a_closed_pipe_does_not_break_off_a_rollout(night, mark):
    night.rack.add_host("second")
    night.enter = PIPED_TO_HEAD

    assert night.run("fix", *mark, "--yes").code == 0
    assert [exists(host, "/etc/marked") for host in night.rack.targets.values()] == [True, True]


@slow
def test_a_selection_that_matches_nothing_is_not_success(night):
    node = night.rack.add_node("node")

    for typo in ("helthy", "node/200"):  # only the node knows that it has no such container
        ended = night.run("exec", "--limit", typo, "--", "touch", "/ran")
        assert (ended.code, ended.stdout) == (2, "") and f'"{typo}" matches no target' in ended.stderr
    assert not exists(node, "/ran") and not exists(night.rack["healthy"], "/ran")
