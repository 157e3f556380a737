"""Tells what kind of inventory the user has given, and reads it."""

import os
import re
import shlex
from pathlib import Path

from fleetcuda.errors import InputError
from fleetcuda.files import read_text
from fleetcuda.inventory import ansible
from fleetcuda.inventory.entries import Entry
from fleetcuda.inventory.hostlist import PREFIX, read_host_list
from fleetcuda.tomlfile import TomlFile

_TOML = re.compile(
    r"""^[^\S\n]*(\[\[|(hosts|defaults[\w.]*)\s*=\s*["'\[{])|\A(\s*#.*\n)*\s*(name|version)\s*="""
    r"|^[^\S\n]*\[\s*defaults\s*(\.|\](\s|#.*\n)*[\w.]+ *=)",  # followed by a host, it is an Ansible group
    re.MULTILINE,
)
_NOT_A_FILE_NAME = re.compile(r"[^/]*([\[,@]|\d$).*|[^/]+/(\*|\[.*|\d+)")


def read_source(path: Path) -> TomlFile | list[Entry]:
    """By its suffix where that settles it, and otherwise by its content. Raises InputError."""
    if str(path).startswith(PREFIX) and not os.path.lexists(path):
        return read_host_list(str(path).removeprefix(PREFIX), None)
    if ansible.is_inventory_folder(path):
        return ansible.read_folder(path)
    if _NOT_A_FILE_NAME.fullmatch(str(path)) and not os.path.lexists(path):
        raise InputError(f"{path}: No such file or directory. To name hosts, write --hosts {shlex.quote(str(path))}")
    text = read_text(Path("/dev/stdin") if str(path) == "-" else path)
    suffix = path.suffix.lower()
    if suffix == ".toml" or (suffix not in ansible.SUFFIXES and not text.startswith("#!") and _TOML.search(text)):
        return TomlFile.of(path, text)
    return ansible.read_file(path, text) if ansible.recognises(path, text) else read_host_list(text, path)
