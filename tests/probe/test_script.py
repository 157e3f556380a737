"""The compiled script under a real shell, and users' own probes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w

from fleetcuda.errors import InputError
from fleetcuda.probe import Probe, ProbeScript, load_probes, parse_facts
from fleetcuda.remote.shell import for_standard_input

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="targets run Linux")
SHELLS = [name for name in ("dash", "bash") if shutil.which(name)]


@pytest.fixture
def load(tmp_path):
    def load(*probes):
        (tmp_path / "site.toml").write_text(tomli_w.dumps({"probes": probes}))
        return [probe for probe in load_probes([tmp_path / "site.toml"]) if not probe.built_in]

    return load


def script_for(probes, shell="sh"):
    """`shell` also stands in for the `sh` that the script starts."""
    body = ProbeScript(probes).body()
    assert '"$2" sh -c "$fc_h' in body
    return for_standard_input(body.replace('"$2" sh -c "$fc_h', f'"$2" {shell} -c "$fc_h')).encode()


def collect(probes, shell="sh"):
    output = subprocess.run([shell, "-s"], input=script_for(probes, shell), capture_output=True, timeout=60, check=True)
    assert output.stderr == b""
    return parse_facts(output.stdout.decode(errors="replace"), probes)


def built_in(name, run, **keys):
    return Probe(name, run, built_in=True, **keys)


def has_ended(pid):
    """Waits for it, since a signal takes a moment."""
    for _ in range(100):
        try:
            if ") Z " in Path(f"/proc/{pid}/stat").read_text():
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ("sleep 20", "timed out"),
        ("trap '' TERM; setsid sleep 5 & sleep 20", "timed out"),
        ("yes", "printed too much"),
        ("yes | tr -d '\\n'", "printed too much"),
        ("yes >&2", "timed out"),
        ("echo no such file >&2; exit 3", "failed with exit status 3: no such file"),
        ("set -e; false; echo reached", "failed with exit status 1"),
        ("if then", "failed with exit status 2"),
    ],
)
def test_a_bad_probe_costs_only_its_own_section(load, shell, run, reason):
    probes = load(
        {"name": "bad", "run": run, "timeout": 5 if "much" in reason else 1}, {"name": "after", "run": "echo fine"}
    )

    facts = collect(probes, shell)

    assert facts.custom == {"bad": None, "after": "fine"}
    assert [(gap.section, gap.reason[: len(reason)]) for gap in facts.gaps] == [("bad", reason)]


def test_probes_become_facts(load, tmp_path):
    (tmp_path / "probe.sh").write_bytes(b"\xef\xbb\xbfprintf 'from a file'\r\n")
    probes = load(
        {"name": "quotes", "run": """cat; echo "it's" '$(date) "so"' # no end of line"""},
        {"name": "file", "file": "probe.sh"},
        {"name": "pattern", "run": "echo NCCL version 2.30.7", "pattern": r"version (\S+)"},
        {"name": "needs", "run": "grep -c NCCL", "needs": "pattern"},
        {"name": "silent", "run": "true"},
    )
    assert collect(probes).custom == {
        "quotes": 'it\'s $(date) "so"',
        "file": "from a file",
        "pattern": "2.30.7",
        "needs": "1",
        "silent": "",
    }


def test_output_cannot_forge_a_section(load):
    probes = load({"name": "a", "run": "echo a"}, {"name": "b", "run": "echo 'fleetcuda-00 begin a'; echo forged"})
    assert collect(probes).custom["a"] == "a"


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        ({"name": "gpus", "run": "true"}, "the name of a built-in probe"),
        ({"name": "a b", "run": "true"}, "is not a probe name"),
        ({"name": "a"}, 'either "run"'),
        ({"name": "a", "run": "true", "timout": 1}, 'Did you mean "timeout"?'),
        ({"name": "a", "run": "true", "needs": "login"}, 'Did you mean "logins"?'),
        ({"name": "a", "run": "true", "pattern": "("}, "not a regular expression"),
        ({"name": "a", "file": "missing.sh"}, "missing.sh: No such file"),
    ],
)
def test_a_bad_playbook(load, probe, message):
    with pytest.raises(InputError) as raised:
        load(probe)
    assert message in str(raised.value)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ("yes", "printed too much"),
        ("yes >&2", "printed too much"),
        ("while :; do :; done", "timed out"),
        ("echo no such file >&2; exit 3", "failed with exit status 3: no such file"),
    ],
)
def test_a_bad_built_in_probe_costs_only_its_own_section(shell, run, reason):
    probes = [
        built_in("bad", run, timeout=10 if "much" in reason else 1),
        built_in("after", "echo fine", needs=("bad",)),
        built_in("beside", "echo fine"),
    ]

    facts = collect(probes, shell)

    assert facts.custom == {"bad": None, "after": "fine", "beside": "fine"}
    assert [(gap.section, gap.reason) for gap in facts.gaps] == [("bad", reason)]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_late_built_in_probe_leaves_no_process_and_spares_its_neighbours(tmp_path, shell):
    hang = f"sh -c 'echo $$ >>{tmp_path}/pids; exec sleep 60'"
    probes = [
        built_in("late", f"trap '' TERM; ({hang} &); env -i {hang} | ({hang}; :)", timeout=1),
        built_in("slow", "sleep 3 && echo fine"),
    ]

    assert collect(probes, shell).custom == {"late": None, "slow": "fine"}
    assert [has_ended(pid) for pid in (tmp_path / "pids").read_text().split()] == [True] * 3


@pytest.mark.parametrize(
    ("load_average", "expected"),
    [
        ("0.08 99.00 9999.00 1/9999 9999", None),
        ("9999.00 0.00 0.00 1/1 1", "fine"),
        ("0.00 0.00 0.00 9999/1 1", "fine"),
    ],
    ids=["busy a while ago", "busy for a minute", "busy now"],
)
def test_on_a_busy_host_each_built_in_probe_gets_the_longest_deadline(tmp_path, load_average, expected):
    (tmp_path / "loadavg").write_text(f"{load_average}\n")
    probes = [built_in("slow", "sleep 3 && echo fine", timeout=1), built_in("long", "true", timeout=20)]
    script = script_for(probes).replace(b"/proc/loadavg", bytes(tmp_path / "loadavg"))

    output = subprocess.run(["sh", "-s"], input=script, capture_output=True, check=True)

    assert parse_facts(output.stdout.decode(), probes).custom["slow"] == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM])
def test_a_signal_to_the_script_ends_a_built_in_probe_that_ignores_it(tmp_path, number):
    pid = tmp_path / "pid"
    run = f"trap '' HUP INT TERM; sh -c 'echo $$ >{pid}.new; mv {pid}.new {pid}; exec sleep 60'"
    with subprocess.Popen(["sh", "-s"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True) as sh:
        sh.stdin.write(script_for([built_in("deaf", run, timeout=3)]))
        sh.stdin.close()
        while not pid.exists() and sh.poll() is None:
            time.sleep(0.05)
        os.killpg(sh.pid, number)

    assert has_ended(pid.read_text().strip())


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("lines", [1, 5000])
def test_a_built_in_probe_gets_what_it_needs_byte_for_byte(shell, lines):
    line = r"""printf 'END\n\201\202\210\377\\$HOME `id` \\\n'"""
    prints = f"for _ in $(seq {lines}); do {line}; done"
    probes = [
        built_in("first", prints),
        built_in(
            "reads", f'[ "$(head -n {2 * lines} | cksum)" = "$({prints} | cksum)" ] && echo same', needs=("first",)
        ),
        built_in("ignores", "echo fine", needs=("first",)),
        built_in("needs-nothing", "cat"),
        built_in("last", "echo fine"),
    ]

    custom = collect(probes, shell).custom

    assert [custom[probe.name] for probe in probes[1:]] == ["same", "fine", "", "fine"]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_built_in_probe_holds_none_of_the_scripts_output_pipes(shell):
    """One that cannot be killed would keep the SSH session open."""
    run = """
        read -r pid _ </proc/self/stat
        for held in /proc/$pid/fd/*; do
            for own in /proc/$$/fd/1 /proc/$$/fd/2; do [ ! $held -ef $own ] || echo $held; done
        done
    """
    probes = [built_in("first", "true"), built_in("holds", run, needs=("first",))]
    assert collect(probes, shell).custom["holds"] == ""


@pytest.mark.parametrize("shell", SHELLS)
def test_a_large_shell_starts_a_fresh_one_for_a_built_in_probe(shell):
    probes = [built_in("prints", "head -c 3000000 /dev/zero | tr '\\0' x")]
    grow = b"ballast=$(head -c 70000000 /dev/zero | tr '\\0' x)\n"

    output = subprocess.run([shell, "-s"], input=grow + script_for(probes, shell), capture_output=True, check=True)

    assert parse_facts(output.stdout.decode(), probes).gaps == ()


@pytest.mark.parametrize("shell", SHELLS)
def test_each_record_keeps_fields_whole_and_can_be_nested(shell):
    run = """
        inner() { set -- /etc/passw? "$@"; echo "$*"; }
        outer() { each_record inner "$1$NL$2"; }
        each_record outer "a b$TAB/*$NL${NL}c${TAB}d"
    """
    assert collect([built_in("records", run)], shell).custom["records"].splitlines() == [
        f"/etc/passwd {field}" for field in ("a b", "/*", "c", "d")
    ]


def test_a_librarys_link_leads_to_its_own_file_among_others(tmp_path):
    (tmp_path / "other").mkdir()
    for name in ("libx.so.1.0", "libx.so.2.0", "other/libx.so.3.0"):
        (tmp_path / name).touch()
    (tmp_path / "libx.so.2").symlink_to("libx.so.2.0")
    (tmp_path / "libx.so.3.0").symlink_to("other/libx.so.3.0")
    (tmp_path / "libx.so").symlink_to("libx.so.3.0")
    run = f'for name in libx.so.2 libx.so; do real_file {tmp_path}/$name; echo "$real"; done'

    assert collect([built_in("real", run)]).custom["real"].split() == [
        f"{tmp_path}/libx.so.2.0",
        f"{tmp_path}/other/libx.so.3.0",
    ]


def test_a_probe_keeps_the_memory_limit_of_its_login(load):
    own = subprocess.run(["sh", "-c", "ulimit -S -v"], capture_output=True, text=True, check=True).stdout.strip()
    assert collect(load({"name": "limit", "run": "ulimit -S -v"})).custom == {"limit": own}


def test_a_link_is_not_taken_for_a_hard_link_in_another_folder(load, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "gcc").symlink_to("real")
    (tmp_path / "a/real").touch()
    (tmp_path / "b/real").hardlink_to(tmp_path / "a/real")
    run = f'cd {tmp_path}; for name in a b a; do real_file "$PWD/$name/gcc"; echo "$real"; done'

    assert collect(load({"name": "real", "run": run})).custom["real"].split() == [
        str(tmp_path / name / "real") for name in "aba"
    ]


@pytest.mark.parametrize("shell", ["dash", "bash"])
@pytest.mark.parametrize(
    ("run", "fact"),
    [
        ("printf 'a\\0b'", "ab"),
        ("sleep 5 2>/dev/null & echo prompt", "prompt"),
        ("cd /etc; trusted passwd && echo $real", "/etc/passwd"),
        (
            'echo "Cuda compilation tools, release 1.2" >$HOME/f; echo "[$(release_in $HOME/f)]"',
            "[Cuda compilation tools, release 1.2]",
        ),
        ("answer_of exec yes; echo survived", "survived"),
    ],
)
def test_what_a_users_probe_may_do(load, monkeypatch, tmp_path, shell, run, fact):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert collect(load({"name": "own", "run": run, "timeout": 4}), shell).custom == {"own": fact}
