"""Ansible's YAML inventories, and YAML itself as Ansible writes it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.inventory.ansible.hidden import VAULTED, json_route
from fleetcuda.inventory.ansible.model import Model, located
from fleetcuda.text import printable

_SECTIONS = ("hosts", "vars", "children")


class _Loader(yaml.SafeLoader):
    """Knows Ansible's tags."""


_Loader.add_constructor("!vault", lambda *_: {VAULTED: ""})
_Loader.add_constructor("!unsafe", lambda _, node: node.value if isinstance(node, yaml.ScalarNode) else None)


def parse_data(path: Path, text: str) -> Any:
    """JSON or YAML. Raises InputError."""
    try:
        with suppress(json.JSONDecodeError):
            return json.loads(text)
        return yaml.load(text.replace("\xa0", " "), _Loader)
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    except (yaml.YAMLError, ValueError) as error:
        mark, kind = getattr(error, "problem_mark", None), "JSON" if path.suffix == ".json" else "YAML"
        where = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else path
        raise InputError(printable(f"{where}: not valid {kind}: {getattr(error, 'problem', error)}")) from None


def mapping(data: Any, what: str) -> dict[Any, Any]:
    """Nothing is an empty one. Raises ValueError."""
    if data is not None and not isinstance(data, dict):
        raise ValueError(f"{what} should be a mapping, not {'a list' if isinstance(data, list) else 'a single value'}")
    return data or {}


def read_tree(model: Model, path: Path, data: Any) -> None:
    """Raises InputError."""
    seen: set[tuple[str, int]] = set()

    def read_group(name: str, content: Any, parent: str | None) -> None:
        variables = model.add_group(name, parent)
        # An alias can make a small file stand for an endless tree.
        if (name, id(content)) in seen:
            return
        seen.add((name, id(content)))
        for section, items in mapping(content, f'the group "{name}"').items():
            if section not in _SECTIONS:
                hint = did_you_mean(str(section), _SECTIONS)
                raise ValueError(f'the group "{name}" has "{section}", which is not hosts, vars or children.{hint}')
            items = mapping({items: None} if isinstance(items, str) else items, f'"{section}" of "{name}"')
            if section == "vars":
                variables.update(located(items, path))
            for key, item in items.items():
                if section == "hosts":
                    model.add_hosts(str(key), name, located(mapping(item, f'the host "{key}"'), path), str(path))
                elif section == "children":
                    read_group(str(key), item, name)

    try:
        groups = mapping(data, "an inventory")
        if isinstance(groups.get("plugin"), str):
            raise ValueError(f"this sets up the plugin {groups['plugin']}, which only Ansible runs. {json_route(path)}")
        for name, content in groups.items():
            read_group(str(name), content, None)
    except ValueError as error:
        raise InputError(printable(f"{path}: {error}")) from None
