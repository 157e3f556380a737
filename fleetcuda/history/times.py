"""Times as people type and read them: in the controller's time zone."""

import re
from datetime import date, datetime, time, timedelta

from fleetcuda.errors import InputError

DATE_FORMS = "2027-03-31, 2027-03-31T03:00, today, yesterday or 7d"


def parse_time(text: str, *, start_of_day: bool = False) -> datetime | None:
    """Read a time, or return None if the text is no date. A day stands for its end by default. Raises InputError."""
    word = {"today": "0d", "yesterday": "1d"}.get(text.lower(), text)
    try:
        if days := re.fullmatch(r"(\d{1,4})d", word):
            day = date.today() - timedelta(days=int(days[1]))
        elif re.fullmatch(r"\d{4}-\d\d-\d\d", word):
            day = date.fromisoformat(word)
        elif re.match(r"\d{4}-\d\d-\d\d[T ]", word):
            when = datetime.fromisoformat(word).astimezone()
            # Reports show minutes, and a time copied from one should take in the run that it names.
            return when if start_of_day or when.second else when.replace(second=59, microsecond=999_999)
        elif re.fullmatch(r"\d{1,4}([-/.])\d\d?\1\d{1,4}", word):
            raise ValueError("its order is not certain")
        else:
            return None
        return datetime.combine(day, time.min if start_of_day else time.max).astimezone()
    except (ValueError, OverflowError) as error:
        raise InputError(f'"{text}" is not a usable date: {error}. Write it like {DATE_FORMS}.') from None


def now() -> datetime:
    return datetime.now().astimezone()


def format_time(when: datetime) -> str:
    return f"{when.astimezone():%Y-%m-%d %H:%M}"
