"""The arguments that Ansible hands to ssh, as host keys."""

import getopt
import os
import re
import shlex
from contextlib import suppress
from typing import Any

_SSH_FLAGS = "46AaCGgKkMNnqTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:R:S:W:w:"
_AS_OPTIONS = {
    "-4": "AddressFamily=inet",
    "-6": "AddressFamily=inet6",
    "-K": "GSSAPIAuthentication=yes",
    "-B": "BindInterface",
    "-b": "BindAddress",
    "-c": "Ciphers",
    "-I": "PKCS11Provider",
    "-m": "MACs",
    "-i": "IdentityFile",
    "-J": "ProxyJump",
    "-l": "User",
    "-p": "Port",
    "-S": "ControlPath",
    "-P": "Tag",
}
_AS_KEYS = {
    "proxyjump": "jump",
    "user": "user",
    "port": "port",
    "identityfile": "identity_file",
    "userknownhostsfile": "known_hosts",
}
# fleetcuda sees to these itself, and always verifies host keys.
_PASSED_OVER = re.compile(
    r"control(master|persist)|stricthostkeychecking|checkhostip|loglevel|compression|forward\w+|serveralive\w+"
    r"|tcpkeepalive|connect(timeout|ionattempts)|batchmode|requesttty|identitiesonly|preferredauthentications"
    r"|(password|kbdinteractive)authentication"
)
_RUNS_SSH = re.compile(r"(exec\s+)?(\S*/)?ssh(?=\s)")
_NO_KNOWN_HOSTS = re.compile(r"""\s+-o\s*(["']?)UserKnownHostsFile[\s=]+(["']?)/dev/null\2\1(?!\S)""", re.IGNORECASE)


def keys_from(arguments: str) -> dict[str, Any]:
    """What no key can say is left to the system's ssh. As there, the first value wins. Raises ValueError."""
    flags, rest = _parsed(shlex.split(arguments))
    if rest:
        raise ValueError(f'"{rest[0]}" is not an option of ssh')
    keys: dict[str, Any] = {}
    for flag, value in flags:
        if flag == "-F":
            keys["ssh_config"] = value
        elif flag == "-o":
            _add_option(keys, value)
        elif flag in _AS_OPTIONS:
            _add_option(keys, f"{_AS_OPTIONS[flag]}={value}".removesuffix("="))
    return keys


def _parsed(words: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    try:
        return getopt.gnu_getopt(words, _SSH_FLAGS)
    except getopt.GetoptError as error:
        raise ValueError(error.msg) from None


def _add_option(keys: dict[str, Any], option: str) -> None:
    if not (parts := re.fullmatch(r"\s*(\w+)\s*[ =]\s*(.+)", option)):
        raise ValueError(f'"{option}" is not an option like ProxyJump=bastion')
    keyword, value = parts[1].lower(), parts[2]
    if keyword == "proxycommand" and (jump := _jump_in(value)):
        keyword, value = "proxyjump", jump
    elif keyword == "proxycommand":
        value = _verifying(value)
    if _PASSED_OVER.fullmatch(keyword) or (keyword == "userknownhostsfile" and value == os.devnull):
        return
    if keyword in _AS_KEYS and "%" not in value:
        keys.setdefault(_AS_KEYS[keyword], value.strip('"'))
    else:
        keys.setdefault("ssh_options", []).append(f"{parts[1]}={value}")


def _verifying(command: str) -> str:
    """Makes an ssh check its hop's key. Edited as text, since a shell is yet to expand it."""
    if not (program := _RUNS_SSH.match(command)):
        return command
    return f"{program[0]} -oStrictHostKeyChecking=yes{_NO_KNOWN_HOSTS.sub('', command[program.end() :])}"


def _jump_in(command: str) -> str | None:
    """`ssh -W %h:%p bastion` is the older way to write a jump host."""
    with suppress(ValueError):
        program, *words = shlex.split(command)
        flags, hosts = _parsed(words)
        forwards = [value for flag, value in flags if flag == "-W"] in (["%h:%p"], ["[%h]:%p"])
        if program.rpartition("/")[2] == "ssh" and forwards and len(hosts) == 1:
            keys = keys_from(shlex.join(word for word in words if word != hosts[0]))
            user, port = keys.pop("user", None), keys.pop("port", None)
            if not keys and not (user and "@" in hosts[0]) and not set("%$") & set(hosts[0]):
                return f"{user}@" * bool(user) + hosts[0] + f":{port}" * bool(port)
    return None
