import re
import sys
from typing import Annotated

import typer

from fleetcuda.cli.exits import Exit
from fleetcuda.cli.options import ConnectOptions, InventoryPath, Limit, TextFormat, TextOrJson, with_connect_options
from fleetcuda.cli.surveying import visit
from fleetcuda.errors import InputError
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.operations.executing import CommandRunner
from fleetcuda.operations.named_workloads import service_named
from fleetcuda.operations.workload_command import WorkloadCommand
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.prober import Prober
from fleetcuda.remote import shell
from fleetcuda.report.console import make_console
from fleetcuda.report.documents import ExecDocument
from fleetcuda.report.executions import print_executions, print_line
from fleetcuda.source_build import environment_at
from fleetcuda.text import printable


@with_connect_options
def exec_(
    connect: ConnectOptions,
    inventory: InventoryPath,
    command: Annotated[list[str], typer.Argument(metavar="-- ARGV...", help="Run as it stands, with no shell.")],
    limit: Limit = None,
    python: Annotated[str | None, typer.Option(metavar="ENV", help="As its owner, under the exports of `env`.")] = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="As this service does.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="As this user's login does.")] = None,
    output_format: TextOrJson = TextFormat.TEXT,
) -> None:
    """Run a command on hosts and containers alike, and fold equal output.

    Exits with the highest of its exit codes, and otherwise with 3 if it did not finish on a target, or ran on none.
    """
    if not command[0]:
        raise InputError("the command is empty")
    in_workload = _in_workload(connect, python, service, user)
    # A program that reads the output of a plain command expects it folded.
    is_live = output_format is TextFormat.TEXT and (in_workload or sys.stdout.isatty())
    runner = CommandRunner(
        seconds=connect.timeout, command=command, in_workload=in_workload, show=print_line if is_live else None
    )
    executions = runner.conclude(visit(load_inventory(inventory), Selection(limit or ()), runner, connect))
    if output_format is TextFormat.JSON:
        sys.stdout.write(ExecDocument(version=1, targets=executions).text())
    else:
        print_executions(make_console(), executions)
    if hint := runner.hint:
        print(printable(f"hint: {hint}"), file=sys.stderr)
    codes = [each.exit_code for each in executions if each.exit_code is not None]
    missed = not codes or any(each.reason for each in executions)
    raise typer.Exit(max(codes, default=0) or (Exit.NOT_ALL_SEEN if missed else Exit.OK))


def _in_workload(
    connect: ConnectOptions, python: str | None, service: str | None, user: str | None
) -> WorkloadCommand | None:
    if not (given := [each for each in (python, service, user) if each is not None]):
        return None
    if len(given) > 1:
        raise InputError("give only one of --python, --service and --user")
    if user is not None and not re.fullmatch(r"\w[\w.@$-]*", user):
        raise InputError(f'--user "{printable(user)}" is not the name of a user')
    return WorkloadCommand(
        Prober(ProbeScript(load_probes((), connect.probe_timeout))),
        shell.new_marker(),
        python=None if python is None else environment_at(python),
        service=None if service is None else service_named(service),
        user=user,
    )
