"""What `build` costs on 8 like targets against its one build, and what moving a large wheel costs against scp."""

import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleetcuda.inventory import load_inventory
from fleetcuda.remote import Fleet, Limits, Settings
from tests.lab import layers, practice
from tests.lab.rack import Rack
from tests.support.fixing import start

TARGETS = 8
WHEEL_MIB = 300
SOURCE = "causal-conv1d==1.7.0"


def timed(work, *arguments, **options):
    begun = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - begun


def builds(folder):
    stack = [layers.toolkits("13.0"), layers.TORCH, layers.BUILD_TOOLS, layers.sdist("causal-conv1d", "1.7.0")]
    with Rack(folder) as rack:
        hosts = [rack.add_host(f"gpu{n}", stack, practice.select(practice.CUDA_13_0)) for n in range(TARGETS)]
        begun, said = time.perf_counter(), []
        with start(rack, "build", SOURCE) as controller:
            said += ((time.perf_counter(), line) for line in controller.stdout)
        first, last = (
            next(at for at, line in said if words in line) for words in ("to be built on", "fetching the wheel")
        )
        whole, one = time.perf_counter() - begun, last - first
        assert controller.returncode == 0
        for host in hosts:
            host.check(f"{layers.VENV}/bin/python -c 'import causal_conv1d'")
    print(
        f"{SOURCE} on {TARGETS} targets: {whole:.0f} s, of which its one build {one:.0f} s: {whole / one:.2f} (goal "
        "1.5)"
    )


async def upload(inventory, transport, file):
    host = load_inventory(inventory).targets[0].host
    async with Fleet(Settings(transport=transport)) as fleet:
        await fleet.prepare([host])
        async with fleet.connect(host) as node:
            reply = await node.run("tee /tmp/wheel | wc -c", Limits(600, 600), upload=file)
    assert int(reply.text) == file.stat().st_size


def transfers(folder):
    with (file := folder / "wheel").open("wb") as wheel:
        for _ in range(WHEEL_MIB):
            wheel.write(os.urandom(1 << 20))
    with Rack(folder) as rack:
        port = rack.add_host("host").port
        keys = ["-i", rack.identity_file, "-o", f"UserKnownHostsFile={rack.known_hosts}"]
        scp = ["scp", "-q", *keys, "-P", str(port), file, "root@127.0.0.1:/tmp/wheel"]
        times = {"scp": [], "ssh": [], "openssh": []}
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in range(5):
            times["scp"].append(timed(subprocess.run, scp, check=True))
            for transport in ("ssh", "openssh"):
                times[transport].append(timed(asyncio.run, upload(rack.inventory, transport, file)))
    for name, each in times.items():
        ratio = statistics.median(each) / statistics.median(times["scp"])
        print(f"{WHEEL_MIB} MiB by {name:8}{statistics.median(each):6.2f} s  {ratio:.2f} (goal 1.3)")
    print(
        f"The controller's peak memory grew by {(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10} "
        "MiB."
    )


if __name__ == "__main__":
    for part in (transfers, builds):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
