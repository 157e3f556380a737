"""A change to variables, and how each shell spells it. The lines run in people's own shells, and survive `set -eu`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import quote

from fleetcuda.errors import CannotPlanError

# tcsh and fish read other characters even inside quotes.
_PLAIN_TEXT = re.compile(r"[\w@%+=:,./ ;-]*")


@dataclass(frozen=True)
class Edit:
    """`label` names the file or the block that holds it."""

    label: str
    set: Mapping[str, str]
    prepend: Mapping[str, str]
    remove: Mapping[str, Sequence[str]]
    for_conda: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.set, *self.prepend, *self.remove]))

    def as_script(self) -> str:
        """Spell it for sh, bash and zsh."""
        lines = [_export_without(name, entries) for name, entries in self.remove.items()]
        lines += [f"export {name}={quote(value)}\n" for name, value in self.set.items()]
        return "".join(lines + [export_prepended(name, value) for name, value in self.prepend.items()])

    def as_csh(self) -> str:
        lines = [
            f"setenv {name} \"`printenv {name} | tr : '\\n' | grep -vxF -e '{entry}' | paste -sd: -`\"\n"
            for name, entries in self.remove.items()
            for entry in entries
        ]
        lines += [f"setenv {name} '{value}'\n" for name, value in self.set.items()]
        lines += [
            f"if ($?{name}) then\n    setenv {name} '{value}{separator(name)}'\"${name}\"\n"
            f"else\n    setenv {name} '{value}'\nendif\n"
            for name, value in self.prepend.items()
        ]
        return "".join(lines)

    def as_fish(self) -> str:
        """fish holds a search path as a list."""
        lines = [
            f"set -gx {name} (string match -v -- '{entry}' ${name})\n"
            for name, entries in self.remove.items()
            for entry in entries
        ]
        lines += [f"set -gx {name} '{value}'\n" for name, value in self.set.items()]
        return "".join(lines + [f"set -gx {name} '{value}' ${name}\n" for name, value in self.prepend.items()])

    def require_plain_text(self, file: str) -> None:
        """Raises CannotPlanError for a value that tcsh or fish would not take as it stands."""
        values = [*self.set.values(), *self.prepend.values(), *(each for some in self.remove.values() for each in some)]
        if odd := next((each for each in values if not _PLAIN_TEXT.fullmatch(each)), None):
            raise CannotPlanError(f"{odd} has a character that cannot be written safely in {file}")

    def saving(self) -> str:
        """Return the lines that note the old values. A leading comma tells an empty value from none."""
        return "".join(f'export {note}="${{{name}+,${name}}}"\n' for name, note in self._notes.items())

    def restoring(self) -> str:
        """Return the lines that put the old values back, if they were noted."""
        return "".join(
            f'case ${{{note}-none}} in ,*) export {name}="${{{note}#,}}" ;; "") unset {name} ;; esac; unset {note}\n'
            for name, note in self._notes.items()
        )

    def leaving_path(self) -> str:
        """Return the lines that take the new folder off PATH again."""
        return _export_without("PATH", [self.prepend["PATH"]], only_first=True) if "PATH" in self.prepend else ""

    @property
    def _notes(self) -> dict[str, str]:
        """An environment restores PATH by itself."""
        stem = f"_FLEETCUDA_{self.label.upper().replace('-', '_')}"
        return {name: f"{stem}_{name}" for name in self.names if name != "PATH"}


def separator(name: str) -> str:
    return " " if name.endswith("FLAGS") else ":"


def export_prepended(name: str, value: str) -> str:
    return f'export {name}={quote(value)}"${{{name}:+{separator(name)}${name}}}"\n'


def _export_without(name: str, entries: Sequence[str], *, only_first: bool = False) -> str:
    """This starts no process."""
    start, then, end = ("if", "then", "fi") if only_first else ("while", "do", "done")
    loops = "".join(
        f"{start} case $fleetcuda_list in *:{word}:*) true ;; *) false ;; esac; {then}\n"
        f"    fleetcuda_list=${{fleetcuda_list%%:{word}:*}}:${{fleetcuda_list#*:{word}:}}\n{end}\n"
        for word in map(quote, entries)
    )
    return (
        f'fleetcuda_list=":${{{name}-}}:"\n{loops}fleetcuda_list=${{fleetcuda_list#:}}\n'
        f'export {name}="${{fleetcuda_list%:}}"\nunset fleetcuda_list\n'
    )
