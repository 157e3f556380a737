"""Turns an inventory file into Targets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.inventory.policy import Selecting
from fleetcuda.inventory.schema import ContainerEntry, HostEntry, HostKeys, InventoryFile, TargetKeys
from fleetcuda.inventory.selection import Selection
from fleetcuda.inventory.targets import Host, Inventory, Target
from fleetcuda.tomlfile import TomlFile


def load_inventory(path: Path) -> Inventory:
    """Read and check an inventory without connecting to anything. Raises InputError."""
    file = TomlFile.read(path)
    content = file.parse(InventoryFile)
    if not content.hosts:
        file.refuse((), "no hosts: add a [[hosts]] table with a name")
    entries = [_with_defaults(entry, content.defaults) for entry in content.hosts]

    total = sum(hostsets.size(entry.name) * (1 + len(entry.containers)) for entry in entries)
    if total > hostsets.MAX_TARGETS:
        file.refuse((), f"{total:,} targets; the limit is {hostsets.MAX_TARGETS:,}")

    targets: list[Target] = []
    first_entry: dict[str, int] = {}
    for index, entry in enumerate(entries):
        for target in _targets(file, index, entry):
            if target.name in first_entry:
                first = first_entry[target.name] + 1
                file.refuse(("hosts", index), f'duplicate name "{target.name}", already in hosts[{first}]')
            first_entry[target.name] = index
            targets.append(target)
    check_limits(file, "accept", content.accept, targets)
    baseline = file.resolve(content.baseline) if content.baseline else None
    return Inventory(content.name or str(path.resolve()), path, tuple(targets), baseline, content.accept, content.drift)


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


def _targets(file: TomlFile, index: int, entry: HostEntry) -> Iterator[Target]:
    names = hostsets.expand(entry.name)
    try:
        addresses = _addresses(entry.address, names)
    except ValueError as error:
        file.refuse(("hosts", index, "address"), str(error))
    identity_file, known_hosts, ssh_config = (
        file.resolve(path) if path else None for path in (entry.identity_file, entry.known_hosts, entry.ssh_config)
    )
    keys = {key: getattr(entry, key) for key in TargetKeys.model_fields}
    unlisted = any(container.id is None for container in entry.containers)
    for name, address in zip(names, addresses, strict=True):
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
        )
        node = Target(host, rack=entry.rack, has_unlisted_containers=unlisted, hooks=entry.hooks, **keys)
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
