"""A nightly command as systemd units or a cron line. Each has its own way to keep an argument as text."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import time
from pathlib import Path

from fleetcuda.errors import InputError
from fleetcuda.files import check_writable, read_text, write_atomically
from fleetcuda.inventory.hostlist import PREFIX
from fleetcuda.text import printable

_PLAIN = re.compile(r"[\w@+=:,./-]+", re.ASCII)


@dataclass(frozen=True)
class Job:
    """`name` is safe as it stands; `title` and `command` may hold anything. `user` is None for a user's own units."""

    name: str
    title: str
    command: Sequence[str]
    at: time
    user: str | None

    def __post_init__(self) -> None:
        for word in self.command:
            if not word.isprintable():
                raise InputError(f'"{printable(word)}" has a control character, which a schedule cannot hold')

    def units(self) -> dict[str, str]:
        """By file name."""
        description = printable(f"fleetcuda drift for {self.title}").replace("%", "%%").rstrip("\\ ")
        program, *arguments = self.command
        # systemd expands variables in the arguments, but not in the program's path.
        command = " ".join(map(_for_systemd, [program, *(word.replace("$", "$$") for word in arguments)]))
        service = [
            "[Unit]",
            f"Description={description}",
            *(["Wants=network-online.target", "After=network-online.target"] if self.user else []),
            "",
            "[Service]",
            "Type=oneshot",
            *([f"User={self.user.replace('%', '%%')}"] if self.user else []),
            f"ExecStart={command}",
            "SyslogIdentifier=fleetcuda",
            "# 1 (changes) and 3 (a target unseen) are answers, not failures.",
            "SuccessExitStatus=1 3",
            "TimeoutStartSec=4h",
        ]
        timer = [
            "[Unit]",
            f"Description=Nightly {description}",
            "",
            "[Timer]",
            f"OnCalendar=*-*-* {self.at:%H:%M}:00",
            "Persistent=true",
            "",
            "[Install]",
            "WantedBy=timers.target",
        ]
        return {f"{self.name}.service": "\n".join(service) + "\n", f"{self.name}.timer": "\n".join(timer) + "\n"}

    def cron_line(self) -> str:
        return f"{self.at.minute} {self.at.hour} * * * {' '.join(map(_for_cron, self.command))}\n"


def drift_command(inventory: Path, **options: Iterable[Path | str | None]) -> list[str]:
    """With this Python, and from any folder. An option is given once for each value that it has. Raises InputError."""
    is_list = str(inventory).startswith(PREFIX)
    if not is_list and (str(inventory) == "-" or inventory.is_fifo()):
        raise InputError("a pipe will not be there at night; `fleetcuda import` makes a file of it")
    source = inventory if is_list else inventory.absolute()
    words = (
        f"--{option.replace('_', '-')}={value.absolute() if isinstance(value, Path) else value}"
        for option, values in options.items()
        for value in values
        if value is not None
    )
    return [sys.executable, "-P", "-m", "fleetcuda", "drift", str(source), "--quiet", *words]


def write_units(job: Job, folder: Path, force: bool) -> list[Path]:
    """Leaves units alone that someone may have edited. Raises InputError."""
    units = {folder / name: text for name, text in job.units().items()}
    for path, text in units.items():
        check_writable(path)
        if not force and path.exists() and read_text(path) != text:
            raise InputError(f"{path} exists and differs; --force replaces it")
    for path, text in units.items():
        write_atomically(path, text)
    return list(units)


def parse_time_of_day(text: str) -> time:
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text.strip())
    if not match:
        raise InputError(f'--at: "{text}" is not a time of day; write it like 03:00 or 22:30')
    return time(int(match[1]), int(match[2]))


def _for_systemd(word: str) -> str:
    return word if _PLAIN.fullmatch(word) else '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'


def _for_cron(word: str) -> str:
    """cron ends the command at a bare %, and some crons halve a pair of backslashes, even inside quotes."""
    spellings: dict[str, str | int | None] = {"'": "'\\''", "%": "'\\%'", "\\": "\\''"}
    return word if _PLAIN.fullmatch(word) else f"'{word.translate(str.maketrans(spellings))}'"
