import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import Limit, Reach, StateDir, TextFormat, TextOrJson, with_reach
from fleetcuda.cli.surveying import run_survey
from fleetcuda.errors import InputError
from fleetcuda.history.contrast import Side, contrast_fleets, contrast_targets
from fleetcuda.history.location import state_folder
from fleetcuda.history.moments import DATE_FORMS, parse_moment
from fleetcuda.history.saved import load_survey
from fleetcuda.history.search import select_names
from fleetcuda.history.store import History
from fleetcuda.inventory import Inventory, Selection, load_inventory
from fleetcuda.probe import load_probes
from fleetcuda.report.console import make_console
from fleetcuda.report.documents import DiffDocument
from fleetcuda.report.drift import print_differences, print_notes

_NOW = "now"
_NO_INVENTORY = Inventory("", Path(), ())


@with_reach
def diff(
    reach: Reach,
    arguments: Annotated[list[str], typer.Argument(metavar="[INVENTORY] OLD NEW", help="What to compare.")],
    limit: Limit = None,
    output_format: TextOrJson = TextFormat.TEXT,
    state_dir: StateDir = None,
) -> None:
    """Compare two dates, two saved surveys or two targets. Records nothing.

    OLD and NEW are both fleets (a date, now, or FILE.json) or both targets (gpu03, or gpu03@DATE).
    Two saved surveys need no inventory. Exits with 1 on a difference, and otherwise with 3 if something was unseen.
    """
    if len(arguments) not in (2, 3) or (len(arguments) == 2 and arguments[0].endswith(".toml")):
        raise InputError("give INVENTORY OLD NEW, or two saved surveys")
    sources = _Sources(load_inventory(Path(arguments[0])) if len(arguments) == 3 else _NO_INVENTORY, reach, state_dir)
    (old_name, old_when), (new_name, new_when) = map(sources.parse, arguments[-2:])
    if old_name and new_name:
        if limit:
            raise InputError("--limit is for comparing fleets, not two targets")
        live = Selection.exactly(*(name for name, when in ((old_name, old_when), (new_name, new_when)) if when == _NOW))
        sides = {when: sources.side(when, live) for when in dict.fromkeys([old_when, new_when])}
        old, new = sides[old_when].only(old_name), sides[new_when].only(new_name)
        changes = contrast_targets(old, new)
    elif old_name or new_name:
        raise InputError(
            f'"{old_name or new_name}" is taken for a target, and cannot be compared with a whole fleet. '
            f"Give two targets, or two of now, FILE.json and dates such as {DATE_FORMS}."
        )
    else:
        selection = Selection(limit or ())
        old, new = (sources.side(when, selection) for when in (old_when, new_when))
        names = select_names(sources.inventory, [*old.snapshots, *new.snapshots], selection)
        old, new = old.among(names), new.among(names)
        changes = contrast_fleets(old, new)

    unseen = {**old.unseen, **new.unseen}
    if output_format is TextFormat.JSON:
        document = DiffDocument(version=1, old=old.label, new=new.label, changes=changes, unseen=list(unseen))
        sys.stdout.write(document.text())
    else:
        console = make_console()
        print_differences(console, (old.label, new.label), changes, names=not old_name)
        print_notes(console, {"not compared in full": list(unseen.items())} if unseen else {})
    raise typer.Exit(Exit.FOUND if changes else Exit.NOT_ALL_SEEN if unseen else Exit.OK)


@dataclass(frozen=True)
class _Sources:
    inventory: Inventory
    reach: Reach
    state_dir: Path | None

    def parse(self, word: str) -> tuple[str | None, str]:
        """The target, if one is named, and when it was seen."""
        if any(target.name == word for target in self.inventory.targets):
            return word, _NOW
        name, at, when = word.partition("@")
        if at and not Path(word).is_file():
            return name, when or _NOW
        is_fleet = word == _NOW or word.endswith(".json") or parse_moment(word) or Path(word).is_file()
        return (None, word) if is_fleet or self.inventory is _NO_INVENTORY else (word, _NOW)

    def side(self, when: str, selection: Selection) -> Side:
        time = parse_moment(when)
        if when != _NOW and not time:
            return Side.surveyed(when, load_survey(Path(when)))
        if self.inventory is _NO_INVENTORY:
            raise InputError(f'"{when}" needs an inventory: give INVENTORY OLD NEW')
        if time:
            with History.open(state_folder(self.inventory, self.state_dir)) as history:
                return Side.stored(history, time)
        probes = load_probes((), self.reach.probe_timeout)
        return Side.surveyed(_NOW, run_survey(self.inventory, selection, probes, self.reach))
