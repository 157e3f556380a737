"""A run as one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from fleetcuda.history.state import FINDING, owner_of, shown_keys, state_of
from fleetcuda.history.times import format_time
from fleetcuda.report import charts
from fleetcuda.report.causes import shortened
from fleetcuda.report.changes import importance
from fleetcuda.report.content import Report
from fleetcuda.report.news import RESOLVED
from fleetcuda.report.notes import unchecked_notes
from fleetcuda.report.rows import cells, headings, summary
from fleetcuda.resources import PACKAGE
from fleetcuda.results import Status, TargetResult
from fleetcuda.text import count, listing, printable

_PAGE = PACKAGE / "report/page"


def html_page(report: Report) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # slow to load, and most runs write no page

    environment = Environment(
        loader=FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.filters |= {"format_time": format_time, "counted": count, "listing": listing, "shortened": shortened}
    environment.filters["number"] = "{:,}".format
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = ((_PAGE / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    return environment.get_template("report.html").render(
        report=report,
        style=Markup(style),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        zone=report.time.astimezone().tzname(),
        resolved=RESOLVED,
        statuses=list(Status),
        summary=summary(report.results),
        changed={change.target for change in report.drift.changes} if report.drift else set(),
        racks=charts.racks(report.results),
        spread=charts.version_spread(report.results),
        trend=charts.trend(report.nights, report.time.astimezone().date()),
        headings=headings(report.probes),
        rows=[(result, cells(result, report.probes)) for result in report.results],
        unchecked=unchecked_notes(report.results),
        details=_details(report.results),
    )


def _details(results: Sequence[TargetResult]) -> dict[str, Any]:
    """Collect what the page's script shows on a click. Targets are much alike, so equal entries are sent once."""
    entries: dict[tuple[str, str], int] = {}
    states: dict[tuple[int, ...], int] = {}
    targets = []
    for result in results:
        own = [("not seen", result.reason), ("not seen", result.detail), ("groups", ", ".join(result.target.groups))]
        own += [("accepted", f"{each.code}: {each.message} Reason: {each.reason}") for each in result.accepted]
        own += [("not checked", note) for note in result.unchecked]
        shown = shown_keys(result)
        state = {shown.get(key, key): value for key, value in state_of(result).items()}
        keys = sorted(state, key=lambda key: (importance(key), owner_of(key)))
        own += [(key, state[key]) for key in keys if not key.startswith(FINDING)]
        numbers = tuple(entries.setdefault((key, value), len(entries)) for key, value in own if value)
        targets.append(states.setdefault(numbers, len(states)))
    return {"entries": [list(map(printable, entry)) for entry in entries], "states": list(states), "targets": targets}
