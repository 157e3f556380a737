"""The command line as the model drives it. No other file of the model knows anything of fleetcuda's insides."""

import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO

import fleetcuda.probe
from fleetcuda.remote.node import Node

JOB = "\nrun_job "
PROBES = [each for each in fleetcuda.probe.load_probes() if each.name in ("system", "runs")]

# The commands take the name as they are imported, so it is replaced before any of them is.
fleetcuda.probe.load_probes = fleetcuda.probe.playbook.load_probes = lambda *_, **__: list(PROBES)


def main(arguments):
    """Ends in SystemExit, as the program does."""
    from fleetcuda import cli

    sys.argv = ["fleetcuda", *map(str, arguments)]
    cli.main()


def warm_up(inventory, playbook):
    """Loads and caches what every forked controller would otherwise have to. It changes nothing."""
    for arguments in (["--help"], ["plan", inventory, "--playbook", playbook], ["runs", inventory]):
        with suppress(SystemExit), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            main(arguments)


def pause_around_scripts(pause):
    """Has `pause(moment, container)` called around every script but the one that holds the lock."""
    real_run = Node.run

    async def run(node, script, limits, container=None, guest=None, *, queued=True, **options):
        units = ["script", "job"] if JOB in script else ["script"] if queued else []
        for unit in units:
            pause(f"before {unit}", container)
        reply = await real_run(node, script, limits, container, guest, queued=queued, **options)
        for unit in units:
            pause(f"after {unit}", container)
        return reply

    Node.run = run
