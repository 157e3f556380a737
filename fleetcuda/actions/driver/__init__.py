"""Actions on the driver, which are planned only under --driver."""

from fleetcuda.actions.driver.loading import LoadDriver, NoteDriver
from fleetcuda.actions.driver.packages import DriverPackages
from fleetcuda.actions.driver.repairs import BuildModule, PassDevices, PinDriver, StartFabricManager

__all__ = [
    "BuildModule",
    "DriverPackages",
    "LoadDriver",
    "NoteDriver",
    "PassDevices",
    "PinDriver",
    "StartFabricManager",
]
