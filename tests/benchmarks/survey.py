"""The survey's cost, as ratios from one run on the rack: python -m tests.benchmarks.survey"""

import asyncio
import io
import statistics
import tempfile
import time
from pathlib import Path

from rich.console import Console

from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.remote import Fleet, Settings
from fleetcuda.remote.shell import for_standard_input
from fleetcuda.report.progress import SurveyProgress
from fleetcuda.report.terminal import print_survey
from fleetcuda.survey import Prober, survey
from tests.lab import layers, practice
from tests.lab.rack import Rack

HOSTS = 100
SCRIPT = for_standard_input(ProbeScript(load_probes()).body())
HOST = ([layers.toolkits("13.0"), layers.TORCH], practice.select("/usr/local/cuda"))


def compare(ours, theirs, rounds):
    """Medians in seconds, taking turns after one warm-up each."""
    seconds = {ours: [], theirs: []}
    for _ in range(rounds + 1):
        for job, samples in seconds.items():
            start = time.perf_counter()
            job()
            samples.append(time.perf_counter() - start)
    return [statistics.median(samples[1:]) for samples in seconds.values()]


def one_host(rack):
    host = rack.add_host("one", *HOST)
    return compare(
        lambda: host.check("sh -s", stdin=SCRIPT),
        lambda: host.check(f"PATH={layers.VENV}/bin:/usr/local/cuda/bin:$PATH python -m torch.utils.collect_env"),
        rounds=9,
    )


def many_hosts(rack):
    import asyncssh  # after fleetcuda, which silences its warnings

    ports = [rack.add_host(f"gpu{number}", *HOST).port for number in range(HOSTS)]

    async def ours():
        console, probes = Console(file=io.StringIO()), load_probes()
        async with Fleet(Settings()) as fleet:
            inventory, prober = load_inventory(rack.inventory), Prober(ProbeScript(probes))
            results = await survey(inventory, Selection(), fleet, prober, SurveyProgress(console))
        print_survey(console, results, probes)
        assert [result.status for result in results] == ["ok"] * HOSTS

    async def bare():
        keys, known = asyncssh.load_keypairs(rack.identity_file), asyncssh.read_known_hosts(str(rack.known_hosts))
        slots = asyncio.Semaphore(Settings.concurrency)

        async def visit(port):
            options = {"username": "root", "client_keys": keys, "known_hosts": known, "config": None}
            async with slots, asyncssh.connect("127.0.0.1", port, agent_path=None, **options) as connection:
                await connection.run("sh -s", input=SCRIPT, check=True)

        await asyncio.gather(*map(visit, ports))

    return compare(lambda: asyncio.run(ours()), lambda: asyncio.run(bare()), rounds=3)


if __name__ == "__main__":
    for measure, title, other, goal in (
        (one_host, "one host", "collect_env", 0.1),
        (many_hosts, f"{HOSTS} hosts", "bare asyncssh", 1.3),
    ):
        with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
            ours, theirs = measure(rack)
        print(f"{title}: fleetcuda {ours:.3f} s, {other} {theirs:.3f} s, ratio {ours / theirs:.3f} (goal {goal})")
