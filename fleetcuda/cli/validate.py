import logging

from fleetcuda import hostsets
from fleetcuda.cli.options import InventoryPath, Limit, ProbePlaybooks, Transport
from fleetcuda.cli.terminal import Verbose, be_verbose
from fleetcuda.history.baseline import load_baseline
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.operations.obstacles import obstacles
from fleetcuda.probe import load_probes
from fleetcuda.remedy.plan import Destination
from fleetcuda.remote import Settings
from fleetcuda.text import count

log = logging.getLogger(__name__)


def validate(
    inventory: InventoryPath,
    limit: Limit = None,
    playbook: ProbePlaybooks = None,
    transport: Transport = None,
    verbose: Verbose = 0,
) -> None:
    """Check an inventory, and show what it selects, without connecting."""
    be_verbose(verbose)
    fleet = load_inventory(inventory)
    targets, selection = fleet.targets, Selection(limit or ())
    load_baseline(fleet)
    selection.check(targets)
    load_probes(playbook or ())
    selected = list(filter(selection.selects, targets))
    print(f"{inventory} is valid: {count(len(selected), 'target')}")
    if selected:
        print(f"  {hostsets.fold(target.name for target in selected)}")
    if nodes := [
        target.name for target in targets if selection.looks_inside(target) or selection.looks_for_guests(target)
    ]:
        print(f"  and the containers found on {hostsets.fold(nodes)}")
    settings = Settings(transport=transport.value if transport else None)
    hosts = dict.fromkeys(settings.applied_to(each.host) for each in selected)
    for host in hosts:
        way = ", by ClusterShell's tree" * (host.transport == "clustershell") + ", with sudo" * host.sudo
        log.info("%s: %s%s", host.name, Destination.of(host), way)
    for obstacle in obstacles(hosts):
        log.warning("%s", obstacle)
