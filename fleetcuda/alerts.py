"""Delivers alerts through Apprise. Their URLs hold secrets, so no message here quotes one, or Apprise's words."""

import hashlib
import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from fleetcuda.errors import InputError
from fleetcuda.files import read_text
from fleetcuda.history.outbox import Alert, Outbox
from fleetcuda.text import count

URLS_VARIABLE = "FLEETCUDA_ALERT_URLS"

_BODY_REFUSED = ("400", "413", "422")


@dataclass(frozen=True)
class Destination:
    """One Apprise URL.

    `name` gives its service and where the URL is written. The history holds `digest` in place of the URL, and `source`
    in place of the file or variable that it came from.
    """

    name: str
    digest: str
    source: str
    sender: Any = field(repr=False)

    def send(self, alert: Alert) -> str | None:
        """Send the alert, and return why that failed, or None.

        If the body is refused, the title is sent alone, so that later alerts are not held up.
        """
        status = self._notify(alert, alert.body)
        if status in _BODY_REFUSED:
            status = self._notify(alert, "The details were refused here; `fleetcuda history` has them.")
        if status is None:
            return None
        return f"it answered with status {status}" if status else "it could not be reached, or refused the message"

    def _notify(self, alert: Alert, body: str) -> str | None:
        """Return None on success, and otherwise the HTTP status, which is empty where there is none."""
        import apprise

        with apprise.LogCapture(level=logging.WARNING) as log:  # type: ignore[no-untyped-call]
            if self.sender.notify(title=alert.title, body=body, notify_type=alert.level, body_format="text"):
                return None
            status = re.search(r"\berror=(\d{3})\b", log.getvalue())
        return status[1] if status else ""


def load_destinations(file: Path | None) -> list[Destination]:
    """Read the URLs in the environment and in the file. Raises InputError."""
    if file and ":/" in str(file):
        raise InputError(f"--alerts-file takes a file of URLs, not a URL; a URL can also go in {URLS_VARIABLE}")
    urls = {url: place for place, url in _urls(file)}
    if not urls:
        return []
    try:
        import apprise
    except ImportError:
        raise InputError(f"alerts need Apprise: run `{shlex.quote(sys.executable)} -m pip install apprise`") from None
    logging.getLogger("apprise").propagate = False
    destinations = []
    for url, place in urls.items():
        sender = apprise.Apprise()
        with suppress(ValueError):
            sender.add([url])
        if not len(sender):
            raise InputError(f"{place}: not a URL that Apprise knows. A plain webhook is jsons://HOST/PATH.")
        name = f"{sender[0].service_name} ({place})"
        sender[0].overflow_mode = apprise.OverflowMode.SPLIT
        source = URLS_VARIABLE if not file or place.endswith(URLS_VARIABLE) else str(file.resolve())
        destinations.append(Destination(name, _digest(url), _digest(source), sender))
    return destinations


def deliver(outbox: Outbox, destinations: Sequence[Destination], time: datetime) -> list[str]:
    """Send each destination the alerts that it lacks, in order. Return a sentence for each one that failed."""
    failures = []
    for destination in destinations:
        due = [each for each in outbox.waiting() if destination.digest not in each.delivered]
        for position, waiting in enumerate(due):
            if why := destination.send(waiting.alert):
                left = count(len(due) - position, "alert")
                failures.append(f"{left} not delivered to {destination.name}: {why}. The next run tries again.")
                break
            outbox.mark_delivered(waiting.id, destination.digest)
    by_source: dict[str, set[str]] = {}
    for destination in destinations:
        by_source.setdefault(destination.source, set()).add(destination.digest)
    outbox.settle(by_source, time)
    return failures


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def _urls(file: Path | None) -> Iterator[tuple[str, str]]:
    words = re.split(r"[\s,]+(?=\w+://)", os.environ.get(URLS_VARIABLE, "").strip())
    yield from ((f"URL {number} in {URLS_VARIABLE}", url) for number, url in enumerate(filter(None, words), 1))
    if file:
        lines = [(number, line.strip()) for number, line in enumerate(read_text(file).split("\n"), 1)]
        urls = [(f"{file}:{number}", line) for number, line in lines if line and not line.startswith("#")]
        if not urls:
            raise InputError(f"{file}: holds no URL; write one on each line")
        yield from urls
