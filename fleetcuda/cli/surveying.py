"""Runs a survey for a command, with prompts before it and a progress bar during it."""

import asyncio
from collections.abc import Sequence

from fleetcuda.cli.options import Reach
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.probe import Probe, ProbeScript
from fleetcuda.remote import Fleet
from fleetcuda.report.console import make_console, plain
from fleetcuda.report.progress import SurveyProgress
from fleetcuda.results import TargetResult
from fleetcuda.survey import FollowUp, Prober, hosts_to_visit, survey


def run_survey(
    inventory: Inventory, selection: Selection, probes: Sequence[Probe], reach: Reach, then: FollowUp | None = None
) -> list[TargetResult]:
    hosts = hosts_to_visit(inventory, selection)
    settings = reach.settings
    console = make_console(stderr=True)

    async def run() -> list[TargetResult]:
        async with Fleet(settings) as fleet:
            await fleet.unlock_keys(hosts)
            progress = SurveyProgress(console)
            try:
                with progress.bar:
                    return await survey(
                        inventory, selection, fleet, Prober(ProbeScript(probes), reach.timeout, then), progress
                    )
            finally:
                for host, fingerprint in fleet.accepted_host_keys.items():
                    console.print(plain(f"recorded the host key of {host}: {fingerprint}"), soft_wrap=True)

    return asyncio.run(run())
