"""Runs a script on a Target: transports, sudo, pct and deadlines."""

import warnings

# asyncssh names DSA's classes as it loads, and cryptography warns about each.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message="DSA is deprecated")
    import asyncssh  # noqa: F401

from fleetcuda.remote.fleet import Fleet, Settings
from fleetcuda.remote.node import Node, Reply
from fleetcuda.remote.transport import ContainerStoppedError, Limits, UnreachableError

__all__ = ["ContainerStoppedError", "Fleet", "Limits", "Node", "Reply", "Settings", "UnreachableError"]
