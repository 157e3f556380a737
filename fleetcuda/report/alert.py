"""A drift run as a message for chat and mail. It fits a phone's screen, and starts with what to act on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from fleetcuda.history.outbox import Alert
from fleetcuda.report.causes import Cause, shortened
from fleetcuda.report.changes import ChangeGroup
from fleetcuda.report.content import Report
from fleetcuda.report.impact import impact_of
from fleetcuda.report.news import News
from fleetcuda.report.notes import brief_names, describe_unseen
from fleetcuda.report.terminal import totals
from fleetcuda.rules import Severity
from fleetcuda.text import listing, printable

_MOST_LINES = 20
_LONGEST_LINE = 240
_LONGEST_NAMES = 80
_CHANGES_SHOWN = 4

# A chat service would turn these into a mention or a disguised link. A space after each is enough to stop that.
_CHAT_MARKUP = re.compile(r"<(?=[!@#/a-zA-Z])|@(?=(everyone|here|channel|all|room)\b)|\](?=\()")

Paragraph = list[str]


def alert_for(report: Report) -> Alert:
    """Write as many paragraphs as fit, with the gravest first. The last lines sum up the whole run."""
    news = report.news
    assert news
    history = news.commands.spell_for_fleet(f"history --since {report.time.astimezone():%Y-%m-%dT%H:%M}")
    paragraphs, room, left_out = [], _MOST_LINES - 3, 0
    for paragraph in _paragraphs(news):
        if left_out or len(paragraph) >= room:
            left_out += 1
        else:
            paragraphs.append(paragraph)
            room -= len(paragraph) + 1
    # The title has the first sentence, and the first paragraph says the same in full.
    ending = [" ".join(news.summary[bool(paragraphs) :]), totals(report.results).plain]
    if news.drift.moved:
        ending.append(f"{left_out:,} more did not fit. " * bool(left_out) + f"Every change: {history}")
    body = "\n\n".join("\n".join(map(_as_text, filter(None, lines))) for lines in [*paragraphs, ending])
    return Alert(title=_as_text(f"fleetcuda {report.fleet}: {news.summary[0]}"), body=body, level=_level(news))


def _paragraphs(news: News) -> Iterator[Paragraph]:
    causes = _one_for_each_code(news)
    urgent = [each for each in causes if each.finding.severity is Severity.ERROR or news.unaccepted & set(each.names)]
    yield from (_cause(news, each) for each in urgent)
    yield from _newly_unseen(news)
    yield from (_changes(group) for group in news.groups if group.impact)
    yield from (_cause(news, each) for each in causes if each not in urgent)
    yield from ([_brief(f"{_named(names)}: {sentence}")] for names, sentence in news.runs)
    yield from ([_brief(f"{names}: {sentence}")] for names, sentence in news.resolved)
    yield from (_changes(group) for group in news.groups if not group.impact)


def _one_for_each_code(news: News) -> list[Cause]:
    """Merge the causes that differ only in detail, such as in a version or in their package manager's commands."""
    alike: dict[object, list[Cause]] = {}
    for cause in news.causes:
        alike.setdefault((cause.finding.code, cause.finding.severity, cause.fix_option), []).append(cause)
    merged = []
    for first, *others in alike.values():
        names = tuple(dict.fromkeys(name for cause in (first, *others) for name in cause.names))
        finding = first.finding
        if any(other.finding.message != finding.message for other in others):
            note = f"(That is on {first.names[0]}; the others differ in detail.)"
            finding = finding.model_copy(update={"message": f"{finding.message} {note}"})
        if any(other.finding.remedy != finding.remedy for other in others):
            finding = finding.model_copy(update={"remedy": ()})
        cause = replace(first, finding=finding, names=names)
        merged.append(cause.with_command(news.commands.inventory, news.commands.connecting))
    return merged


def _cause(news: News, cause: Cause) -> Paragraph:
    """Say where, what broke and what to run in two lines, so that a preview shows them beside the title."""
    finding, impact = cause.finding, impact_of(cause.finding)
    where = f" in {listing(shortened(cause.workloads), 1)}" if cause.workloads else ""
    is_new = impact and not news.impacts.keys().isdisjoint(cause.names)
    ended = "; its acceptance has ended" if news.unaccepted.issuperset(cause.names) else ""
    # Advice of several steps is unsafe to follow in part, so `show` gives it with its evidence.
    by_hand = [step[2:] for step in finding.remedy if step.startswith("$ ") and len(finding.remedy) == 1]
    return [
        _brief(f"{_named(cause.names)}: {finding.message}"),
        f"Run: {cause.command or news.commands.spell_for_target('show', cause.names[0])}",
        _brief(f"{finding.severity} {finding.code}{where}{f'; {impact.there}' if impact and is_new else ended}"),
        *(f"By hand: {command}" for command in by_hand if len(command) <= _LONGEST_LINE),
    ]


def _newly_unseen(news: News) -> Iterator[Paragraph]:
    names: dict[str, list[str]] = {}
    for each in sorted(news.drift.unseen, key=lambda each: len(each.sections)):
        if each.new and each.target not in news.impacts:
            names.setdefault(describe_unseen(each), []).append(each.target)
    for sentence, group in names.items():
        yield [_brief(f"{_named(group)}: {sentence}"), f"Run: {news.commands.spell('survey', group)}"]


def _changes(group: ChangeGroup) -> Paragraph:
    lines = [_brief(f"{line.sign} {line.key}  {line.values}") for line in group.lines]
    if len(lines) > _CHANGES_SHOWN:
        lines[_CHANGES_SHOWN - 1 :] = [f"and {len(lines) - _CHANGES_SHOWN + 1:,} more"]
    return [f"Changed on {_named(group.names)}:", *lines]


def _level(news: News) -> Literal["info", "success", "warning", "failure"]:
    if news.impacts:
        return "failure"
    if news.unaccepted or news.worsened or any(each.new for each in news.drift.unseen):
        return "warning"
    return "success" if news.mended else "info"


def _named(names: Sequence[str]) -> str:
    return brief_names(names, _LONGEST_NAMES)


def _brief(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."


def _as_text(line: str) -> str:
    return _CHAT_MARKUP.sub(r"\g<0> ", printable(line))
