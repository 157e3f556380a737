"""What containers cost a survey: a host with 30 of them, 3 with GPUs, beside one that has no engine."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.lab import engines
from tests.lab.rack import Rack
from tests.support.cli import surveyed

ROUNDS = 7
CONTAINERS = """
for number in $(seq 30); do
    case $number in 1 | 2 | 3) gpus='{gpus}' ;; *) gpus= ;; esac
    {runtime} run -d --network none --name app$number $gpus {image} sleep 9999
done
"""
SETUPS = {
    "docker": "nvidia-ctk runtime configure\n" + engines.DOCKER,
    "podman": engines.CDI + engines.PODMAN,
}
GPUS = {"docker": "--gpus all", "podman": "--device nvidia.com/gpu=all"}


def seconds_to_survey(rack, name):
    started = time.monotonic()
    statuses = [each["status"] for each in surveyed(rack.inventory, "--limit", name).values()]
    assert statuses == ["ok"] * (1 if name == "bare" else 4), statuses
    return time.monotonic() - started


def main(folder):
    with Rack(folder) as rack:
        rack.add_host("bare")
        for runtime, setup in SETUPS.items():
            start = CONTAINERS.format(runtime=runtime, gpus=GPUS[runtime], image=engines.IMAGE)
            rack.add_host(runtime, [engines.ENGINES, engines.TOOLKIT], setup + start)
        rounds = [{name: seconds_to_survey(rack, name) for name in rack.targets} for _ in range(ROUNDS)]
        medians = {name: statistics.median(each[name] for each in rounds) for name in rack.targets}
        print(f"{'':8}{'seconds':>9}{'ratio':>7}{'logins a survey':>17}")
        for name, seconds in medians.items():
            logins = int(rack[name].check("grep -c Accepted /var/log/sshd.log")) / ROUNDS
            print(f"{name:8}{seconds:9.2f}{seconds / medians['bare']:7.2f}{logins:17g}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
