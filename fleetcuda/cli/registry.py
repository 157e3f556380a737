"""Adds a command with what all commands share: --hosts, completion and examples."""

import copy
import inspect
import itertools
import os
import shlex
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand
from typer.models import ParameterInfo

from fleetcuda.cli.catalog import COMMANDS
from fleetcuda.cli.completion import COMPLETERS
from fleetcuda.cli.examples import EXAMPLES, epilog
from fleetcuda.cli.options import Command, with_parameters
from fleetcuda.errors import InputError
from fleetcuda.inventory.hostlist import locator

# The parameter that takes an inventory; in `diff` it is the first of the arguments.
_INVENTORY = ("inventory", "arguments")
_NOT_BOTH = "give INVENTORY or --hosts, not both"
_HOSTS = inspect.Parameter(
    "hosts",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        list[str] | None,
        typer.Option("--hosts", metavar="LIST", help="In place of INVENTORY: gpu[01-16], root@gpu01:2222, pve1/*."),
    ],
)


class _TakesHosts(TyperCommand):
    """Puts `--hosts` where INVENTORY stands, so that the arguments after it keep their places."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = list(itertools.takewhile(lambda word: word != "--", args))
        given = self.make_parser(ctx).parse_args(own)[0]
        if hosts := given.get("hosts"):
            inventory = next(each for each in self.params if each.name in _INVENTORY)
            is_option = inventory.param_type_name == "option"
            first = given.get(inventory.name or "")
            # A lone file may be the sdist that `build` takes.
            is_source = ctx.info_name == "build" and not isinstance(given.get("source"), str)
            if isinstance(first, str) and not is_source and (is_option or os.path.isfile(first)):  # noqa: PTH113 - never raises
                raise InputError(_NOT_BOTH)
            args = [*inventory.opts[:is_option], locator(*hosts), *args]
        return super().parse_args(ctx, args)


class _TakesCommand(_TakesHosts):
    """Insists on `--` before the command of `exec`, so that no stray word or option becomes part of it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [word for word in args if word not in ctx.help_option_names]
        if not (ctx.resilient_parsing or (words != args and len(words) <= 1)):
            self._check(ctx, args)
        return super().parse_args(ctx, args)

    def _check(self, ctx: Any, args: list[str]) -> None:
        form = "fleetcuda exec INVENTORY [--limit TARGETS] -- COMMAND"
        if "--" not in args:
            raise InputError(f'put "--" before the command: {form}')
        given = self.make_parser(ctx).parse_args(args[: args.index("--")])[0]
        inventory, rest = given.get("inventory"), given.get("command")
        before = [inventory, *(rest if isinstance(rest, tuple | list) else ())] if isinstance(inventory, str) else []
        if given.get("hosts") and before and os.path.isfile(before[0]):  # noqa: PTH113 - never raises
            raise InputError(_NOT_BOTH)
        if stray := before if given.get("hosts") else before[1:]:
            hint = f"To select targets, write --limit {shlex.quote(','.join(stray))}"
            raise InputError(f'"{stray[0]}" stands before "--". {hint}')
        if not (before or given.get("hosts") or given.get("help")):
            raise InputError(f'give INVENTORY or --hosts before "--": {form}')


def register(app: typer.Typer, command: Command) -> None:
    name = command.__name__.rstrip("_")
    parameters = [_completed(each) for each in inspect.signature(command).parameters.values()]
    takes_hosts = any(each.name in _INVENTORY for each in parameters)
    if takes_hosts:
        shared = next((at for at, each in enumerate(parameters) if each.kind is each.KEYWORD_ONLY), len(parameters))
        parameters.insert(shared, _HOSTS)

    def run(hosts: object = None, **arguments: Any) -> None:
        command(**arguments)

    described = with_parameters(run, command, parameters)
    parser = _TakesCommand if name == "exec" else _TakesHosts if takes_hosts else None
    app.command(name, cls=parser, short_help=COMMANDS[name], epilog=epilog(*EXAMPLES[name]))(described)


def _completed(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, *notes = get_args(parameter.annotation) or [None]
    info = next((copy.copy(each) for each in notes if isinstance(each, ParameterInfo)), None)
    if info is None:
        return parameter
    info.autocompletion = info.autocompletion or COMPLETERS.get(parameter.name)
    if parameter.name == "inventory":
        info.metavar = "INVENTORY"
    return parameter.replace(annotation=Annotated[kind, info])
