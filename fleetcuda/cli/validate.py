import logging
import os
import sys

from fleetcuda import hostsets
from fleetcuda.cli.options import InventoryPath, Limit, ProbePlaybooks, Verbose
from fleetcuda.cli.terminal import be_verbose
from fleetcuda.history.baseline import load_baseline
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import load_probes
from fleetcuda.remedy.plan import Destination
from fleetcuda.text import count

log = logging.getLogger(__name__)


def validate(
    inventory: InventoryPath, limit: Limit = None, playbook: ProbePlaybooks = None, verbose: Verbose = 0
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
    if nodes := [target.name for target in targets if selection.looks_inside(target)]:
        print(f"  and the containers found on {hostsets.fold(nodes)}")
    for host in dict.fromkeys(target.host for target in selected):
        log.info("%s: %s%s", host.name, Destination.of(host), ", with sudo" * host.sudo)
    files = {path for each in selected for path in (each.host.identity_file, each.host.ssh_config) if path}
    for path in sorted(path for path in files if not os.access(path, os.R_OK)):
        print(f"warning: {path} cannot be read on this machine", file=sys.stderr)
    if in_tree := [each.host for each in selected if each.host.transport == "clustershell"]:
        from fleetcuda.remote.clustershell.topology import obstacles

        for obstacle in obstacles(in_tree):
            print(f"warning: {obstacle}", file=sys.stderr)
