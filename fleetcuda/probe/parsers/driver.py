"""The driver's module, libraries and devices."""

from fleetcuda.facts import Gap
from fleetcuda.facts.driver import DriverState
from fleetcuda.probe.sections import Section


def parse_driver(section: Section, gpus: Section | None, gaps: list[Gap], notes: list[str]) -> DriverState:
    return DriverState()
