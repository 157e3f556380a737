"""Dead controllers, cut connections, full disks and held locks: nothing is lost."""

import itertools

import pytest

from tests.lab import builds, layers, practice
from tests.support.fixing import endings, gate, operate, playbook, snapshot, start, wait_at

SETUP = "echo old >/etc/note; chmod 640 /etc/note; chown daemon /etc/note; mkdir /opt/old; touch /opt/old/file"
STEPS = (
    {"action": "write_file", "path": "/etc/note", "content": "new\n"},
    {"action": "run", "run": "echo once >>/etc/count", "undo": "rm /etc/count", "verify": "test -s /etc/count"},
    {"action": "link", "links": {"/opt/new/link": "/etc/note"}},
    {"action": "move_aside", "paths": "/opt/old"},
)
FIXED = "cat /opt/new/link /etc/count; test ! -e /opt/old"
CURAND = {"action": "system_packages", "packages": "libcurand-dev-13-0", "lock_wait": 1}


def struck(rack, sabotage, *arguments):
    controller = start(rack, *arguments, module="tests.support.sabotage", SABOTAGE=sabotage)
    output = controller.communicate()[0]
    assert "Traceback" not in output, output
    return "struck" in output


def points():
    """Before and after each step, with both endings. Killing and cutting take turns; the other turn is slow."""
    for number, (job, when, ending) in enumerate(
        itertools.product(range(len(STEPS)), ("before", "after"), ("resume", "rollback"))
    ):
        for turn, how in enumerate(("kill", "cut")):
            marks = [pytest.mark.slow] if (number + job + 2 * turn) % 4 else []
            yield pytest.param(f"{how} {when} job {job}", ending, marks=marks)


def recovers(rack, target, before, ending, is_fixed):
    if ending == "resume":
        assert operate(rack, "resume", controller="colleague")[0] == 0
        assert is_fixed()
    assert operate(rack, "rollback", controller="colleague")[0] == 0
    assert snapshot(target) ^ before == set()


@pytest.mark.parametrize(("sabotage", "ending"), list(points()))
def test_around_every_step(new_rack, sabotage, ending):
    host = new_rack.add_host("a", setup=SETUP)
    before = snapshot(host)

    assert struck(new_rack, sabotage, "fix", "--playbook", playbook(new_rack, *STEPS))

    recovers(new_rack, host, before, ending, lambda: host.check(FIXED) == "new\nonce\n")


@pytest.mark.slow
@pytest.mark.parametrize(("how", "ending"), [("kill", "resume"), ("cut", "rollback")])
def test_after_every_script_that_a_run_sends(new_rack, how, ending):
    host = new_rack.add_host("a", setup=SETUP)
    before, book = snapshot(host), playbook(new_rack, *STEPS)
    for number in range(100):
        if not struck(new_rack, f"{how} after call {number}", "fix", "--playbook", book):
            break
        recovers(new_rack, host, before, ending, lambda: host.check(FIXED) == "new\nonce\n")
    assert 15 < number < 99


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["resume", "rollback"])
@pytest.mark.parametrize(
    "sabotage", [f"{how} {when} job {n}" for n in (0, 1) for how, when in (("kill", "after"), ("cut", "before"))]
)
@pytest.mark.parametrize("incident", [1, 4])
def test_around_every_step_of_an_incident(new_rack, incident, sabotage, ending):
    if incident == 1:
        setup = practice.select(layers.PIP_CUDA_HOME)
        target = new_rack.add_container(new_rack.add_node("pve1"), 200, [practice.NEWER_CICC], setup)
    else:
        target = new_rack.add_host(
            "a", [layers.toolkits("12.8"), layers.TORCH], practice.select("/usr/local/cuda-12.8")
        )
    before, build = snapshot(target), builds.COMPILE_AND_LINK if incident == 1 else builds.TORCH_EXTENSION

    assert struck(new_rack, sabotage, "fix")

    recovers(new_rack, target, before, ending, lambda: target.run(build, login=True).returncode == 0)


def test_a_rollback_that_is_killed_can_be_run_again(new_rack):
    host = new_rack.add_host("a", setup=SETUP)
    before = snapshot(host)
    operate(new_rack, "fix", "--playbook", playbook(new_rack, *STEPS))

    assert struck(new_rack, "kill after job 2", "rollback")

    recovers(new_rack, host, before, "rollback", None)


def test_a_target_that_never_got_its_share_is_not_forgotten(new_rack):
    for name in "ab":
        new_rack.add_host(name, setup=SETUP)
    assert struck(new_rack, "kill before job 0", "fix", "--playbook", playbook(new_rack, *STEPS[:1]))
    new_rack["b"].check("rm -r /var/lib/fleetcuda")

    assert endings(operate(new_rack, "resume", controller="colleague")) == (3, {"a": "fixed"})
    assert endings(operate(new_rack, "resume")) == (0, {"b": "fixed"})


@pytest.mark.parametrize("crash", [False, True], ids=["dropped connection", "the install is killed too"])
def test_a_package_install_that_is_cut_off(new_rack, crash):
    host = new_rack.add_host("a")
    host.write("/usr/bin/hold", f"#!/bin/sh\n{gate('dpkg')}\n")
    host.check("""chmod +x /usr/bin/hold; echo 'DPkg::Pre-Invoke {"hold";};' >/etc/apt/apt.conf.d/hold""")
    before = snapshot(host)
    controller = start(new_rack, "fix", "--playbook", playbook(new_rack, CURAND))
    wait_at(host, "dpkg")

    host.check("pkill -9 -f '^sshd: root'")
    assert "lost  a" in controller.communicate()[0] and controller.returncode == 1
    if crash:
        host.check('pkill -9 -s "$(ps -o sid= -C apt-get | head -n 1 | tr -d " ")"')
    host.check("touch /tmp/dpkg.open; flock /var/lib/fleetcuda/job true")

    def is_installed():
        return host.run("test -e /usr/local/cuda/include/curand.h").returncode == 0

    assert is_installed() != crash
    recovers(new_rack, host, before, "resume", is_installed)


@pytest.mark.parametrize(
    ("setup", "last_step", "words"),
    [
        ("mount -t tmpfs -o size=64k none /srv", {"path": "/srv/big", "content": "x" * 200_000}, "No space left"),
        ("mount -t tmpfs -o ro none /srv", {"path": "/srv/file", "content": "x"}, "Read-only file system"),
        (
            "mount -t tmpfs -o size=2m none /var/lib/fleetcuda; head -c 3M /dev/zero >/srv/big",
            {"path": "/srv/big", "content": "x"},
            "is full",
        ),
        (
            "mount -t tmpfs -o ro none /var/lib/fleetcuda",
            {"path": "/srv/file", "content": "x"},
            "cannot write the journal",
        ),
    ],
    ids=["full disk", "read-only", "no room for the backup", "read-only journal"],
)
def test_a_disk_that_takes_nothing(new_rack, setup, last_step, words):
    host = new_rack.add_host("a", setup=f"{SETUP}; mkdir /var/lib/fleetcuda; {setup}")
    before = snapshot(host)

    code, outcomes = operate(
        new_rack, "fix", "--playbook", playbook(new_rack, *STEPS, {"action": "write_file", **last_step})
    )

    assert (code, outcomes["a"]["status"], snapshot(host) ^ before) == (1, "failed", set())
    assert words in outcomes["a"]["reason"]


def test_a_held_dpkg_lock(new_rack):
    hold = (
        "import fcntl, time; fcntl.lockf(f := open('/var/lib/dpkg/lock-frontend', 'w'), fcntl.LOCK_EX); time.sleep(99)"
    )
    host = new_rack.add_host("a", setup=f'{SETUP}; setsid -f python3 -c "{hold}" >/dev/null 2>&1')
    before = snapshot(host)

    code, outcomes = operate(new_rack, "fix", "--playbook", playbook(new_rack, STEPS[0], CURAND))

    assert (code, outcomes["a"]["status"], snapshot(host) ^ before) == (1, "failed", set())
    assert "held by process" in outcomes["a"]["output"]


def test_needrestart_is_told_to_restart_nothing(new_rack):
    hook = 'DPkg::Post-Invoke {"echo $NEEDRESTART_MODE $NEEDRESTART_SUSPEND >/tmp/told";};'
    host = new_rack.add_host("a", setup=f"echo '{hook}' >/etc/apt/apt.conf.d/needrestart")
    operate(new_rack, "fix", "--playbook", playbook(new_rack, CURAND))
    assert host.check("cat /tmp/told") == "l 1\n"
