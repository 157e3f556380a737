import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.exits import FailOn, survey_exit
from fleetcuda.cli.new_inventory import NewInventory, check_new, write_inventory
from fleetcuda.cli.options import ConnectOptions, with_connect_options
from fleetcuda.cli.surveying import run_connected, run_survey
from fleetcuda.errors import InputError
from fleetcuda.inventory import Host, Selection, load_inventory
from fleetcuda.inventory.hostlist import locator
from fleetcuda.inventory.load import inventory_of
from fleetcuda.inventory.writing import as_toml
from fleetcuda.operations import discovering
from fleetcuda.probe import load_probes
from fleetcuda.report.console import make_console
from fleetcuda.report.terminal import print_survey


class ClusterKind(StrEnum):
    SLURM = "slurm"
    KUBERNETES = "kubernetes"


@with_connect_options
def discover(
    connect: ConnectOptions,
    node: Annotated[
        str | None,
        typer.Argument(metavar="[NODE]", help="Where to ask, as [USER@]HOST[:PORT]. Default: this machine."),
    ] = None,
    output: NewInventory = None,
    survey: Annotated[bool, typer.Option("--survey", help="Survey the cluster, and print its table instead.")] = False,
    by_ip: Annotated[bool, typer.Option("--by-ip", help="Reach the other nodes at their cluster addresses.")] = False,
    login_from: Annotated[
        Path | None,
        typer.Option("--inventory", metavar="INVENTORY", help="Reach NODE as this inventory says."),
    ] = None,
    scheduler: Annotated[
        ClusterKind | None,
        typer.Option(help="What to ask, where NODE has several. Default: Proxmox, then these in order."),
    ] = None,
) -> None:
    """Write the inventory of a Proxmox, Slurm or Kubernetes cluster. What has GPUs is in the group "gpu"."""
    check_new(output)
    host = connect.settings.applied_to(_host(node, login_from)) if node else Host("localhost", "localhost", "local")
    found = run_connected(
        connect, lambda fleet: discovering.discover(fleet, host, scheduler, by_ip=by_ip), node or host.name
    )
    inventory = inventory_of(found.entries, Path(node or host.name))
    print(f"Found {found.summary}.", file=sys.stderr)
    if output or not survey:
        write_inventory(as_toml(found.entries, found.title), output)
    if survey:
        probes = load_probes((), connect.probe_timeout)
        results = run_survey(inventory, Selection(with_gpu_guests=True), probes, connect)
        print_survey(make_console(), results, probes, output)
        raise typer.Exit(survey_exit(results, FailOn.ERROR))


def _host(node: str, inventory: Path | None) -> Host:
    if inventory:
        return load_inventory(inventory).find(node).host
    hosts = {target.host for target in load_inventory(Path(locator(node))).targets}
    if len(hosts) > 1:
        raise InputError("name one node: it knows the others")
    return hosts.pop()
