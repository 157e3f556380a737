"""The measurements. Each prints its figures, and returns whether each of its goals is met."""

import ipaddress
import json
from collections import Counter

from fleetcuda.probe import ProbeScript, load_probes, parse_facts
from tests.benchmarks import jobs
from tests.benchmarks.measuring import medians, print_costs, verdict
from tests.lab import layers, practice
from tests.lab.targets import ADDRESS
from tests.support.cli import fleetcuda

*_, HEALTHY_LAYERS, HEALTHY_SETUP = practice.HEALTHY
# No two surveys of a host see the same facts, so none is spared its diagnosis.
UNLIKE = "\necho 'export TORCH_EXTENSIONS_DIR=/scratch/$RANDOM$RANDOM$RANDOM' >>/etc/profile.d/cuda.sh"
# All of 127.0.0.0/8, which is safe only because the benchmark has a network namespace of its own.
ON_EVERY_ADDRESS = "\nsed -i 's/ListenAddress [^:]*/ListenAddress 0.0.0.0/' /etc/ssh/sshd_config.d/lab.conf"
FAULT = "\nrm /usr/local/cuda/include/curand*.h"
BROKEN_SHARE = 10
OPEN_FILES = 1024
HUNG_SHARE = 20
BEHIND_BASTION = 100
CONTAINERS = 30


def add_hosts(rack, count):
    setup = HEALTHY_SETUP + UNLIKE + ON_EVERY_ADDRESS
    names = [f"{'bad' if number % BROKEN_SHARE == 1 else 'gpu'}{number:03}" for number in range(count)]
    return [rack.add_host(name, HEALTHY_LAYERS, setup + FAULT * name.startswith("bad")) for name in names]


def probe(rack, hosts, sizes):
    host = hosts[0]
    host.write("/tmp/probe.sh", fleetcuda("script").stdout)
    assert parse_facts(host.check("sh -s </tmp/probe.sh"), load_probes()).gaps == ()
    commands = {
        "fleetcuda script": "sh -s </tmp/probe.sh",
        "torch's collect_env": f"PATH={layers.VENV}/bin:/usr/local/cuda/bin:$PATH python -m torch.utils.collect_env",
    }

    host.write("/tmp/time.py", (jobs.PEERS / "on_the_host.py").read_text())
    costs = json.loads(host.check("python3 /tmp/time.py", stdin=json.dumps([commands, 7 * sizes.rounds])))
    print(f"\n{'one host':36}{'seconds':>9}{'CPU':>9}{'forks':>7}")
    for name, (seconds, cpu, forks) in costs.items():
        print(f"  {name:34}{seconds:9.3f}{cpu:9.3f}{forks:7.0f}")
    ours, theirs = (seconds for seconds, _, _ in costs.values())
    return [verdict("times faster than collect_env", theirs / ours, at_least=20)]


def peers(rack, hosts, sizes):
    ours = jobs.survey("fleetcuda survey", jobs.inventory(rack, "peers", _tables(hosts)), _statuses(hosts))
    bare, *others = jobs.peers(rack, hosts)
    ansible, tuned = jobs.ansible(rack, hosts)
    costs = medians([ours, bare, *others, ansible, tuned], hosts, sizes.rounds)
    print_costs(f"{len(hosts)} hosts", costs)

    def ratio(one, other):
        return costs[one.name].seconds / costs[other.name].seconds

    return [
        verdict(f"time against {bare.name}", ratio(ours, bare), at_most=1.15),
        *(verdict(f"time against {other.name}", ratio(ours, other), at_most=1) for other in others),
        verdict("times faster than Ansible", ratio(ansible, ours), at_least=3),
        verdict("times faster than Ansible, tuned", ratio(tuned, ours), at_least=3),
    ]


def hung(rack, hosts, sizes):
    """They take the login and then say nothing, which costs the longest wait. The very last host is one of them."""
    stuck = rack.add_host("stuck", setup="echo 'ForceCommand exec sleep 120' >/etc/ssh/sshd_config.d/stuck.conf")
    tables = _tables(hosts)
    for table in (chosen := tables[::-HUNG_SHARE]):
        table["port"] = stuck.port
    others = [host for host, table in zip(hosts, tables, strict=True) if table not in chosen]
    none = jobs.survey("none hung", jobs.inventory(rack, "none", _tables(hosts)), _statuses(hosts))
    statuses = _statuses(others) + Counter(unreachable=len(chosen))
    some = jobs.survey(f"with {len(chosen)} hung", jobs.inventory(rack, "hung", tables), statuses)
    # A hung host leaves the shared cores to the others, which flatters the goal's comparison. This one it does not.
    rest = jobs.survey(
        f"the other {len(others)} alone", jobs.inventory(rack, "rest", _tables(others)), _statuses(others)
    )
    costs = medians([none, some, rest], [*hosts, stuck], sizes.rounds)
    print_costs(f"{len(hosts)} hosts", costs)
    deadline = ProbeScript(load_probes()).limits().silent_seconds
    longer, than_rest = ((costs[some.name].seconds - costs[each.name].seconds) / deadline for each in (none, rest))
    print(f"  deadlines longer than {rest.name}: {than_rest:.4g}")
    return [verdict(f"deadlines of {deadline} s longer than with none hung", longer, at_most=1)]


def limits(rack, hosts, sizes):
    """Every sshd has Debian's default limits. A wrong row fails the job's check, and so the benchmark."""
    bastion, behind = rack.add_host("bastion", gpu=False), hosts[:BEHIND_BASTION]
    through = jobs.inventory(rack, "bastion", _tables(behind), jump=f"root@{ADDRESS}:{bastion.port}")
    node, containers = rack.add_node("pve1"), min(CONTAINERS, len(hosts))
    for vmid in range(200, 200 + containers):
        rack.add_container(node, vmid, HEALTHY_LAYERS, HEALTHY_SETUP)
    inside = jobs.inventory(rack, "node", _tables([node]), containers="all")
    surveys = [
        jobs.survey(f"{len(behind)} hosts behind one bastion", through, _statuses(behind)),
        jobs.survey(f"a node with {containers} containers", inside, Counter(ok=1 + containers)),
    ]
    print_costs("sshd's limits, no failure", medians(surveys, [*behind, bastion, node], sizes.rounds))
    return []


def scale(rack, hosts, sizes):
    """Each sshd answers for many addresses, and each address has its own line in the known hosts."""
    addresses = map(str, ipaddress.ip_network("127.1.0.0/16").hosts())
    places = [(next(addresses), hosts[number % len(hosts)]) for number in range(sizes.targets)]
    known_hosts = rack.known_hosts.with_name("many_known_hosts")
    known_hosts.write_text("".join(f"[{address}]:{host.port} {host.host_key}\n" for address, host in places))
    tables = [{"name": f"gpu{n:05}", "address": address, "port": host.port} for n, (address, host) in enumerate(places)]

    wrong_rows = []

    def survey(targets):
        path = jobs.inventory(rack, f"scale-{targets}", tables[:targets], known_hosts=str(known_hosts))
        statuses = [_status(host) for _, host in places[:targets]]
        return jobs.survey_as_json(f"{targets:,} targets", path, statuses, OPEN_FILES, wrong_rows)

    costs = medians([survey(sizes.targets // 10), survey(sizes.targets)], hosts, rounds=1)
    print_costs(f"{OPEN_FILES:,} open files, one run each", costs)
    few, many = costs.values()
    print(f"  peak memory with a tenth as many: {few.megabytes:.0f} MB")
    for row in wrong_rows[:10]:
        print(f"  {row}")
    return [
        verdict("rows that are wrong or incomplete", len(wrong_rows), at_most=0),
        verdict("peak memory in MB", many.megabytes, at_most=1000),
        verdict("time per target against a tenth as many", many.seconds / few.seconds / 10, at_most=1.2),
        verdict(
            "the controller's CPU per target, likewise", many.controller_cpu / few.controller_cpu / 10, at_most=1.2
        ),
    ]


def _tables(hosts):
    return [{"name": host.name, "port": host.port} for host in hosts]


def _status(host):
    return "error" if host.name.startswith("bad") else "ok"


def _statuses(hosts):
    return Counter(map(_status, hosts))
