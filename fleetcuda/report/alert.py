"""A drift run as a message for chat and mail."""

import io
import re

from rich.console import Console

from fleetcuda.history.outbox import Alert
from fleetcuda.report.content import Report
from fleetcuda.report.drift import print_notes, print_stories
from fleetcuda.report.stories import BROKEN, MENDED
from fleetcuda.report.terminal import print_totals
from fleetcuda.text import count, printable

_STORIES_SHOWN = 10
_LINES_SHOWN = 12

# What a chat service would turn into a mention or a disguised link. A space after it is enough to stop that.
_CHAT_MARKUP = re.compile(r"<(?=[!@#/a-zA-Z])|@(?=(everyone|here|channel|all|room)\b)|\](?=\()")


def alert_for(report: Report) -> Alert:
    buffer = io.StringIO()
    console = Console(file=buffer, width=1000, color_system=None, markup=False, emoji=False, highlight=False)
    console.print(printable(report.headline))
    print_stories(console, report.stories[:_STORIES_SHOWN], _LINES_SHOWN)
    if rest := report.stories[_STORIES_SHOWN:]:
        more = count(sum(len(story.names) for story in rest), "more target")
        console.print(f"\nand {more}; `fleetcuda history` has them all")
    print_notes(console, report.sight)
    print_totals(console, report.results)

    title, body = f"fleetcuda {printable(report.fleet)}: {report.headline}", buffer.getvalue().strip()
    verdicts = {story.verdict for story in report.stories}
    lost = report.drift and any(each.new for each in report.drift.unseen)
    return Alert(
        title=_CHAT_MARKUP.sub(r"\g<0> ", title),
        body=_CHAT_MARKUP.sub(r"\g<0> ", body),
        level="failure" if BROKEN in verdicts else "warning" if lost else "success" if MENDED in verdicts else "info",
    )
