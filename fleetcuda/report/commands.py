"""Commands that a report offers, ready to be pasted into a shell."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetcuda import hostsets


@dataclass(frozen=True)
class Commands:
    """Spells commands that reach the same fleet in the same way as the one that is ending."""

    inventory: Path
    connecting: Sequence[str] = ()
    run: str | None = None
    #: The options that the run's steps need, and those that chose what to fix.
    permissions: Sequence[str] = ()
    fix_options: Sequence[str] | None = None
    plan_file: Path | None = None

    def spell(self, command: str, names: Iterable[str]) -> str:
        """Spell a subcommand, which may have options after it, for these targets.

        Two words stand for the command that is ending: `replan` plans in the same way, and `again` applies the same
        plan.
        """
        verb, *options = command.split()
        subject = self.inventory
        if verb == "again" and self.plan_file:
            verb, subject, options = "apply", self.plan_file, [f"--inventory={self.inventory}", *options]
        elif verb in ("again", "replan"):
            # Where it is not known what was asked for, `fix` might do something else, so only show a plan.
            verb, options = "plan" if self.fix_options is None else "fix", [*(self.fix_options or ()), *options]
        arguments = [self.run] if self.run and verb in ("resume", "rollback") else []
        if verb in ("fix", "apply", "resume", "rollback"):
            options += self.permissions
        connecting = [each for each in self.connecting if not ("--sudo" in options and each.endswith("sudo"))]
        limit = hostsets.fold(names).replace("'", "'\\''")
        words = ["fleetcuda", verb, _path(subject), *arguments, "--limit", f"'{limit}'"]
        return " ".join([*words, *map(shlex.quote, dict.fromkeys([*options, *connecting]))])

    def spell_for_target(self, verb: str, name: str) -> str:
        """Spell a command that takes one target as its argument."""
        return " ".join(["fleetcuda", verb, _path(self.inventory), *map(shlex.quote, [name, *self.connecting])])

    def spell_for_fleet(self, command: str) -> str:
        """Spell a command that is about all targets, and connects to none."""
        verb, *options = command.split()
        return " ".join(["fleetcuda", verb, _path(self.inventory), *options])


def fix_command(inventory: Path, names: Iterable[str]) -> str:
    return Commands(inventory).spell("fix", names)


def _path(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def with_inventory(text: str, inventory: Path, names: Iterable[str]) -> str:
    """Fill in the real inventory where the advice of a rule or an action says INVENTORY."""
    arguments = fix_command(inventory, names).removeprefix("fleetcuda fix ")
    return re.sub(r"(fleetcuda \w+) INVENTORY\b", lambda match: f"{match[1]} {arguments}", text)
