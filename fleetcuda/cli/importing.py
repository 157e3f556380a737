from fleetcuda.cli.new_inventory import NewInventory, check_new, write_inventory
from fleetcuda.cli.options import InventoryPath
from fleetcuda.errors import InputError
from fleetcuda.inventory.formats import read_source
from fleetcuda.inventory.load import inventory_of
from fleetcuda.inventory.writing import as_toml
from fleetcuda.tomlfile import TomlFile


def import_(inventory: InventoryPath, output: NewInventory = None) -> None:
    """Write an Ansible inventory or a list of hosts as TOML, which has room for racks, hooks and baselines."""
    check_new(output)
    entries = read_source(inventory)
    if isinstance(entries, TomlFile):
        raise InputError(f"{inventory} is TOML already, and needs no import")
    inventory_of(entries, inventory)  # refuses what could not be read back
    write_inventory(as_toml(entries, f"Imported from {inventory}"), output)
