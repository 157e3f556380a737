"""What `diff` compares: two fleets or two targets, each as it is now, as it was on a date, or as it was saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetcuda.errors import InputError
from fleetcuda.history.diff import Side, diff_fleets, diff_targets
from fleetcuda.history.events import Change
from fleetcuda.history.location import state_folder
from fleetcuda.history.saved_survey import load_survey
from fleetcuda.history.search import select_names
from fleetcuda.history.store import History
from fleetcuda.history.times import DATE_FORMS, parse_time
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.results import TargetResult

#: For two saved surveys, which need none.
NO_INVENTORY = Inventory("", Path(), ())
_NOW = "now"


@dataclass(frozen=True)
class Contrast:
    old: Side
    new: Side
    changes: list[Change]
    of_fleets: bool

    @property
    def unseen(self) -> dict[str, str]:
        return {**self.old.unseen, **self.new.unseen}


@dataclass(frozen=True)
class Comparer:
    """`survey` is called only for a side that is `now`."""

    inventory: Inventory
    state_dir: Path | None
    survey: Callable[[Selection], list[TargetResult]]

    def compare(self, old_word: str, new_word: str, limit: Sequence[str]) -> Contrast:
        """Raises InputError."""
        (old_name, old_when), (new_name, new_when) = named = [self._parse(old_word), self._parse(new_word)]
        if old_name and new_name:
            if limit:
                raise InputError("--limit is for comparing fleets, not two targets")
            live = Selection.exactly(*(name for name, when in named if name and when == _NOW))
            sides = {when: self._side(when, live) for when in dict.fromkeys([old_when, new_when])}
            old, new = sides[old_when].only(old_name), sides[new_when].only(new_name)
            return Contrast(old, new, diff_targets(old, new), of_fleets=False)
        if old_name or new_name:
            raise InputError(
                f'"{old_name or new_name}" is taken for a target, and cannot be compared with a whole fleet. '
                f"Give two targets, or two of now, FILE.json and dates such as {DATE_FORMS}."
            )
        selection = Selection(limit, with_gpu_guests=True)
        old, new = self._side(old_when, selection), self._side(new_when, selection)
        names = select_names(self.inventory, [*old.snapshots, *new.snapshots], selection)
        old, new = old.among(names), new.among(names)
        return Contrast(old, new, diff_fleets(old, new), of_fleets=True)

    def _parse(self, word: str) -> tuple[str | None, str]:
        """The target, if one is named, and when it was seen."""
        if any(target.name == word for target in self.inventory.targets):
            return word, _NOW
        name, at, when = word.partition("@")
        if at and not Path(word).is_file():
            return name, when or _NOW
        is_fleet = word == _NOW or word.endswith(".json") or parse_time(word) or Path(word).is_file()
        return (None, word) if is_fleet or self.inventory is NO_INVENTORY else (word, _NOW)

    def _side(self, when: str, selection: Selection) -> Side:
        time = parse_time(when)
        if when != _NOW and not time:
            return Side.surveyed(when, load_survey(Path(when)))
        if self.inventory is NO_INVENTORY:
            raise InputError(f'"{when}" needs an inventory: give INVENTORY OLD NEW')
        if time:
            with History.open(state_folder(self.inventory, self.state_dir)) as history:
                return Side.stored(history, time)
        return Side.surveyed(_NOW, self.survey(selection))
