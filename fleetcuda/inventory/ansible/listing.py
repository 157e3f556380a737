"""The JSON that `ansible-inventory --list` and inventory scripts print."""

from pathlib import Path
from typing import Any

from fleetcuda.errors import InputError
from fleetcuda.inventory.ansible.hidden import unmarked
from fleetcuda.inventory.ansible.model import Model, located
from fleetcuda.inventory.ansible.tree import mapping
from fleetcuda.text import printable


def is_listing(data: Any) -> bool:
    """Its groups hold lists of names, where those of a YAML inventory hold mappings."""
    groups = data.values() if isinstance(data, dict) else ()
    parts = [part for group in groups for part in (group.values() if isinstance(group, dict) else [group])]
    return bool(groups) and ("_meta" in data or any(isinstance(part, list) for part in parts))


def read_listing(model: Model, path: Path, data: dict[Any, Any]) -> None:
    """Raises InputError."""
    model.is_merged = "_meta" in data
    try:
        for name, group in data.items():
            if name != "_meta":
                _read_group(model, str(name), {"hosts": group} if isinstance(group, list) else group, path)
        for host, variables in mapping(mapping(data.get("_meta"), "_meta").get("hostvars"), "hostvars").items():
            model.add_hosts(str(host), "all", located(mapping(variables, f'the host "{host}"'), path), str(path))
    except ValueError as error:
        raise InputError(printable(f"{path}: {error}")) from None


def _read_group(model: Model, name: str, group: Any, path: Path) -> None:
    group = mapping(group, f'the group "{name}"')
    model.add_group(name).update(located(mapping(group.get("vars"), f'"vars" of "{name}"'), path))
    for host in _names(group, "hosts", name):
        model.add_hosts(host, name, {}, str(path))
    for child in _names(group, "children", name):
        model.add_group(child, parent=name)


def _names(group: dict[Any, Any], key: str, name: str) -> list[str]:
    names = group.get(key) or []
    if isinstance(names, list):
        names = list(map(unmarked, names))
    if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
        raise ValueError(f'"{key}" of "{name}" should be a list of names')
    return names
