"""A plan in the terminal, folded over targets that get the same steps."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.remedy.draft import Draft
from fleetcuda.remedy.plan import Step, TargetPlan
from fleetcuda.remedy.playbook import built_in_playbooks
from fleetcuda.report.causes import group_by_cause, print_cause
from fleetcuda.report.console import plain, print_indented, print_steps
from fleetcuda.report.terminal import print_list
from fleetcuda.text import count, listing

_LINES_SHOWN = 8


def print_plans(console: Console, plans: Sequence[TargetPlan]) -> None:
    alike: dict[str, list[TargetPlan]] = {}
    for plan in plans:
        alike.setdefault(plan.model_dump_json(include={"goals", "steps", "together_with"}), []).append(plan)
    for members in alike.values():
        plan = members[0]
        codes = listing(goal.code for goal in plan.goals)
        print_heading(console, (each.name for each in members), f"fixes {codes}" if codes else "")
        if plan.together_with:
            print_indented(console, plain(f"in one transaction with {hostsets.fold(plan.together_with)}", "dim"), 2)
        for transaction in plan.transactions:
            _print_transaction(console, plan, transaction)
        console.print()


def print_heading(console: Console, names: Iterable[str], words: str) -> None:
    print_indented(console, Text("  ").join([plain(hostsets.fold(names), "bold"), plain(words)]), 0)


def print_leftovers(console: Console, drafts: Sequence[Draft]) -> None:
    """The findings that the plan does not fix, with advice, and the targets that it leaves out."""
    causes = group_by_cause(replace(draft.result, findings=tuple(draft.unfixed)) for draft in drafts)
    if causes:
        console.print(plain("Not fixed by this plan:", "bold"))
    for cause in causes:
        print_cause(console, cause)
    lists = {
        "skipped": folded((draft.result.target.name, draft.blocked) for draft in drafts),
        "not seen whole": folded((draft.result.target.name, draft.result.reason) for draft in drafts),
    }
    for title, lines in lists.items():
        print_list(console, title, lines)
    if causes or any(lists.values()):
        console.print()


def plan_summary(plans: Sequence[TargetPlan]) -> str:
    steps = sum(step.do.changes for plan in plans for step in plan.steps)
    return f"{count(steps, 'change')} on {count(len(plans), 'target')}" if plans else "Nothing to do"


def folded(reasons: Iterable[tuple[str, str | None]]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons:
        if reason:
            by_reason.setdefault(reason, []).append(name)
    return [f"{hostsets.fold(names)}: {reason}" for reason, names in by_reason.items()]


def _print_transaction(console: Console, plan: TargetPlan, transaction: int) -> None:
    steps = {number: step for number, step in enumerate(plan.steps, 1) if step.transaction == transaction}
    if len(plan.transactions) > 1:
        goals = [goal for goal in plan.goals if goal.transaction == transaction]
        where = listing((goal.workload or goal.subject for goal in goals), 3)
        words = f"on its own: {listing(goal.code for goal in goals)}" + (f" in {where}" if where else "")
        print_indented(console, plain(words, "cyan"), 2)
    for number, step in steps.items():
        if not step.after_proof:
            _print_step(console, number, step)
    print_indented(console, plain("then: a fresh probe and a real build; if either fails, this is undone", "dim"), 2)
    for number, step in steps.items():
        if step.after_proof:
            _print_step(console, number, step)


def _print_step(console: Console, number: int, step: Step) -> None:
    """Shown from `do`, and not from the fields beside it, which someone may have edited."""
    marks = ["IRREVERSIBLE"] * step.do.is_irreversible + ["disturbs running work"] * step.is_disturbing
    head = [
        plain(f"{number}. {step.name}", "bold"),
        plain(f"({step.playbook})", "dim"),
        plain(", ".join(marks), "yellow"),
    ]
    print_indented(console, Text("  ").join(head), 2)
    if not step.do.changes:
        script = step.do.describe_verification()
        # The name of a built-in check says enough.
        if not any(script in playbook.file.text for playbook in built_in_playbooks().values()):
            print_steps(console, "verify: ", _capped(script.splitlines()), 5)
        return
    print_steps(console, "before: ", _capped(step.before), 5)
    print_steps(console, "run:    " if step.do.is_script else "after:  ", _capped(step.do.wants() or step.after), 5)
    print_steps(console, "diff:   ", step.do.diff(), 5)
    print_steps(console, "verify: ", _capped(step.do.describe_verification().splitlines()), 5)
    print_steps(console, "undo:   ", _capped(step.do.describe_undo().splitlines()), 5)
    print_steps(console, "with:   ", [f"{name}={value}" for name, value in step.params.items()], 5)


def _capped(lines: Sequence[str]) -> list[str]:
    if len(lines) <= _LINES_SHOWN + 1:
        return list(lines)
    return [*lines[:_LINES_SHOWN], f"and {len(lines) - _LINES_SHOWN} more; plan -o FILE has them all"]
