"""The settings in ansible.cfg and the environment that stand in for a host's variables."""

import configparser
import os
import stat
from pathlib import Path

from fleetcuda.errors import InputError
from fleetcuda.files import read_text
from fleetcuda.inventory.ansible.model import Value, Variables
from fleetcuda.text import printable

# In the environment, each is ANSIBLE_ and its key in capitals.
_VARIABLES = {
    ("defaults", "remote_user"): "ansible_user",
    ("defaults", "remote_port"): "ansible_port",
    ("defaults", "private_key_file"): "ansible_private_key_file",
    ("privilege_escalation", "become"): "ansible_become",
    ("privilege_escalation", "become_method"): "ansible_become_method",
    ("privilege_escalation", "become_user"): "ansible_become_user",
    ("ssh_connection", "ssh_args"): "ansible_ssh_args",
    ("ssh_connection", "ssh_common_args"): "ansible_ssh_common_args",
    ("ssh_connection", "ssh_extra_args"): "ansible_ssh_extra_args",
    ("ssh_connection", "ssh_executable"): "ansible_ssh_executable",
}


def configured_defaults() -> Variables:
    """The environment beats the file, even with an empty value. Raises InputError."""
    names = {f"ANSIBLE_{key.upper()}": name for (_, key), name in _VARIABLES.items()}
    return _from_file() | {name: Value(os.environ[each], each) for each, name in names.items() if each in os.environ}


def is_working_folder_trusted() -> bool:
    """Not one that anyone can write to: a file there can name a command to run."""
    return not Path().stat().st_mode & stat.S_IWOTH


def _from_file() -> Variables:
    """From the one file that Ansible would read. Raises InputError."""
    path = _config_file()
    if path is None:
        return {}
    config = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";",), strict=False)
    try:
        config.read_string(read_text(path), str(path))
    except configparser.Error as error:
        raise InputError(printable(f"{path}: {' '.join(error.message.split())}")) from None
    values = {name: config.get(*place, fallback="").strip() for place, name in _VARIABLES.items()}
    return {name: Value(_unquoted(value), str(path)) for name, value in values.items() if value}


def _config_file() -> Path | None:
    named = os.path.expanduser(os.environ.get("ANSIBLE_CONFIG", ""))  # noqa: PTH111 - never raises
    here = [Path("ansible.cfg")] if is_working_folder_trusted() else []
    candidates = [Path(named), Path(named, "ansible.cfg")] if named else []
    candidates += [*here, Path.home() / ".ansible.cfg", Path("/etc/ansible/ansible.cfg")]
    return next((path for path in candidates if os.access(path, os.R_OK) and not path.is_dir()), None)


def _unquoted(value: str) -> str:
    return value[1:-1] if value[0] in "\"'" and value.count(value[0]) == 2 and value[-1] == value[0] else value
