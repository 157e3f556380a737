"""python -m tests.lab: a practice rack to try fleetcuda on."""

import argparse
import logging
import os
import sys
from pathlib import Path

from tests.lab import background, machine, practice
from tests.lab.shell import LabError

DEFAULT_FOLDER = Path(".lab")


def build(_options):
    """build the cached layers"""
    practice.build_layers()


def up(options):
    """leave the practice rack up in the background"""
    folder = options.dir
    if background.state(folder) is None:
        practice.build_layers()
        background.start(folder)
    chosen = folder != DEFAULT_FOLDER
    print(
        f"""The practice rack is up: {" ".join(background.state(folder)["enter"])}

  survey it       fleetcuda survey {folder / "inventory.toml"}
  look inside     python -m tests.lab shell {f"--dir {folder} " if chosen else ""}pve1/200
  take it down    python -m tests.lab down {folder if chosen else ""}""".rstrip()
    )


def down(options):
    """take the practice rack down"""
    if background.state(options.dir) is None:
        print(f"No rack is up in {options.dir}.")
    else:
        background.stop(options.dir)


def shell(options):
    """log in to a target as root, or run a command there"""
    if (state := background.state(options.dir)) is None:
        raise LabError(f"no rack is up in {options.dir}; `python -m tests.lab up` starts one")
    if options.target not in state["enter"]:
        raise LabError(f"no target {options.target}; the rack has {', '.join(state['enter'])}")
    login = [f"TERM={os.environ.get('TERM', 'dumb')}", "su", "--login", *["--pty"] * sys.stdin.isatty()]
    argv = [*state["enter"][options.target], *(options.argv or login)]
    os.execvp(argv[0], argv)


def parser():
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description="A practice rack for fleetcuda.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    folder = {"type": Path, "default": DEFAULT_FOLDER, "help": "the rack's folder (default: %(default)s)"}
    for command in (build, up, down, shell):
        arguments = commands.add_parser(command.__name__, help=command.__doc__)
        arguments.set_defaults(command=command)
        if command in (up, down):
            arguments.add_argument("dir", nargs="?", **folder)
        elif command is shell:
            arguments.add_argument("--dir", **folder)
            arguments.add_argument("target", help="such as gpu01 or pve1/200")
            arguments.add_argument("argv", nargs="*", help="after --, a command to run in place of a login")
    return parser


def main():
    options = parser().parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        if obstacle := machine.obstacle():
            raise LabError(obstacle)
        options.command(options)
    except LabError as error:
        sys.exit(f"lab: {error}")


if __name__ == "__main__":
    main()
