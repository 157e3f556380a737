"""Runs a script on a Target: transports, sudo, pct and deadlines."""

from fleetcuda.remote.fleet import Fleet, Settings
from fleetcuda.remote.node import Node, Reply
from fleetcuda.remote.transport import ContainerStoppedError, Limits, UnreachableError

__all__ = ["ContainerStoppedError", "Fleet", "Limits", "Node", "Reply", "Settings", "UnreachableError"]
