"""ClusterShell's tree, with real gateways."""

import asyncio
import json
import re
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from fleetcuda import fabric
from fleetcuda.inventory import load_inventory
from fleetcuda.remote import Fleet, Limits, Settings
from tests.faults.night import eventually, exists
from tests.lab import gateways, layers, practice
from tests.lab.rack import Rack
from tests.lab.targets import ADDRESS
from tests.support import fixing
from tests.support.cli import command_environment, exit_status, fleetcuda, on_a_terminal, surveyed

TREE = {"transport": "clustershell"}
SHARED = ["gw[1-2]", "gw[1-2]: gpu[1-2],pve1"]
APART = ["gw[1-2]", "gw1: gpu1", "gw2: gpu2"]
SECRET = secrets.token_hex(8)  # another process may have its own on a command line, to set it
PASSWORD = f"it's 100% {SECRET}"
ANN = f'useradd -m ann; echo "ann:{PASSWORD}" | chpasswd; echo "ann ALL=ALL" >>/etc/sudoers'
# Counts its runs, and waits to be let through.
GATED = f"echo run >>/tmp/runs; {fixing.gate('g')}; hostname"


def grow(rack, routes, names=("gw1", "gw2")):
    """Adds gateways to a rack that has its hosts."""
    added = [gateways.add_gateway(rack, name) for name in names]
    rack.variables = gateways.connect(rack, added, routes, rack.inventory.with_name("clustershell"))
    return rack


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """No test may break it."""
    with Rack(tmp_path_factory.mktemp("tree")) as rack:
        rack.add_host("gpu1", [layers.toolkits("13.0")], practice.select("/usr/local/cuda-9.9"), **TREE)
        rack.add_host("gpu2", **TREE)
        rack.add_node("pve1", setup=ANN, user="ann", sudo=True, **TREE)
        rack.add_container("pve1", 200)
        yield grow(rack, SHARED)


@pytest.fixture
def pair(new_rack):
    """Two hosts that have no gateways yet."""
    for name in ("gpu1", "gpu2"):
        new_rack.add_host(name, gpu=False, **TREE)
    return new_rack


@pytest.fixture
def in_process(monkeypatch):
    def host(rack, name):
        monkeypatch.setenv("CLUSTERSHELL_CFGDIR", rack.variables["CLUSTERSHELL_CFGDIR"])
        return load_inventory(rack.inventory).find(name).host

    return host


def logins(host, by=None):
    """How many there have been, with anyone's key or with one gateway's."""
    key = by.check("ssh-keygen -lf /root/.ssh/id_ed25519.pub").split()[1] if by else ""
    return sum("Accepted" in line and key in line for line in host.check("cat /var/log/sshd.log").splitlines())


def wait_until_gone(host, programs="ssh|python3"):
    eventually(lambda: host.run(f"grep -shxE '{programs}' /proc/[0-9]*/comm").stdout, "")


def command_lines():
    """Of this machine, the rack included."""
    lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            lines.append(path.read_text(errors="replace"))
        except OSError:
            continue
    return lines


@contextmanager
def started(rack, command, *arguments, stdin=""):
    argv = [sys.executable, "-m", "fleetcuda", command, rack.inventory, "--format", "json", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(list(map(str, argv)), env=command_environment(**rack.variables), text=True, **pipes) as run:
        try:
            run.stdin.write(stdin)
            run.stdin.flush()
            yield run
        finally:
            run.kill()


def gated_survey(rack):
    path = rack.inventory.with_name("gated.toml")
    path.write_text(f'[[probes]]\nname = "gated"\ntimeout = 200\nrun = {json.dumps(GATED)}\n')
    return "survey", "--playbook", path


def lose_in_mid_run(rack, command, *arguments, lose=None):
    """Ends gw1 while both hosts are at work. Returns the exit code, the rows, the warnings, and each host's runs."""
    hosts = [rack["gpu1"], rack["gpu2"]]
    with started(rack, command, "--limit", "gpu*", "--concurrency", 1, *arguments) as run:
        for host in hosts:  # both at once, since each gateway adds a slot
            fixing.wait_at(host, "g")
        (lose or rack["gw1"].close)()
        for host in hosts:
            host.check("touch /tmp/g.open")
        output, errors = run.communicate(timeout=300)
    assert "Traceback" not in errors, errors
    for host in hosts:
        wait_until_gone(host, "timeout|sleep")
    rows = {each["name"]: each for each in json.loads(output)["targets"]}
    return run.returncode, rows, errors, [host.check("cat /tmp/runs").count("run") for host in hosts]


def test_the_same_rows_as_over_ssh_with_one_login_to_each_gateway(tree):
    both = [tree["gw1"], tree["gw2"]]
    hosts = [tree[name] for name in ("gpu1", "gpu2", "pve1")]
    arguments = (tree.inventory, "--limit", "!gw*", "-K")

    def counts():
        from_elsewhere = sum(logins(host) - sum(logins(host, by) for by in both) for host in hosts)
        return [*map(logins, both), from_elsewhere]

    before = counts()
    rows = surveyed(*arguments, stdin=PASSWORD, **tree.variables)
    assert counts() == [before[0] + 1, before[1] + 1, before[2]]
    assert {name: row["status"] for name, row in rows.items()} == {
        "gpu1": "error",
        **dict.fromkeys(("gpu2", "pve1", "pve1/200"), "ok"),
    }
    assert rows == surveyed(*arguments, "--transport", "ssh", stdin=PASSWORD)
    for gateway in both:
        wait_until_gone(gateway)
        assert gateway.check("find /tmp -maxdepth 1 -type f") == ""


def test_a_survey_goes_on_through_the_other_gateway(pair):
    code, rows, errors, runs = lose_in_mid_run(grow(pair, SHARED), *gated_survey(pair))
    assert {name: row["facts"]["custom"]["gated"] for name, row in rows.items()} == {"gpu1": "gpu1", "gpu2": "gpu2"}
    assert (code, errors, sorted(runs)) == (0, "warning: gateway gw1 was lost\n", [1, 2])


def test_without_another_gateway_the_row_says_that_it_was_lost(pair):
    code, rows, _, runs = lose_in_mid_run(grow(pair, APART), *gated_survey(pair))
    assert (code, runs, rows["gpu2"]["status"]) == (3, [1, 1], "ok")
    assert rows["gpu1"]["status"] in ("incomplete", "unreachable")  # by how much it had sent
    assert "gateway gw1 was lost" in rows["gpu1"]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second_try", "reason"),
    [
        ("sed -i '1i touch /tmp/again.at; sleep 3600' ~/.bashrc", "gateway gw[1-2] was lost"),
        (">/etc/ssh/authorized_keys", "gateway gw1 was lost; then login as root refused"),
        ("echo 'sshd: ALL' >/etc/hosts.deny", "gateway gw1 was lost; then the host closed the connection"),
        ("echo sleep 3600 >/tmp/stall; install /tmp/stall /usr/bin/id", "was lost; then did not finish"),
    ],
    ids=["lost-too", "refused", "dropped", "stalled"],
)
def test_a_second_try_that_fails_keeps_the_facts_of_the_first(pair, second_try, reason):
    host = grow(pair, SHARED)["gpu1"]
    with started(pair, *gated_survey(pair), "--limit", "gpu1", "--timeout", 45) as run:
        fixing.wait_at(host, "g")
        # Only the gated probe is left, so the others have been sent.
        eventually(lambda: host.check("pgrep -c -f 'timeout -s KIL[L] [12]0 ' || :"), "0\n")
        host.check(second_try)
        pair["gw1"].close()
        if "lost; then" not in reason:
            eventually(lambda: exists(host, "/tmp/again.at"))
            pair["gw2"].close()
        (row,) = json.loads(run.communicate(timeout=300)[0])["targets"]
    assert (run.returncode, row["status"], reason in row["reason"]) == (3, "incomplete", True), row["reason"]
    assert row["facts"]["system"]


@pytest.mark.slow
def test_gateways_with_debian_12s_clustershell(pair, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "old"]
    subprocess.run([*pip, "ClusterShell==1.9.1"], check=True)
    added = [gateways.add_gateway(pair, name, tmp_path / "old/ClusterShell") for name in ("gw1", "gw2")]
    pair.variables = gateways.connect(pair, added, SHARED, tmp_path / "clustershell")
    code, _, errors, runs = lose_in_mid_run(pair, *gated_survey(pair))
    assert (code, errors, sorted(runs)) == (0, "warning: gateway gw1 was lost\n", [1, 2])


def test_a_command_is_never_run_twice(pair):
    code, rows, _, runs = lose_in_mid_run(grow(pair, SHARED), "exec", "--", "sh", "-c", GATED)
    assert (code, runs) == (3, [1, 1])
    assert {(row["status"], row["reason"]) for row in rows.values()} == {
        ("incomplete", "gateway gw1 was lost, so the outcome is unknown"),
        ("finished", None),
    }
    # A gateway that is down from the start costs nothing.
    result = fleetcuda("exec", pair.inventory, "--limit", "gpu*", "--", "echo", "hello", **pair.variables)
    assert (result.returncode, result.stdout) == (0, "gpu[1-2]  exit 0\n  hello\n")
    assert "warning: gateway gw1: connection refused" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_no_secret_on_a_command_line_and_no_process_left_behind(tree, number):
    container = tree["pve1/200"]
    container.check("rm -f /tmp/g.*")
    script = ["sh", "-c", fixing.gate("g")]
    with started(tree, "exec", "--limit", "pve1/200", "-K", "--", *script, stdin=f"{PASSWORD}\n") as run:
        fixing.wait_at(container, "g")
        ours = [line for line in command_lines() if str(tree.known_hosts) in line]
        assert any("\0gw1\0" in line for line in ours) and any("\0-lann\0" in line for line in ours)
        assert not [line for line in command_lines() if SECRET in line]
        run.send_signal(number)
        assert "Traceback" not in run.communicate(timeout=120)[1]
    if number == signal.SIGINT:
        assert not [line for line in command_lines() if line in ours and "\0gw1\0" in line]
    wait_until_gone(tree["gw1"])
    container.check("touch /tmp/g.open")


async def test_any_bytes_an_endless_line_and_a_hang(tree, in_process):
    every_byte = "".join(f"\\{byte:03o}" for byte in range(256))
    async with Fleet(Settings()) as fleet, fleet.connect(in_process(tree, "gpu2"), read_only=True) as node:
        reply = await node.run(f"printf '{every_byte}a\\rb\\r\\n'", Limits(120, 120))
        assert reply.text == bytes(range(256)).decode(errors="replace") + "a\rb\r\n"

        flood = await node.run("tr '\\0' x </dev/zero", Limits(300, 300))
        assert flood.cut_short == "flooded: sent more than 16 MiB" and len(flood.text) < 17 << 20
        wait_until_gone(tree["gpu2"], "tr")

        waiting = asyncio.create_task(node.run(f"rm -f /tmp/h.*; {fixing.gate('h')}", Limits(300, 300)))
        await asyncio.to_thread(fixing.wait_at, tree["gpu2"], "h")
        waiting.cancel()
        await asyncio.to_thread(wait_until_gone, tree["gw1"], "ssh")
        assert (await node.run("touch /tmp/h.open", Limits(120, 120))).exit_status == 0


def test_what_goes_wrong_is_named(pair):
    pair.add_host("lost", gpu=False, **TREE)
    pair.add_host("gpu3", gpu=False, **TREE)
    pair.add_node("pve1", gpu=False, containers=[200, 201], user="nobody-here", **TREE)
    pair.add_host("gpu4", gpu=False, **TREE)
    stranger = pair.add_host("gw3", gpu=False)
    added = [gateways.add_gateway(pair, "gw1"), gateways.add_gateway(pair, "gw2", clustershell=None)]
    routes = ["gw[1-3]", "gw1: gpu[1-2],pve1", "gw2: gpu3", "gw3: gpu4"]
    variables = gateways.connect(pair, added, routes, pair.inventory.with_name("clustershell"), others=[stranger])
    known = pair.known_hosts.read_text()
    pair.known_hosts.write_text(known.replace(f"]:{stranger.port} ", "]:1 "))
    forged = known.replace(f"]:{pair['gpu1'].port} ", "]:1 ").replace(pair["gpu2"].host_key, stranger.host_key)
    pair["gw1"].write(pair.known_hosts, forged)

    rows = surveyed(pair.inventory, "--limit", "!gw*", **variables)
    unknown = "unknown host key: add it to known_hosts on"
    refused = "login as nobody-here refused: no key was accepted"
    assert {name: row["reason"] for name, row in rows.items()} == {
        "gpu1": f"{unknown} gateway gw1",
        "gpu2": "host key has CHANGED: the host was reinstalled, or someone is intercepting",
        "lost": f"no route in {variables['CLUSTERSHELL_CFGDIR']}/topology.conf leads to it",
        "gpu3": "gateway gw2: ClusterShell is not installed for python3: install it, or set "
        "CLUSTERSHELL_GW_PYTHON_EXECUTABLE",
        "gpu4": f"gateway gw3: {unknown} the controller",
        **dict.fromkeys(("pve1", "pve1/200", "pve1/201"), refused),
    }
    assert [logins(pair[name]) for name in ("gpu1", "gpu2", "gw3")] == [0, 0, 0]
    assert pair["pve1"].check("grep -c '^Invalid user' /var/log/sshd.log") == "1\n"


@pytest.mark.slow
def test_a_fix_and_its_rollback(pair):
    grow(pair, SHARED)
    mark = ("--limit", "gpu1", "--playbook", fixing.playbook(pair, fixing.MARK))
    assert fixing.endings(fixing.operate(pair, "fix", *mark, **pair.variables)) == (0, {"gpu1": "fixed"})
    pair["gpu1"].check("test -e /etc/marked; flock -w 60 /var/lib/fleetcuda/lock true")
    undone = fixing.operate(pair, "rollback", "--limit", "gpu1", **pair.variables)
    assert fixing.endings(undone) == (0, {"gpu1": "rolled back"})
    pair["gpu1"].check("test ! -e /etc/marked")
    assert logins(pair["gpu1"]) == logins(pair["gpu1"], pair["gw1"]) > 0


def test_a_shell_is_refused_with_a_way_out_and_fabric_goes_direct(tree):
    terminal = on_a_terminal("shell", tree.inventory, "gpu2", **tree.variables)
    assert exit_status(terminal) == 2
    assert "carries no terminal. Reach gpu2 with --transport ssh" in terminal.before

    before = logins(tree["gw1"]), logins(tree["gw2"])
    with fabric.group(tree.inventory, "gpu2", serial=True) as (connection,):
        assert connection.run("hostname", hide=True, in_stream=False).stdout == "gpu2\n"
    assert (logins(tree["gw1"]), logins(tree["gw2"])) == before


@pytest.mark.slow
def test_a_fix_that_loses_its_gateway_is_finished_by_resume(pair):
    grow(pair, SHARED)
    step = fixing.MARK | {"run": f"{GATED}; touch /etc/marked"}
    run = fixing.start(pair, "fix", "--limit", "gpu1", "--playbook", fixing.playbook(pair, step), **pair.variables)
    fixing.wait_at(pair["gpu1"], "g")
    pair["gw1"].close()
    output = run.communicate(timeout=300)[0]
    assert run.returncode == 1 and "gateway gw1 was lost, so the outcome is unknown" in " ".join(output.split())
    pair["gpu1"].check("touch /tmp/g.open")
    resumed = fixing.operate(pair, "resume", "--limit", "gpu1", **pair.variables)
    assert fixing.endings(resumed) == (0, {"gpu1": "fixed"})
    assert pair["gpu1"].check("cat /tmp/runs") == "run\n"


@pytest.mark.slow
def test_a_login_that_a_busy_sshd_drops_is_tried_again(new_rack):
    host = new_rack.add_host("gpu1", setup="echo MaxStartups 1 >/etc/ssh/sshd_config.d/busy.conf", gpu=False, **TREE)
    grow(new_rack, APART)
    with (
        socket.create_connection((ADDRESS, host.port)) as squatter,
        started(new_rack, "exec", "--limit", "gpu1", "--", "true") as run,
    ):
        host.check("timeout 120 sh -c 'until grep -q \"drop connection\" /var/log/sshd.log; do sleep 0.05; done'")
        squatter.close()
        assert run.wait(300) == 0


@pytest.mark.slow
def test_no_process_or_descriptor_for_each_host(new_rack):
    host = new_rack.add_host("gpu", setup="echo MaxStartups 99 >/etc/ssh/sshd_config.d/many.conf", gpu=False, **TREE)
    grow(new_rack, ["gw[1-2]", "gw[1-2]: gpu[1-40]"])
    new_rack.inventory.write_text(new_rack.inventory.read_text().replace('"gpu"', '"gpu[1-40]"'))
    with started(new_rack, "exec", "--limit", "gpu*", "--concurrency", 20, "--", "sh", "-c", GATED) as run:
        host.check("touch /tmp/runs; timeout 120 sh -c 'until [ $(wc -l </tmp/runs) = 40 ]; do sleep 0.1; done'")
        process = Path(f"/proc/{run.pid}")
        assert len((process / f"task/{run.pid}/children").read_text().split()) == 2
        assert len(list((process / "fd").iterdir())) < 20
        host.check("touch /tmp/g.open")
        assert run.wait(300) == 0
    assert logins(host, new_rack["gw1"]) == logins(host, new_rack["gw2"])


@pytest.mark.slow
def test_a_plan_remembers_the_option(new_rack, tmp_path):
    host = new_rack.add_host("gpu1", gpu=False)
    variables = grow(new_rack, APART).variables
    mark = ("--limit", "gpu1", "--playbook", fixing.playbook(new_rack, fixing.MARK), "-o", tmp_path / "plan.toml")
    assert fleetcuda("plan", new_rack.inventory, *mark, "--transport", "clustershell", **variables).returncode == 1
    applied = fixing.operate(new_rack, "apply", tmp_path / "plan.toml", **variables)
    assert fixing.endings(applied) == (0, {"gpu1": "fixed"})
    assert logins(host) == logins(host, new_rack["gw1"])


@pytest.mark.slow
def test_a_gateway_that_falls_silent(pair):
    def freeze():
        pair["gw1"].check("kill -STOP $(pgrep -f '^python3 -m ClusterShell.Gateway')")

    code, _, errors, runs = lose_in_mid_run(grow(pair, SHARED), *gated_survey(pair), lose=freeze)
    assert (code, errors, sorted(runs)) == (0, "warning: gateway gw1 was lost\n", [1, 2])


@pytest.mark.slow
def test_a_gateway_behind_another_is_lost(pair):
    grow(pair, ["top", "top: gw[1-2]", SHARED[1]], ("top", "gw1", "gw2"))
    code, _, errors, runs = lose_in_mid_run(pair, *gated_survey(pair))
    assert (code, errors, sorted(runs)) == (0, "warning: gateway top > gw1 was lost\n", [1, 2])
    wait_until_gone(pair["top"])
    wait_until_gone(pair["gw2"])


@pytest.mark.slow
def test_a_named_topology_with_a_host_right_below_the_controller(tree, tmp_path):
    gateways.write_topology(tmp_path / "own.conf", ["gpu2,gw2", "gw2: gpu1"])
    inventory = tmp_path / "inventory.toml"
    inventory.write_text(tree.inventory.read_text().replace("[defaults]", '[defaults]\ntopology = "own.conf"'))
    result = fleetcuda("exec", inventory, "--limit", "gpu*", "-v", "--", "true", **tree.variables)
    assert (result.returncode, result.stdout) == (0, "gpu[1-2]  exit 0\n")
    assert sorted(re.findall(r"on gateway (\w+)", result.stderr)) == ["gw2", "localhost"]


@pytest.mark.slow
async def test_a_gateway_is_started_anew_before_it_runs_out_of_files(pair, in_process, monkeypatch):
    grow(pair, APART)
    pair["gw1"].write("/opt/python", '#!/bin/sh\nulimit -n 64\nexec python3 "$@"\n')
    pair["gw1"].check("chmod +x /opt/python")
    monkeypatch.setenv("CLUSTERSHELL_GW_PYTHON_EXECUTABLE", "/opt/python")
    async with Fleet(Settings()) as fleet, fleet.connect(in_process(pair, "gpu1")) as node:
        replies = await asyncio.gather(*(node.run(f"echo {number}", Limits(300, 300)) for number in range(40)))
    assert [reply.text for reply in replies] == [f"{number}\n" for number in range(40)]
    wait_until_gone(pair["gw1"])
