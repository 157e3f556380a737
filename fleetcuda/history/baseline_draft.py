"""Drafts a baseline from a target that is as it should be."""

import re
from pathlib import Path
from typing import Any

import tomli_w

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.history.baseline import BaselineFile
from fleetcuda.history.state import torch_cuda
from fleetcuda.history.versions import NONE, Versions, chosen_packages
from fleetcuda.inventory import Inventory, Target
from fleetcuda.results import TargetResult
from fleetcuda.tomlfile import TomlFile

HEADER = """\
# The wanted state of the fleet. Edit the ranges, and delete the lines that do not matter to you.
# "13.0" allows 13.0.88; ">=580.65, <591" and "*" are ranges too. A later table wins over an earlier one.
version = 1
"""


def group_of(inventory: Inventory, target: Target) -> str:
    """Return the selection that a target is a model for: its smallest group, or else all targets.

    The selection for a container leaves out the nodes.
    """
    members = {group: [each for each in inventory.targets if group in each.groups] for group in target.groups}
    group = min(members, key=lambda name: len(members[name]), default=None)
    peers = members[group] if group else inventory.targets
    if target.container is not None and any(each.container is None for each in peers):
        nodes = [each.name for each in peers if each.has_unlisted_containers]
        listed = [each.name for each in peers if each.container is not None and each.host.name not in nodes]
        terms = [*(f"{node}/*" for node in hostsets.split(hostsets.fold(nodes))), hostsets.fold(listed)]
        return ",".join(filter(None, terms))
    return f"group:{group}" if group else ""


def with_table(path: Path, table: str, limit: str) -> str:
    """Return the file's text with one more table, keeping its comments and edits. Raises InputError."""
    if not path.is_file():
        return HEADER + table
    file = TomlFile.read(path)
    for index, wanted in enumerate(file.parse(BaselineFile).wanted):
        if ",".join(wanted.limit) == limit:
            whom = limit or "every target"
            file.refuse(("wanted", index), f"is already about {whom}. Edit it, or delete it and run this again.")
    text = file.text.rstrip() + "\n" + table
    TomlFile(path, text).parse(BaselineFile)
    return text


def draft_table(result: TargetResult, limit: str) -> str:
    """Write the target's versions as one [[wanted]] table. Raises InputError."""
    if result.facts is None or result.reason:
        raise InputError(f"{result.target.name} was not seen whole, so it is no model: {result.reason or 'stopped'}")
    versions = Versions.of(result)
    table: dict[str, Any] = {
        "limit": limit,
        "driver": _branch(versions.driver),
        "kernel": _series(versions.kernel),
        "toolkits": list(dict.fromkeys(filter(None, map(_series, versions.toolkits or ())))),
        "nvcc": _covering(versions.nvcc or ()),
    }
    parts = [f"\n# From {result.target.name}\n[[wanted]]\n", _toml(table)]
    for env in versions.python:
        packages = {name: _series(version) for name, version in chosen_packages(env).items()}
        if packages:
            key = tomli_w.dumps({env.prefix: 0}).removesuffix(" = 0\n")
            parts += [f"\n[wanted.python.{key}]\n", _toml({"torch_cuda": torch_cuda(env)})]
            parts += [f"packages.{line}" for line in _toml(packages).splitlines(keepends=True)]
    return "".join(parts)


def _toml(table: dict[str, Any]) -> str:
    return tomli_w.dumps({key: value for key, value in table.items() if value})


def _series(version: str | None) -> str | None:
    """Cut a version to its major and minor, so that a patch release is no departure."""
    match = re.match(r"\d+(\.\d+)?", version or "")
    return match[0] if match else None


def _branch(driver: str | None) -> str | None:
    """Return the range of this driver and the later ones of its branch."""
    return f">={driver}, <{int(driver.partition('.')[0]) + 1}" if driver and driver != NONE else None


def _covering(versions: tuple[str, ...]) -> str | None:
    series = sorted({tuple(map(int, each.split("."))) for each in filter(None, map(_series, versions))})
    if len(series) < 2:
        return _series(versions[0]) if versions else None
    return f">={series[0][0]}.{series[0][-1]}, <{series[-1][0]}.{series[-1][-1] + 1}"
