"""The command line: a module per command, arguments in and an exit code out."""

import sys
import traceback
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from fleetcuda.cli.examples import epilog
from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import Verbose
from fleetcuda.cli.registry import register
from fleetcuda.cli.streams import steady_streams
from fleetcuda.cli.terminal import be_verbose, start_logging
from fleetcuda.errors import InputError

_COMMANDS = (
    *("init", "import", "discover", "validate"),
    *("survey", "show", "explain", "env", "exec", "shell", "script"),
    *("plan", "apply", "fix", "build", "resume", "rollback", "runs", "prune", "playbooks"),
    *("drift", "history", "diff", "baseline", "accept", "schedule", "schema"),
)
# Where Python has the name already: the module, and its function.
_RENAMED = {"import": ("importing", "import_"), "exec": ("exec", "exec_")}


def make_app(commands: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
        epilog=epilog("survey --hosts 'gpu[01-16]'", "survey hosts.ini", "discover root@pve1 --survey"),
        callback=_fleetcuda,
    )
    for name in commands:
        module, function = _RENAMED.get(name, (name, name))
        register(app, getattr(import_module(f"fleetcuda.cli.{module}"), function))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fleetcuda {version('fleetcuda')}")
        raise typer.Exit


def _fleetcuda(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
    verbose: Verbose = 0,
) -> None:
    """Find the true cause of broken CUDA toolchains across a fleet."""
    start_logging()
    be_verbose(verbose)


@steady_streams()
def main() -> None:
    try:
        # To load only the command that is asked for shortens every start.
        make_app([word for word in sys.argv[1:2] if word in _COMMANDS] or _COMMANDS)(prog_name="fleetcuda")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
    except Exception:
        # Python's own exit code would be 1, which a timer takes for an answer.
        traceback.print_exc()
        sys.exit(Exit.CRASH)
