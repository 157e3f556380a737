"""Tells what kind of inventory the user has given, and reads it."""

import os
import re
from pathlib import Path

from fleetcuda.inventory import ansible
from fleetcuda.inventory.entries import Entry
from fleetcuda.inventory.hostlist import PREFIX, read_host_list
from fleetcuda.tomlfile import TomlFile, read_text

_TOML = re.compile(
    r"""^[^\S\n]*(\[\[|\[\s*defaults\s*[\].]|(hosts|defaults[\w.]*)\s*=\s*["'\[{])|\A(\s*#.*\n)*\s*(name|version)\s*=""",
    re.MULTILINE,
)


def read_source(path: Path) -> TomlFile | list[Entry]:
    """By its suffix where that settles it, and otherwise by its content. Raises InputError."""
    if str(path).startswith(PREFIX) and not os.path.lexists(path):
        return read_host_list(str(path).removeprefix(PREFIX), None)
    if ansible.is_inventory_folder(path):
        return ansible.read_folder(path)
    text = read_text(Path("/dev/stdin") if str(path) == "-" else path)
    suffix = path.suffix.lower()
    if suffix == ".toml" or (suffix not in ansible.SUFFIXES and not text.startswith("#!") and _TOML.search(text)):
        return TomlFile.of(path, text)
    return ansible.read_file(path, text) if ansible.recognises(path, text) else read_host_list(text, path)
