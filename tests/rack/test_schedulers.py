"""Draining through the real Slurm, with real jobs, and through the real API server of Kubernetes."""

import json
import tomllib

import pytest

from tests.lab.schedulers import Kubernetes, add_slurm_hosts
from tests.support.cli import fleetcuda, surveyed
from tests.support.fixing import endings, operate, playbook, start

NOTE_STATE = "sinfo -hN -n $(hostname) -o '%T %E' >/mark; squeue -h -w $(hostname) >>/mark"


def marking(rack, run="touch /mark", undo="rm -f /mark"):
    return "--playbook", playbook(rack, {"action": "run", "run": run, "undo": undo, "verify": "test -e /mark"})


def state(host):
    """A node that has just been undrained has a star until Slurm next hears from it."""
    return host.check(f"sinfo -hN -n {host.name} -o '%T %E'").strip().replace("*", "")


def start_job(host, partition):
    job = f"sbatch -p {partition} -w {host.name} -o /dev/null --wrap 'until [ -e /done ]; do sleep 0.1; done'"
    host.check(f"{job}; timeout 30 sh -c 'until squeue -h -t running | grep -q .; do sleep 0.1; done'")


def test_slurm_drains_waits_for_the_job_and_returns_the_node(new_rack):
    gpu01, gpu02 = add_slurm_hosts(new_rack, {"gpu01": "train", "gpu02": "debug"})
    start_job(gpu01, "train")

    with start(new_rack, "fix", *marking(new_rack, NOTE_STATE), "--limit", "partition:train") as controller:
        assert next(line for line in controller.stdout if "waiting" in line).endswith("Slurm has 1 job there: 1\n")
        assert state(gpu01).startswith("draining fleetcuda run") and gpu01.run("test -e /mark").returncode
        gpu01.check("touch /done")
        controller.communicate()

    assert controller.returncode == 0 and gpu01.check("cat /mark").endswith(": being fixed\n")
    assert state(gpu01) == "idle none" and "COMPLETED" in gpu01.check("scontrol show job 1")
    assert gpu02.run("test -e /mark").returncode


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "meanwhile", "after"),
    [
        ("State=DRAIN Reason=fan", "", "drained fan"),
        ("State=DOWN Reason=fan", "", "down fan"),
        ("", "State=DRAIN Reason=fan", "drained fan"),
        ("", "State=DOWN Reason=fan", "drained fan"),
    ],
)
def test_slurm_keeps_someone_elses_state_and_reason(new_rack, before, meanwhile, after):
    (host,) = add_slurm_hosts(new_rack, {"gpu01": "train"})
    update = "scontrol update NodeName=gpu01 "
    host.check(update + before if before else ":")

    code, outcomes = operate(
        new_rack, "fix", *marking(new_rack, f"touch /mark; {update + meanwhile if meanwhile else ''}")
    )

    assert code == 0 and "stays" in outcomes["gpu01"]["notes"][-1] and state(host) == after


@pytest.mark.slow
def test_hooks_run_inside_slurms_drain(new_rack):
    note = "sinfo -hN -n $(hostname) -o '%T' | tr -d '*' >>/seen"
    hooks = {"drained": "test -e /out", "drain": f"{note}; touch /out", "undrain": f"{note}; rm /out"}
    (host,) = add_slurm_hosts(new_rack, {"gpu01": "train"}, hooks=hooks)

    assert endings(operate(new_rack, "fix", *marking(new_rack, "test -e /out && touch /mark"))) == (
        0,
        {"gpu01": "fixed"},
    )

    assert host.check("cat /seen; test ! -e /out") == "drained\n" * 2 and state(host) == "idle none"


@pytest.mark.slow
def test_slurm_gets_a_busy_node_back_and_keeps_one_in_doubt(new_rack):
    (host,) = add_slurm_hosts(new_rack, {"gpu01": "train"}, hooks={"wait": 1})
    start_job(host, "train")
    assert endings(operate(new_rack, "fix", *marking(new_rack))) == (3, {"gpu01": "skipped"})
    assert state(host) == "allocated none"
    host.check("touch /done; timeout 30 sh -c 'while squeue -h | grep -q .; do sleep 0.1; done'")

    assert endings(operate(new_rack, "fix", *marking(new_rack, "false", "test -e /may-undo"))) == (
        1,
        {"gpu01": "in doubt"},
    )
    assert "in doubt, until it is resumed or rolled back" in state(host)

    host.check("touch /may-undo")
    assert operate(new_rack, "rollback")[0] == 0 and state(host) == "idle none"


@pytest.mark.slow
def test_slurm_that_is_down_changes_nothing_and_discover_writes_its_nodes(new_rack, tmp_path):
    first, _ = add_slurm_hosts(new_rack, {"gpu01": "train", "gpu02": "debug"})
    home = new_rack.home(tmp_path)
    assert fleetcuda("discover", "gpu01", "-o", tmp_path / "found.toml", **home).returncode == 0
    assert list(surveyed(tmp_path / "found.toml", "--limit", "debug", **home)) == ["gpu02"]
    assert list(surveyed(tmp_path / "found.toml", "--limit", "!partition:debug", **home)) == ["gpu01"]
    assert "matches no host" in fleetcuda("survey", new_rack.inventory, "--limit", "partition:typo").stderr

    first.check("echo MessageTimeout=1 >>/etc/slurm/slurm.conf; pkill -KILL -x slurmctld")
    code, outcomes = operate(new_rack, "fix", *marking(new_rack), "--limit", "gpu01")
    assert code == 3 and "Unable to contact slurm controller" in outcomes["gpu01"]["reason"]


@pytest.mark.slow
def test_kubernetes_evicts_within_budgets_and_leaves_nothing_cordoned(new_rack, tmp_path):
    cluster = Kubernetes(new_rack, tmp_path)
    host = new_rack.add_host("gpu01", scheduler="kubernetes", hooks={"wait": 1})
    new_rack.add_host("gpu02", scheduler="kubernetes")
    cluster.create("Node", "gpu01", {"labels": {"pool": "chat"}}, {"capacity": {"nvidia.com/gpu": "8"}})
    cluster.create("Node", "gpu02")

    def fix(*book):
        arguments = (*(book or marking(new_rack)), "--limit", "label:pool=chat")
        code, outcomes = operate(new_rack, "fix", *arguments, **cluster.variables)
        assert list(outcomes) == ["gpu01"]
        return code, outcomes["gpu01"]["reason"]

    def seen():
        node = json.loads(cluster.kubectl("get node gpu01 -o json"))
        reason = node["metadata"].get("annotations", {}).get("fleetcuda/drained")
        return node["spec"].get("unschedulable", False), reason, cluster.kubectl("get pods -o name").split()

    cluster.add_pod("bare", "gpu01", managed=False)
    cluster.add_pod("chat", "gpu01")
    code, reason = fix()
    assert code == 3 and "default/bare" in reason and seen() == (False, None, ["pod/bare", "pod/chat"])

    cluster.kubectl("delete pod bare")
    budget = {
        "observedGeneration": 1,
        "disruptionsAllowed": 0,
        "currentHealthy": 1,
        "desiredHealthy": 1,
        "expectedPods": 1,
    }
    cluster.create(
        "PodDisruptionBudget",
        "chat",
        (),
        budget,
        spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "chat"}}},
    )
    code, reason = fix()
    assert code == 3 and "a disruption budget keeps chat" in reason and seen() == (False, None, ["pod/chat"])

    cluster.set_status("PodDisruptionBudget", "chat", {"disruptionsAllowed": 1, "currentHealthy": 2})
    assert fix()[0] == 0 and seen() == (False, None, [])

    host.check("rm /mark")
    cluster.kubectl("cordon gpu01")
    assert fix()[0] == 0 and seen() == (True, None, [])

    host.check("rm /mark")
    cluster.kubectl("uncordon gpu01")
    assert fix(*marking(new_rack, "false", "test -e /may-undo"))[0] == 1 and seen()[0] and "in doubt" in seen()[1]

    cluster.kubectl("uncordon gpu01")
    cluster.kubectl("cordon gpu01")
    host.check("touch /may-undo")
    assert operate(new_rack, "rollback", **cluster.variables)[0] == 0 and seen()[0]

    found = tomllib.loads(fleetcuda("discover", "--scheduler", "kubernetes", **cluster.variables).stdout)
    assert found["hosts"] == [{"name": "gpu01", "groups": ["gpu"]}, {"name": "gpu02"}]
    assert found["defaults"] == {"scheduler": "kubernetes"}


@pytest.mark.slow
def test_slurm_loses_a_host_in_doubt_even_if_its_admin_has_resumed_it(new_rack):
    (host,) = add_slurm_hosts(new_rack, {"gpu01": "train"})
    host.check("scontrol update NodeName=gpu01 State=DRAIN Reason=fan")

    operate(new_rack, "fix", *marking(new_rack, "scontrol update NodeName=gpu01 State=RESUME; false", "false"))

    assert state(host).startswith("drained") and "in doubt" in state(host)
