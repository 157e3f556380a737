"""The rules, as `explain` prints them."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from fleetcuda.report.console import plain, print_indented, print_steps
from fleetcuda.rules import Rule


def print_rule(console: Console, rule: Rule) -> None:
    print_indented(console, Text("  ").join([plain(rule.code, "bold"), plain(rule.title)]), 0)
    print_indented(console, plain(rule.explanation), 2)
    print_steps(console, "fix: ", [rule.remedy], 2)


def print_rule_list(console: Console, rules: Iterable[Rule]) -> None:
    for rule in rules:
        print_indented(console, plain(f"{rule.code:<32}", "bold") + plain(rule.title), 0)


def rule_as_json(rule: Rule) -> dict[str, str]:
    return {"code": rule.code, "title": rule.title, "explanation": rule.explanation, "remedy": rule.remedy}
