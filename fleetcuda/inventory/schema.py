"""The inventory file's format, lenient about how a value is spelled and strict about what it means."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from fleetcuda import hostsets
from fleetcuda.errors import did_you_mean
from fleetcuda.inventory.hooks import Hooks
from fleetcuda.inventory.policy import Acceptance, DriftSettings
from fleetcuda.inventory.targets import GUEST_NAME
from fleetcuda.tomlfile import Table, as_list, one_of, up_to_version

_JUMP_HOP = r"(?:ssh://)?(?:[^\s,]+@)?(?:\[[\w:.%]+\]|\w[\w.-]*)(?::\d{1,5})?"


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f'"{value[:80]}" is not {what}')
        return value

    return AfterValidator(check)


def _words(value: Any) -> list[Any]:
    """A list, or one string of words such as "a, b"."""
    return re.findall(r"[^\s,;]+", value) if isinstance(value, str) else as_list(value)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _host_names(pattern: str) -> str:
    hostsets.size(pattern)
    shapes = [re.sub(r"\[.*?\]", "0", each) for each in hostsets.split(pattern)]
    if not shapes or not all(re.fullmatch(r"(?!.*\d{19})\w[\w.:-]{0,252}", each) for each in shapes):
        raise ValueError(f'"{pattern[:80]}" is not a host name: use letters, digits, ".", "-" and ranges like [01-16]')
    return pattern


def _compute_capability(value: Any) -> str:
    """12.0, "12.0f", "sm_120" and 120 all mean "12.0"."""
    match = re.fullmatch(r"(?:sm|compute)?[_-]?(\d{1,3})(?:\.(\d))?[af]?(?:\+ptx)?", str(value).strip().lower())
    if match:
        number, minor = int(match[1]), int(match[2] or 0)
        major, minor = divmod(number, 10) if number >= 30 and not minor else (number, minor)
        if 3 <= major < 30:
            return f"{major}.{minor}"
    raise ValueError(f'"{value}" is not a compute capability; write it like "12.0" or "sm_120"')


def _containers(value: Any) -> list[Any]:
    """Ids, ranges of ids, "all" and tables, as a list of tables. "all" is the table without an id."""
    tables: list[Any] = []
    for item in _words(value):
        if isinstance(item, dict) and "id" not in item:
            raise ValueError("a container's table needs an id, as in { id = 200 }")
        if not isinstance(item, str):
            tables.append(item if isinstance(item, dict) else {"id": item})
        elif item.strip().lower() == "all":
            tables.append({})
        elif re.fullmatch(r"[\d\s,\[\]-]+", item):
            tables += [{"id": number} for number in hostsets.expand(f"[{item.strip('[] ')}]")]
        else:
            raise ValueError(f'"{item}" is neither a container id nor "all".{did_you_mean(item, ["all"])}')
        if len(tables) > hostsets.MAX_TARGETS:
            raise ValueError(f"more containers than the limit of {hostsets.MAX_TARGETS:,} targets")
    return tables


Label = Annotated[str, _matching(r"[^\x00-\x1f]+", "a name")]
UserName = Annotated[str, _matching(r"\w[\w.@$\\-]*", "a user name")]
UnitName = Annotated[str, _matching(r"\w[\w.@:\\-]*", "the name of a systemd service")]
GuestName = Annotated[str, _matching(GUEST_NAME, "the name of a container")]
Address = Annotated[str, _matching(r"[\w\[{:](?:[\w.:%/{}\[\]-]|, *)*", "a host name or IP address")]
Jump = Annotated[str, _matching(rf"{_JUMP_HOP}(?:, *{_JUMP_HOP})*", "a jump host like user@bastion:22")]
LocalPath = Annotated[str, _matching(r"[^\x00-\x1f]+", "a path")]
RemotePath = Annotated[str, _matching(r"~?/[^\x00-\x1f]*", 'a path that starts with "/" or "~/"')]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_not_boolean)]
ContainerId = Annotated[int, Field(ge=100, le=999_999_999), BeforeValidator(_not_boolean)]
GpuCount = Annotated[int, Field(ge=0, le=1024), BeforeValidator(_not_boolean)]
SshOption = Annotated[str, _matching(r"[A-Za-z]\w*[ =][^\x00-\x1f]+", 'an option like "ControlPath=~/.ssh/%C"')]
Arch = Annotated[str, BeforeValidator(_compute_capability)]


def _labels(value: Any) -> Any:
    return hostsets.split(value) if isinstance(value, str) else as_list(value)


def _health(value: Any) -> Any:
    return (
        [(name.removesuffix(".service"), script) for name, script in value.items()]
        if isinstance(value, dict)
        else value
    )


def _about(description: str) -> Any:
    """For editors, which show it from the JSON Schema."""
    return Field(description=description)


_WORDS = BeforeValidator(_words, json_schema_input_type=str | list[str])
_ABOUT_GUESTS = '{}\'s containers: names, "all", or [] for none. Default: a survey takes those with GPUs.'


class TargetKeys(Table):
    health: Annotated[
        tuple[tuple[UnitName, str], ...],
        BeforeValidator(_health, json_schema_input_type=dict[str, str]),
        _about("For each service, a script that must pass after a restart."),
    ] = ()
    groups: Annotated[
        tuple[Label, ...], BeforeValidator(_labels, json_schema_input_type=str | list[str]), _about("For --limit.")
    ] = ()
    services: Annotated[tuple[UnitName, ...], _WORDS, _about("systemd services, beside those discovered.")] = ()
    python: Annotated[
        tuple[RemotePath, ...], BeforeValidator(as_list), _about("Python environments, beside those discovered.")
    ] = ()
    users: Annotated[
        tuple[UserName, ...], _WORDS, _about('Accounts to examine and to fix, beside the SSH user, or "all".')
    ] = ()
    gpu_arch: Annotated[
        tuple[Arch, ...],
        BeforeValidator(_words, json_schema_input_type=str | float | list[str | float]),
        _about('What to build for where there is no GPU to ask, like "12.0".'),
    ] = ()
    gpus: Annotated[GpuCount | None, _about("How many GPUs it should have.")] = None
    build_folders: Annotated[
        tuple[RemotePath, ...], BeforeValidator(as_list), _about("CMake build folders to check.")
    ] = ()
    docker: Annotated[tuple[GuestName, ...] | None, _WORDS, _about(_ABOUT_GUESTS.format("Docker"))] = None
    podman: Annotated[tuple[GuestName, ...] | None, _WORDS, _about(_ABOUT_GUESTS.format("Podman"))] = None


class ContainerEntry(TargetKeys):
    id: ContainerId | None = None
    containers_only: Annotated[bool, _about("It is no target itself, only the way to its guests.")] = False


class HostKeys(TargetKeys):
    address: Annotated[Address | None, _about("Default: the name. {name} inserts it.")] = None
    rack: Annotated[Label | None, _about("For --limit. No batch of a rollout spans two racks.")] = None
    transport: Annotated[
        str,
        one_of("ssh", "openssh", "clustershell", "local"),
        _about("The built-in client, the system's ssh, ClusterShell's tree of gateways, or the controller."),
    ] = "ssh"
    topology: Annotated[LocalPath | None, _about("ClusterShell's routes. Default: clush's topology.conf.")] = None
    user: UserName | None = None
    port: Port | None = None
    identity_file: LocalPath | None = None
    known_hosts: LocalPath | None = None
    ssh_config: LocalPath | None = None
    ssh_options: Annotated[
        tuple[SshOption, ...],
        BeforeValidator(as_list),
        _about('As for ssh -o. They need transport = "openssh" or "clustershell".'),
    ] = ()
    jump: Annotated[Jump | None, _about("user@bastion:port, or several with commas.")] = None
    sudo: Annotated[bool, _about("Work as root through sudo.")] = False
    scheduler: Annotated[
        str | None, one_of("slurm", "kubernetes"), _about("Drain the host through it while it is fixed.")
    ] = None
    hooks: Annotated[Hooks, _about("Scripts that drain the host while it is fixed.")] = Hooks()
    containers: Annotated[
        tuple[ContainerEntry, ...],
        BeforeValidator(_containers, json_schema_input_type=int | str | list[int | str | ContainerEntry]),
        _about('Proxmox containers: ids, a range, "all", or tables with an id.'),
    ] = ()
    containers_only: Annotated[bool, _about("The node itself is no target, only the way to its containers.")] = False


class HostEntry(HostKeys):
    name: Annotated[str, AfterValidator(_host_names), _about("One name, or ranges such as gpu[01-16].")]


class InventoryFile(Table):
    version: Annotated[int, up_to_version(2)] = 1
    name: Annotated[str, Field(min_length=1)] | None = None
    baseline: LocalPath | None = None
    accept: Annotated[tuple[Acceptance, ...], BeforeValidator(as_list)] = ()
    drift: DriftSettings = DriftSettings()
    defaults: HostKeys = HostKeys()
    hosts: Annotated[tuple[HostEntry, ...], BeforeValidator(as_list)] = ()
