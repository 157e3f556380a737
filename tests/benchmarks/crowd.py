"""What the probe costs a host: beside the last release, and with 50 users and 100 environments of torch.

Name `healthy` or `crowded` to measure only that host.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from fleetcuda.probe import ProbeScript, load_probes, parse_facts
from fleetcuda.remote.shell import for_standard_input
from tests.benchmarks import jobs
from tests.benchmarks.fixing import RELEASE, export
from tests.benchmarks.trials import HEALTHY_LAYERS, HEALTHY_SETUP
from tests.lab import layers
from tests.lab.rack import Rack
from tests.support.cli import fleetcuda

CROWD = f"""
python3 -m venv --without-pip /srv/empty
for number in $(seq 50); do
    useradd -m -s /bin/bash user$number
    for env in /home/user$number/env /home/user$number/project/.venv; do
        mkdir -p $env && cp -a /srv/empty/. $env && ln -s {layers.SITE}/* $env/lib/python3.11/site-packages
    done
    chown -hR user$number /home/user$number
done
"""


def script(remembered=()):
    return for_standard_input(ProbeScript(load_probes()).body(None, remembered))


def surveys_until_all_is_seen(host):
    """Returns how many that took, and the keys that the controller then remembers."""
    keys = set()
    for number in range(1, 20):
        output = host.check("sh -s", stdin=script(keys))
        keys |= set(re.findall(r"^done\t(\w+)$", output, re.MULTILINE))
        facts = parse_facts(output, load_probes())
        assert facts.gaps == (), facts.gaps
        if "\nunjudged\t" not in output:
            return number, keys
    raise AssertionError("some binaries are never judged")


def measure(host, scripts, rounds):
    for index, text in enumerate(scripts.values()):
        host.write(f"/tmp/probe{index}.sh", text)
    host.write("/tmp/time.py", (jobs.PEERS / "on_the_host.py").read_text())
    commands = {name: f"sh -s </tmp/probe{index}.sh" for index, name in enumerate(scripts)}
    for name, (seconds, cpu, forks) in json.loads(
        host.check("python3 /tmp/time.py", stdin=json.dumps([commands, rounds]))
    ).items():
        print(f"  {name:34}{seconds:9.3f}{cpu:9.3f}{forks:7.0f}")


def main(folder, names):
    (folder / "release").mkdir()
    release = export(RELEASE, folder / "release")
    released = fleetcuda("script", cwd=release, PYTHONPATH=str(release)).stdout
    with Rack(folder) as rack:
        for name, setup, rounds in (("healthy", HEALTHY_SETUP, 21), ("crowded", CROWD, 3)):
            if names and name not in names:
                continue
            host = rack.add_host(name, HEALTHY_LAYERS, setup)
            surveys, keys = surveys_until_all_is_seen(host)
            print(f"{f'{name}, seen whole by survey {surveys}':36}{'seconds':>9}{'CPU':>9}{'forks':>7}")
            measure(host, {RELEASE: released, "first survey": script(), "binaries remembered": script(keys)}, rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
