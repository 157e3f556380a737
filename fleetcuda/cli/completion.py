"""What the shell offers on Tab. None of it connects to a host."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

import typer

from fleetcuda.errors import InputError
from fleetcuda.inventory import Target, load_inventory
from fleetcuda.rules import RULES

Completer = Callable[..., Iterable[str]]


def finding_codes() -> list[str]:
    return list(RULES)


def playbook_names(incomplete: str) -> list[str]:
    """Offer the built-in playbooks. With none to offer, the shell falls back on file names."""
    from fleetcuda.remedy.playbook import built_in_playbooks  # slow to load, and every command loads this module

    return [name for name in built_in_playbooks() if name.startswith(incomplete)]


def target_names(context: typer.Context) -> list[str]:
    return [target.name for target in _targets(context)]


def limit_terms(context: typer.Context, incomplete: str) -> list[str]:
    earlier, comma, last = incomplete.rpartition(",")
    labels = (label for target in _targets(context) for label in (*target.groups, target.rack, target.name) if label)
    return [earlier + comma + "!" * last.startswith("!") + label for label in dict.fromkeys(labels)]


#: By the name of the parameter, so that it holds for every command that has one.
COMPLETERS: dict[str, Completer] = {
    "words": finding_codes,
    "target": target_names,
    "limit": limit_terms,
}


def _targets(context: typer.Context) -> tuple[Target, ...]:
    # While an option lacks its value, the parser leaves the arguments in `args`.
    inventory = context.params.get("inventory") or next(iter(context.args), "-")
    logging.getLogger("fleetcuda").addHandler(logging.NullHandler())  # a warning would land in the command line
    try:
        return () if str(inventory) == "-" else load_inventory(Path(inventory)).targets
    except InputError:
        return ()
