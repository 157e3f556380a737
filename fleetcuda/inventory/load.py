"""Turns an inventory, in whichever format, into Targets."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.inventory.entries import Entry
from fleetcuda.inventory.formats import read_source
from fleetcuda.inventory.policy import Selecting
from fleetcuda.inventory.schema import ContainerEntry, HostEntry, HostKeys, InventoryFile, TargetKeys
from fleetcuda.inventory.selection import Selection
from fleetcuda.inventory.targets import Host, Inventory, Target, anchored
from fleetcuda.tomlfile import KeyPath, TomlFile


def load_inventory(path: Path) -> Inventory:
    """Read and check an inventory without connecting to anything. Raises InputError."""
    if path.name in ("", ".."):
        path = path.resolve()  # its baseline is named after it
    source = read_source(path)
    if not isinstance(source, TomlFile):
        return inventory_of(source, path)
    content = source.parse(InventoryFile)
    if not content.hosts:
        source.refuse((), "no hosts: add a [[hosts]] table with a name")
    entries = [_with_defaults(entry, content.defaults) for entry in content.hosts]
    targets = _all_targets(entries, source.resolve, source.refuse)
    check_limits(source, "accept", content.accept, targets)
    baseline = source.resolve(content.baseline) if content.baseline else _no_baseline(path)
    name = content.name or (str(path.resolve()) if is_stored(path) else _name(path))
    return Inventory(name, path, targets, baseline, content.accept, content.drift)


def inventory_of(entries: Sequence[Entry], path: Path) -> Inventory:
    """From hosts that no TOML file holds. Raises InputError."""

    def refuse(place: KeyPath, cause: str) -> NoReturn:
        where = entries[place[1]].where if place[1:] and isinstance(place[1], int) else path
        raise InputError(f"{where}: {cause}")

    if not entries:
        refuse((), "no hosts")
    targets = _all_targets([each.checked() for each in entries], lambda name: Path(os.path.expanduser(name)), refuse)  # noqa: PTH111
    return Inventory(_name(path), path, targets, _no_baseline(path))


def is_stored(path: Path) -> bool:
    """A list on the command line is not, and neither is a pipe."""
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113 - these never raise


def _name(path: Path) -> str:
    if is_stored(path):
        return str(path.resolve() if path.is_dir() else anchored(path))
    return str(path) if not os.path.lexists(path) and str(path) != "-" else "standard input"


def _no_baseline(path: Path) -> Path | None:
    """An inventory that is no file has none beside it, which is the same as an empty one."""
    return None if is_stored(path) else Path(os.devnull)


def _all_targets(
    entries: Sequence[HostEntry], resolve: Callable[[str], Path], refuse: Callable[[KeyPath, str], NoReturn]
) -> tuple[Target, ...]:
    total = sum(hostsets.size(entry.name) * (1 + len(entry.containers)) for entry in entries)
    if total > hostsets.MAX_TARGETS:
        refuse((), f"{total:,} targets; the limit is {hostsets.MAX_TARGETS:,}")

    targets: list[Target] = []
    first_entry: dict[str, int] = {}
    for index, entry in enumerate(entries):
        if entry.ssh_options and entry.transport == "ssh":
            refuse(("hosts", index), 'ssh_options need transport = "openssh"')
        if entry.transport == "clustershell" and (entry.jump or "none").lower() != "none":
            refuse(("hosts", index), 'jump does not go with transport = "clustershell": its topology has the routes')
        try:
            addresses = _addresses(entry.address, hostsets.expand(entry.name))
        except ValueError as error:
            refuse(("hosts", index, "address"), str(error))
        for target in _targets(entry, addresses, resolve):
            if target.name in first_entry:
                first = first_entry[target.name] + 1
                refuse(("hosts", index), f'duplicate name "{target.name}", already in hosts[{first}]')
            first_entry[target.name] = index
            targets.append(target)
    if any("all" in (target.name, target.rack, *target.groups) for target in targets):
        return tuple(replace(target, implied_groups=()) for target in targets)
    return tuple(targets)


def check_limits(file: TomlFile, key: str, tables: Sequence[Selecting], targets: Sequence[Target]) -> None:
    """Refuses a table whose `limit` matches nothing, as `--limit` would be. Raises InputError."""
    for index, table in enumerate(tables):
        try:
            Selection(table.limit).check(targets)
        except InputError as error:
            file.refuse((key, index, "limit"), re.sub(r"^--limit:? ", "", str(error)))


def _with_defaults(entry: HostEntry, defaults: HostKeys) -> HostEntry:
    inherited = defaults.model_fields_set - entry.model_fields_set
    return entry.model_copy(update={key: getattr(defaults, key) for key in inherited})


def _targets(entry: HostEntry, addresses: list[str], resolve: Callable[[str], Path]) -> Iterator[Target]:
    identity_file, known_hosts, ssh_config, topology = (
        resolve(path) if path else None
        for path in (entry.identity_file, entry.known_hosts, entry.ssh_config, entry.topology)
    )
    keys = {key: getattr(entry, key) for key in TargetKeys.model_fields}
    unlisted = any(container.id is None for container in entry.containers)
    for name, address in zip(hostsets.expand(entry.name), addresses, strict=True):
        host = Host(
            name=name,
            address=address,
            transport=entry.transport,
            user=entry.user,
            port=entry.port,
            identity_file=identity_file,
            known_hosts=known_hosts,
            ssh_config=ssh_config,
            jump=entry.jump,
            sudo=entry.sudo,
            ssh_options=entry.ssh_options,
            topology=topology,
        )
        node = Target(
            host,
            rack=entry.rack,
            has_unlisted_containers=unlisted,
            containers_only=entry.containers_only,
            hooks=entry.hooks,
            scheduler=entry.scheduler,
            **keys,
        )
        yield node
        yield from (_container(node, each.id, each) for each in entry.containers if each.id is not None)


def _container(node: Target, container_id: int, entry: ContainerEntry) -> Target:
    own = {key: getattr(entry, key) for key in entry.model_fields_set - {"id"}}
    own["groups"] = tuple(dict.fromkeys(node.groups + entry.groups))
    return replace(node.inside(container_id), **own)


def _addresses(address: str | None, names: list[str]) -> list[str]:
    if address is None:
        return names
    if re.fullmatch(r"[^:]+:\d+", address):
        raise ValueError(f'"{address}" holds a port; give that as port = {address.partition(":")[2]}')
    if re.search("[{}]", address.replace("{name}", "")):
        raise ValueError(f'"{address}": the only placeholder is {{name}}')
    addresses = [address.strip("[]")] if ":" in address and "-" not in address else hostsets.expand(address)
    if len(addresses) == 1:
        return [addresses[0].replace("{name}", name) for name in names]
    if len(addresses) != len(names):
        raise ValueError(f"{len(addresses):,} addresses for {len(names):,} names")
    return addresses
