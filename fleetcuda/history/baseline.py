"""The baseline file: the wanted state of each group, as version ranges."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from packaging.utils import canonicalize_name
from pydantic import AfterValidator, BeforeValidator

from fleetcuda.facts import clean_path
from fleetcuda.history.ranges import parse_range
from fleetcuda.inventory import Inventory
from fleetcuda.inventory.load import check_limits
from fleetcuda.inventory.policy import Selecting
from fleetcuda.stacks import is_surveyed_package
from fleetcuda.tomlfile import FormatVersion, Table, TomlFile, as_list


def _range(value: Any) -> str:
    if isinstance(value, float):
        raise ValueError(f'put the version in quotes, as in "{value}": as numbers, 12.10 and 12.1 are the same')
    return parse_range(str(value))


def _prefixes(environments: dict[str, "WantedPython"]) -> dict[str, "WantedPython"]:
    for prefix in environments:
        if not prefix.startswith("/"):
            raise ValueError(f'"{prefix}" is not the full path of an environment, as in [wanted.python."/srv/venv"]')
    return {clean_path(prefix): wanted for prefix, wanted in environments.items()}


def _package_names(packages: dict[str, str]) -> dict[str, str]:
    for name in packages:
        if not is_surveyed_package(canonicalize_name(name.strip())):
            raise ValueError(f'a survey does not record "{name}", only the packages that bear on CUDA')
    return {canonicalize_name(name.strip()): wanted for name, wanted in packages.items()}


Range = Annotated[str, BeforeValidator(_range)]


class WantedPython(Table):
    torch_cuda: Range | None = None
    packages: Annotated[dict[str, Range], AfterValidator(_package_names)] = {}


class Wanted(Selecting):
    driver: Range | None = None
    kernel: Range | None = None
    toolkits: Annotated[tuple[Range, ...], BeforeValidator(as_list)] = ()
    nvcc: Range | None = None
    python: Annotated[dict[str, WantedPython], AfterValidator(_prefixes)] = {}


class BaselineFile(Table):
    version: FormatVersion = 1
    wanted: Annotated[tuple[Wanted, ...], BeforeValidator(as_list)] = ()


def baseline_path(inventory: Inventory) -> Path:
    return inventory.baseline or inventory.path.with_suffix(".baseline.toml")


def load_baseline(inventory: Inventory) -> tuple[Wanted, ...]:
    """Read the inventory's baseline. The file may be absent unless the inventory names it. Raises InputError."""
    path = baseline_path(inventory)
    if not inventory.baseline and not path.exists():
        return ()
    file = TomlFile.read(path)
    tables = file.parse(BaselineFile).wanted
    check_limits(file, "wanted", tables, inventory.targets)
    return tables


def combined(tables: Iterable[Wanted]) -> Wanted:
    """Merge the tables about one target. A later table wins, key by key."""
    content: dict[str, Any] = {}
    for table in tables:
        content = _overlaid(content, table.model_dump(exclude_unset=True, exclude={"limit"}))
    return Wanted.model_validate(content)


def _overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return under | {
        key: _overlaid(under.get(key, {}), value) if isinstance(value, dict) else value for key, value in over.items()
    }
