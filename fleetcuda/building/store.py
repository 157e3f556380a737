"""The wheels that the controller keeps, as KEY/SHA256/NAME.whl."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from fleetcuda.building.kinds import Kind
from fleetcuda.building.sources import Source
from fleetcuda.files import sha256_of
from fleetcuda.history.location import making


@dataclass(frozen=True)
class KeptWheel:
    path: Path
    name: str
    version: Version
    #: What to import, and which of its files to load, as its proof.
    modules: tuple[str, ...]
    libraries: tuple[str, ...]

    @property
    def sha256(self) -> str:
        return self.path.parent.name


class WheelStore:
    """Holds the wheels of one source. Each is kept under the user who built it, and could have altered it."""

    def __init__(self, folder: Path, source: Source) -> None:
        """Raises InputError."""
        self._folder = folder.absolute()
        self._source = source
        with making(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def folder_for(self, kind: Kind, builder: str) -> Path:
        key = hashlib.sha256(json.dumps([self._source.identity, astuple(kind), builder]).encode()).hexdigest()[:32]
        return self._folder / key

    def find(self, kind: Kind, builder: str) -> KeptWheel | None:
        """Return the highest version that the source allows, of those whose file is still whole."""
        found = [
            each for each in self._wheels_in(self.folder_for(kind, builder)) if self._source.accepts(str(each.version))
        ]
        newest_first = sorted(found, key=lambda each: (each.version, each.path.stat().st_mtime), reverse=True)
        return next((each for each in newest_first if sha256_of(each.path) == each.sha256), None)

    def _wheels_in(self, folder: Path) -> Iterator[KeptWheel]:
        for path in folder.glob("*/*.whl"):
            with suppress(ValueError, OSError):
                yield read_wheel(path)


def read_wheel(path: Path) -> KeptWheel:
    """Raises ValueError or OSError."""
    name, version, *_ = parse_wheel_filename(path.name)
    try:
        with zipfile.ZipFile(path) as wheel:
            files = wheel.namelist()
    except zipfile.BadZipFile as error:
        raise ValueError(str(error)) from None
    libraries = tuple(file for file in files if re.fullmatch(r"(?!.*\.data/)\w[\w./+-]*\.so", file))
    return KeptWheel(path, name, version, _modules(name.replace("-", "_"), files), libraries)


def _modules(name: str, files: list[str]) -> tuple[str, ...]:
    """Choose its own package and those with compiled code. Wheels also ship folders of tests and examples."""
    code = [file for file in files if file.endswith((".py", ".so")) and not re.fullmatch(r"lib[^/.]*\.so", file)]
    tops = {file: file.split("/")[0] if "/" in file else file.split(".")[0] for file in code}
    tops = {file: top for file, top in tops.items() if top.isidentifier() and top.isascii()}
    chosen = [top for file, top in tops.items() if top.lower() == name or file.endswith(".so")]
    return tuple(sorted(set(chosen))) or tuple(sorted(set(tops.values()) - {"tests", "test", "docs", "examples"})[:1])
