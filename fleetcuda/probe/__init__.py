"""Probe playbooks become one script; its output becomes Facts."""

from fleetcuda.probe.parsers import parse_facts
from fleetcuda.probe.playbook import Probe, load_probes
from fleetcuda.probe.script import ProbeScript

__all__ = ["Probe", "ProbeScript", "load_probes", "parse_facts"]
