"""Reading the time in a key when no format is given."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta

# `fromisoformat` alone would take any separator, so that an offset after a date would pass for a time.
_DATE_TIME = re.compile(
    r"\d{4}-?\d\d-?\d\d"
    r"(?:[Tt ](?P<hour>\d\d)(?::?\d\d(?::?(?P<second>\d\d)(?:[.,]\d+)?)?)?(?:[Zz]|[+-]\d\d(?::?[0-5]\d){0,2})?)?",
    re.ASCII,
)
_PERIOD = re.compile(r"(\d{4})(?:-Q([1-4])|-(\d\d)(?:-(\d\d) \(W(\d\d)\))?)?", re.ASCII)


def read_iso(key: str) -> datetime:
    """An ISO 8601 calendar date or date-time, or a temporal mapper's default output. Raises ValueError."""
    if match := _DATE_TIME.fullmatch(key):
        if match["hour"] == "24":
            return _end_of_day(_with_group(match, "hour", "00"))
        if match["second"] == "60":  # a leap second belongs to the minute that it ends
            key = _with_group(match, "second", "59")
        return datetime.fromisoformat(key.upper())
    if match := _PERIOD.fullmatch(key):
        year, quarter, month, day, week = match.groups()
        start = datetime(int(year), int(quarter) * 3 - 2 if quarter else int(month or 1), int(day or 1))
        if not week or date.isocalendar(start).week == int(week):
            return start
    raise ValueError(key)


def _with_group(match: re.Match[str], group: str, text: str) -> str:
    return match.string[: match.start(group)] + text + match.string[match.end(group) :]


def _end_of_day(midnight: str) -> datetime:
    moment = datetime.fromisoformat(midnight.upper())
    if moment.minute or moment.second or moment.microsecond:
        raise ValueError(midnight)
    return moment + timedelta(days=1)
