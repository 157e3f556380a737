"""The command line: a module per command, arguments in and an exit code out."""

import sys
import traceback
from importlib.metadata import version
from typing import Annotated

import typer

from fleetcuda.cli import (
    apply,
    baseline,
    diff,
    discover,
    drift,
    env,
    exec,
    explain,
    fix,
    history,
    importing,
    init,
    plan,
    playbooks,
    prune,
    resume,
    rollback,
    runs,
    schedule,
    schema,
    script,
    shell,
    show,
    survey,
    validate,
)
from fleetcuda.cli.examples import epilog
from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import Verbose
from fleetcuda.cli.registry import register
from fleetcuda.cli.streams import steady_streams
from fleetcuda.cli.terminal import be_verbose, start_logging
from fleetcuda.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
    epilog=epilog("survey --hosts 'gpu[01-16]'", "survey hosts.ini", "discover root@pve1 --survey"),
)
for command in (
    *(init.init, importing.import_, discover.discover, validate.validate),
    *(survey.survey, show.show, explain.explain, env.env, exec.exec_, shell.shell, script.script),
    *(plan.plan, apply.apply, fix.fix, resume.resume, rollback.rollback, runs.runs, prune.prune, playbooks.playbooks),
    *(drift.drift, history.history, diff.diff, baseline.baseline, schedule.schedule, schema.schema),
):
    register(app, command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fleetcuda {version('fleetcuda')}")
        raise typer.Exit


@app.callback()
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
        app(prog_name="fleetcuda")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
    except Exception:
        # Python's own exit code would be 1, which a timer takes for an answer.
        traceback.print_exc()
        sys.exit(Exit.CRASH)
