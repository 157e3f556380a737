"""Inventory files become Targets; `--limit` selects among them."""

from fleetcuda.inventory.load import load_inventory
from fleetcuda.inventory.selection import Selection
from fleetcuda.inventory.targets import Guest, Host, Inventory, Target

__all__ = ["Guest", "Host", "Inventory", "Selection", "Target", "load_inventory"]
