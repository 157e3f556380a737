"""Runs a script on a Target: transports, sudo, pct and deadlines. asyncssh is loaded with the first connection."""

import warnings

from fleetcuda.remote.fleet import Fleet
from fleetcuda.remote.node import Node, Reply
from fleetcuda.remote.settings import Settings
from fleetcuda.remote.transport import ContainerStoppedError, Limits, UnreachableError

__all__ = ["ContainerStoppedError", "Fleet", "Limits", "Node", "Reply", "Settings", "UnreachableError"]

# asyncssh names DSA's classes as it loads, and cryptography warns about each.
warnings.filterwarnings("ignore", message="DSA is deprecated", module="asyncssh")
