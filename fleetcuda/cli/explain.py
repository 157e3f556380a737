import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.cli.options import TextFormat, TextOrJson
from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.report.console import make_console
from fleetcuda.report.formats import json_document
from fleetcuda.report.rules import print_rule, print_rule_list
from fleetcuda.rules import RULES, Rule, likely_causes
from fleetcuda.tomlfile import read_text


def explain(
    code: Annotated[str | None, typer.Argument(help="A finding's code. Without one, all are listed.")] = None,
    log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Name the likely causes of this build log; - is standard input."),
    ] = None,
    output_format: TextOrJson = TextFormat.TEXT,
) -> None:
    """Explain a finding, or the errors in a build log."""
    if code and log:
        raise InputError("give a code or --log, not both")
    if code and code not in RULES:
        raise InputError(f'there is no rule "{code}".{did_you_mean(code, RULES)} `fleetcuda explain` lists them.')
    console = make_console()
    if log:
        causes = likely_causes(read_text(Path("/dev/stdin") if str(log) == "-" else log))
        if output_format is TextFormat.JSON:
            sys.stdout.write(json_document(causes=[_as_json(rule) | {"line": line} for rule, line in causes]))
            return
        for rule, line in causes:
            print_rule(console, rule, line)
            console.print()
        console.print("A survey of the host can confirm this." if causes else "No known error is in this log.")
    elif output_format is TextFormat.JSON:
        sys.stdout.write(json_document(rules=[_as_json(rule) for rule in RULES.values() if code in (None, rule.code)]))
    elif code:
        print_rule(console, RULES[code])
    else:
        print_rule_list(console, RULES.values())


def _as_json(rule: Rule) -> dict[str, str]:
    return {"code": rule.code, "title": rule.title, "explanation": rule.explanation, "remedy": rule.remedy}
