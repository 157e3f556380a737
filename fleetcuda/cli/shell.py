import sys
from functools import partial
from typing import Annotated

import typer

from fleetcuda.cli.one_target import TargetName
from fleetcuda.cli.options import ConnectOptions, InventoryPath, with_connect_options
from fleetcuda.cli.surveying import run_connected
from fleetcuda.cli.terminal import can_ask
from fleetcuda.errors import InputError
from fleetcuda.inventory import load_inventory
from fleetcuda.operations.named_workloads import service_named
from fleetcuda.operations.shell import enter
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.prober import Prober
from fleetcuda.source_build import environment_at
from fleetcuda.text import printable
from fleetcuda.workloads import Workload


@with_connect_options
def shell(
    connect: ConnectOptions,
    inventory: InventoryPath,
    target: TargetName,
    python: Annotated[str | None, typer.Option(metavar="ENV", help="A login with this environment active.")] = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="This service's user and variables.")] = None,
) -> None:
    """Open an interactive shell on a host or in a container, in a workload's environment.

    Exits as the shell does, or with 3 if the target cannot be reached.
    """
    if python is not None and service is not None:
        raise InputError("give --python or --service, not both")
    python = None if python is None else environment_at(python)
    service = None if service is None else service_named(service)
    chosen = load_inventory(inventory).find(target)
    if not can_ask():
        raise InputError("a shell needs a terminal; `fleetcuda exec` runs a command without one")
    prober = Prober(ProbeScript(load_probes((), connect.probe_timeout)), connect.timeout)

    def announce(workload: Workload) -> None:
        print(printable(f"{target}: {workload.name}"), file=sys.stderr)

    work = partial(enter, target=chosen, prober=prober, announce=announce, python=python, service=service)
    raise typer.Exit(run_connected(connect, work, target))
