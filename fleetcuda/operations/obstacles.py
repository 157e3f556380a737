"""What can be known of an inventory's hosts without connecting."""

import os
from collections.abc import Collection

from fleetcuda.inventory import Host


def obstacles(hosts: Collection[Host]) -> list[str]:
    """Say what keeps this machine from reaching the hosts. Another controller may have what this one lacks."""
    files = {path for host in hosts for path in (host.identity_file, host.ssh_config) if path}
    found = [f"{path} cannot be read on this machine" for path in sorted(files) if not os.access(path, os.R_OK)]
    if in_tree := [host for host in hosts if host.transport == "clustershell"]:
        from fleetcuda.remote.clustershell import topology  # ClusterShell is slow to load

        found += topology.obstacles(in_tree)
    return found
