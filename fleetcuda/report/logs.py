"""The likely causes of a log, and which of them a target has."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.text import Text

from fleetcuda.logs.first_error import ErrorLine
from fleetcuda.logs.verdicts import Suspect, Verdict, doubts, other_errors
from fleetcuda.report.causes import Cause, print_cause
from fleetcuda.report.console import plain, print_indented, print_steps
from fleetcuda.report.formats import json_document
from fleetcuda.report.rules import rule_as_json
from fleetcuda.results import TargetResult
from fleetcuda.rules import RULES
from fleetcuda.text import listing

NOTHING = "Nothing recognised in this log."
_LIKELIHOODS = {3: "usual", 2: "likely", 1: "possible"}


def as_json(suspects: Sequence[Suspect], result: TargetResult | None, unexplained: ErrorLine | None = None) -> str:
    document: dict[str, object] = {"causes": [_cause_as_json(each) for each in suspects]}
    if unexplained:
        document["first_error"] = asdict(unexplained)
    if result:
        others = other_errors(suspects, result)
        document["target"] = {"name": result.target.name, "doubts": doubts(result), "other_errors": others}
    return json_document(**document)


def print_unexplained(console: Console, error: ErrorLine) -> None:
    print_indented(console, plain("No rule knows the cause. This is the first real error:"), 0)
    print_indented(console, plain(f"line {error.line_number:,}: {error.line}"), 4)


def _cause_as_json(suspect: Suspect) -> dict[str, object]:
    clue = suspect.clue
    cause = {"likelihood": _LIKELIHOODS[clue.weight], "line": clue.line, "line_number": clue.line_number}
    findings = [finding.model_dump(mode="json") for finding in suspect.findings]
    checked = {"verdict": suspect.verdict, "findings": findings} if suspect.verdict else {}
    return {**rule_as_json(RULES[clue.code]), **cause, **checked}


def print_suspects(console: Console, suspects: Sequence[Suspect]) -> None:
    """Print each line of the log once, with its likeliest cause in full and the others by name."""
    by_line: dict[tuple[int, str], list[Suspect]] = {}
    for each in suspects:
        by_line.setdefault((each.clue.line_number, each.clue.line), []).append(each)
    for first, *others in by_line.values():
        rule = RULES[first.clue.code]
        print_indented(console, _heading(first), 0)
        print_indented(console, _quoted(first), 4)
        print_indented(console, plain(rule.explanation), 2)
        print_steps(console, "fix: ", [rule.remedy], 2)
        print_steps(console, "or:  ", [_heading(each).plain for each in others], 2)
        console.print()
    hint = "To learn which it is on a target, add --inventory INVENTORY --target TARGET."
    print_indented(console, plain(hint if suspects else NOTHING), 0)


def print_verdicts(console: Console, suspects: Sequence[Suspect], result: TargetResult, inventory: Path) -> None:
    name = result.target.name
    confirmed = [each for each in suspects if each.verdict is Verdict.CONFIRMED]
    print_indented(console, plain(_conclusion(suspects, confirmed, result), "bold"), 0)
    for suspect in confirmed:
        for finding in suspect.findings:
            evidence = (_quoted(suspect).plain, *finding.evidence)
            seen = finding.model_copy(update={"evidence": evidence, "symptom": None})
            print_cause(console, Cause(seen, (name,), finding.workloads, False).with_command(inventory))
    if rest := [each for each in suspects if each.verdict is not Verdict.CONFIRMED]:
        console.print()
        print_indented(console, plain("not known" if doubts(result) else f"not found on {name}", "bold"), 0)
    for suspect in rest:
        print_indented(console, _heading(suspect), 2)
        if not confirmed:
            print_indented(console, _quoted(suspect), 4)
    print_steps(console, "because: ", doubts(result) if rest else (), 2)
    if others := other_errors(suspects, result):
        console.print()
        print_indented(console, plain(f"Not in this log, but also on {name}: {listing(others)}."), 0)


def _conclusion(suspects: Sequence[Suspect], confirmed: Sequence[Suspect], result: TargetResult) -> str:
    name = result.target.name
    if not suspects:
        return NOTHING
    if confirmed:
        return f"On {name} it is {listing(each.clue.code for each in confirmed)}."
    if doubts(result):
        return f"Which it is on {name} cannot be told."
    workloads = listing((each.workload.name for each in result.toolchains), 6) or "no workload"
    return (
        f"Not confirmed: a survey of {name} finds none of these. It looked at the machine and at {workloads}. "
        "The fault may still be there, in a setting that it does not see or of a kind that no rule knows."
    )


def _heading(suspect: Suspect) -> Text:
    rule = RULES[suspect.clue.code]
    return Text("  ").join([plain(rule.code, "bold"), plain(f"{rule.title} ({_LIKELIHOODS[suspect.clue.weight]})")])


def _quoted(suspect: Suspect) -> Text:
    return plain(f"line {suspect.clue.line_number:,}: {suspect.clue.line}", "dim")
