"""The command line: a module per command, arguments in and an exit code out."""

import os
import sys
import traceback
from collections.abc import Container
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import fleetcuda
from fleetcuda.cli.catalog import COMMANDS, JOBS
from fleetcuda.cli.examples import epilog
from fleetcuda.cli.exits import Exit
from fleetcuda.cli.streams import steady_streams
from fleetcuda.cli.terminal import Verbose, be_verbose, start_logging
from fleetcuda.errors import InputError

# Where Python has the name already: the module, and its function.
_RENAMED = {"import": ("importing", "import_"), "exec": ("exec", "exec_")}


class _GroupedByJob(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse nothing for a Tab on the first word: Typer would load pydantic, only to check the default of -v."""
        return [] if ctx.resilient_parsing and not args else super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the commands under their jobs, and the options after them."""
        width = max(map(len, COMMANDS))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), line) for name, line in commands.items()])
        super().format_options(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Leave out Typer's flat list."""


def make_app(loaded: Container[str] = COMMANDS) -> typer.Typer:
    """Build the command line. Commands that are not `loaded` are only listed, which spares their slow imports."""
    app = typer.Typer(
        cls=_GroupedByJob,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
        epilog=epilog("survey --hosts 'gpu[01-16]'", "fix hosts.ini --limit gpu04", "drift hosts.ini", "fix --help"),
        callback=_fleetcuda,
    )
    for name, line in COMMANDS.items():
        if name in loaded:
            _load(app, name)
        else:
            app.command(name, short_help=line)(lambda: None)
    return app


def _load(app: typer.Typer, name: str) -> None:
    from fleetcuda.cli.registry import register  # slow to load

    module, function = _RENAMED.get(name, (name, name))
    register(app, getattr(import_module(f"fleetcuda.cli.{module}"), function))


def _command_asked_for() -> list[str]:
    """Return the command on the command line, if any. On Tab, the shell passes that line in a variable."""
    being_completed = os.environ.get("COMP_WORDS", "") + " " + os.environ.get("_TYPER_COMPLETE_ARGS", "")
    return [word for word in sys.argv[1:] or being_completed.split() if word in COMMANDS][:1]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fleetcuda {fleetcuda.__version__}")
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
        make_app(_command_asked_for())(prog_name="fleetcuda")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
    except Exception:
        # Python's own exit code would be 1, which a timer takes for an answer.
        traceback.print_exc()
        sys.exit(Exit.CRASH)
