"""The NVIDIA driver: its module, libraries and devices."""

from fleetcuda.facts.base import Fact


class DriverState(Fact):
    pass
