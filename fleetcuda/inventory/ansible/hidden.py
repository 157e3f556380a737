"""Values that only Ansible can read: templates and vaults."""

import re
import shlex
from pathlib import Path
from typing import Any

#: How ansible-inventory marks an encrypted value.
VAULTED = "__ansible_vault"

_TEMPLATE = re.compile(r"\{[{%]")
_MAX_PARTS = 10_000


def is_vault(text: str) -> bool:
    return text.lstrip().startswith("$ANSIBLE_VAULT;")


def json_route(source: Path, *, vault: bool = False) -> str:
    command = f"ansible-inventory -i {shlex.quote(str(source))} --list{' --ask-vault-pass' * vault} >hosts.json"
    return f"Give fleetcuda the JSON instead: {command}"


def unmarked(value: Any) -> Any:
    """ansible-inventory wraps the text that plugins gave it."""
    return value.get("__ansible_unsafe", value) if isinstance(value, dict) else value


def why_hidden(value: Any) -> str | None:
    """What keeps us from knowing the value, or any part of it."""
    parts = [value]
    for part in parts:
        if isinstance(part, str) and _TEMPLATE.search(part):
            return f'a template, "{part[:80]}"'
        if isinstance(part, dict) and VAULTED in part:
            return "encrypted with ansible-vault"
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list | tuple) else ()
        if len(parts) > _MAX_PARTS:
            return "too large"
    return None
