"""What is to be built: a requirement, or a folder or an sdist on the controller."""

import hashlib
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from fleetcuda.errors import InputError
from fleetcuda.files import sha256_of
from fleetcuda.text import printable

_PROJECT_FILES = ("pyproject.toml", "setup.py")
_LOOKS_LIKE_A_PATH = re.compile(r"^[.~/]|^[^@]*/|\.(tar\.\w+|tgz|zip|whl)$")
# What earlier builds leave behind would name another machine's compiler. These are left out at the top alone.
_LEFTOVERS = re.compile(r"build|dist|\.?venv|.*\.egg-info")


@dataclass(frozen=True)
class Source:
    """It has a `requirement` or an `archive`. `identity` is the same for all that may share a wheel."""

    label: str
    identity: str
    requirement: Requirement | None = None
    archive: Path | None = None

    def accepts(self, version: str) -> bool:
        return self.requirement is None or self.requirement.specifier.contains(version, prereleases=True)


def read_source(text: str, scratch: Path) -> Source:
    """A folder is packed into `scratch`. Raises InputError."""
    if "://" in text:
        raise InputError("SOURCE is an address, whose content can change. Fetch it, and give the folder or the sdist")
    try:
        if _LOOKS_LIKE_A_PATH.search(text) or (text and any(Path(text, name).is_file() for name in _PROJECT_FILES)):
            path = Path(text).expanduser()
            return _from_folder(path, scratch / "source.tar") if path.is_dir() else _from_sdist(path)
        return _from_requirement(text)
    except OSError as error:
        raise InputError(printable(f"{error.filename or text}: {error.strerror}")) from None
    except RuntimeError as error:  # a home that does not exist, or links in a circle
        raise InputError(printable(f"{text}: {error}")) from None
    except ValueError as error:
        raise InputError(printable(f'"{text}" {error}')) from None


def _from_requirement(text: str) -> Source:
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        raise ValueError('is neither a requirement like "flash-attn==2.8.3", nor a folder or an sdist') from None
    if wanted.url or wanted.marker or wanted.extras:
        raise ValueError("has an address, a marker or an extra. Give only a name and a version")
    if (name := canonicalize_name(wanted.name)) == "torch":
        raise ValueError("is torch itself. `fleetcuda fix --playbook replace-torch` installs a published build")
    return Source(str(wanted), f"index {name}", requirement=wanted)


def _from_sdist(path: Path) -> Source:
    if path.suffix == ".whl":
        raise ValueError("is a wheel already. Give its source, or install it with `fleetcuda exec --python`")
    digest = sha256_of(path)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                names = zipped.namelist()
        else:
            with tarfile.open(path) as archive:
                names = archive.getnames()
    except (tarfile.TarError, zipfile.BadZipFile, EOFError):
        raise ValueError("is not an sdist: it cannot be unpacked") from None
    parts = [Path(name).parts for name in names]
    if any(".." in each or each[:1] == ("/",) for each in parts):
        raise ValueError("has a file that would be unpacked outside its folder")
    if not any(0 < len(each) <= 2 and each[-1] in _PROJECT_FILES for each in parts):
        raise ValueError("is not an sdist: it has neither pyproject.toml nor setup.py")
    return Source(path.name, digest, archive=path)


def _from_folder(folder: Path, archive_path: Path) -> Source:
    """Its identity follows from the names, modes and content of its files, and not from their times."""
    if not any((folder / name).is_file() for name in _PROJECT_FILES):
        raise ValueError("has neither pyproject.toml nor setup.py")
    digest, root = hashlib.sha256(), folder.resolve()
    with tarfile.open(archive_path, "w") as archive:
        for path in _files_in(root):
            name = path.relative_to(root)
            # A link that leads out of the folder would lead nowhere on the host, so it gets its target's content.
            archive.dereference = not path.resolve().is_relative_to(root)
            if archive.dereference and not path.is_file():
                raise ValueError(f"has the link {name}, which leads out of it")
            archive.add(path, f"source/{name}", recursive=False)
            if ".git" not in name.parts:  # it is sent, since a version may come from it
                digest.update(os.fsencode(f"{name}\0{_content_of(path)}\0"))
    return Source(root.name, digest.hexdigest(), archive=archive_path)


def _files_in(folder: Path, *, is_top: bool = True) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.is_dir() and (path.name == "__pycache__" or (is_top and _LEFTOVERS.fullmatch(path.name))):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield path
            yield from _files_in(path, is_top=False)


def _content_of(path: Path) -> str:
    if not path.is_file():
        return str(path.readlink()) if path.is_symlink() else "folder"
    return f"{path.stat().st_mode & 0o100} {sha256_of(path)}"
