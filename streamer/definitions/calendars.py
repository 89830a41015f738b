"""Days of the week and lists of dates, as windows, mappers and schedules take them."""

from __future__ import annotations

from datetime import date, datetime, timedelta

from streamer.definitions import forms
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form
from streamer.definitions.timeformat import WEEKDAYS
from streamer.definitions.values import did_you_mean, read_each, read_items, shown

EVERY_WEEKDAY = frozenset(range(7))
SHORT_WEEKDAYS = tuple(name[:3].lower() for name in WEEKDAYS)
_NUMBERS = {name.lower(): number for names in (SHORT_WEEKDAYS, WEEKDAYS) for number, name in enumerate(names)}


def is_weekend(day: date) -> bool:
    return day.weekday() >= _NUMBERS["sat"]


def nearest_business_days(holidays: frozenset[date], step: int) -> dict[date, date | None]:
    """For each holiday, the next business day, or with a `step` of -1 the one before. None beyond the calendar."""
    found: dict[date, date | None] = {}
    for holiday in sorted(holidays, reverse=step > 0):  # So a run of holidays is walked only once.
        try:
            day = holiday + timedelta(step)
            while is_weekend(day):
                day += timedelta(step)
            found[holiday] = found.get(day, day)
        except OverflowError:
            found[holiday] = None
    return found


def _read_weekday(name: object, what: str) -> int:
    if not isinstance(name, str) or name.lower() not in _NUMBERS:
        hint = did_you_mean(name, _NUMBERS) or f"; use {', '.join(SHORT_WEEKDAYS)}"
        raise Invalid(f"{shown(name)} in {what} is not a day of the week{hint}")
    return _NUMBERS[name.lower()]


def _read_weekdays(value: object, what: str) -> frozenset[int]:
    numbers = frozenset(read_each(_read_weekday, read_items(value, what), what))
    if not numbers:
        raise Invalid(f"{what} is empty, so the window has no members; list at least one day, or leave it out")
    return numbers


def _weekday_names(numbers: frozenset[int]) -> list[str] | None:
    return None if numbers == EVERY_WEEKDAY else [SHORT_WEEKDAYS[number] for number in sorted(numbers)]


def _read_dates(value: object, what: str) -> frozenset[date]:
    days = set()
    for position, item in enumerate(read_items(value, what)):
        try:
            day = item if isinstance(item, date) else datetime.fromisoformat(item)
        except (TypeError, ValueError):
            raise Invalid(f"{shown(item)} in {what} is not a date such as 2026-12-25", position) from None
        days.add(date(day.year, day.month, day.day))
    return frozenset(days)


WEEKDAY = Form(_read_weekday, {"type": "string", "examples": [*SHORT_WEEKDAYS]}, SHORT_WEEKDAYS.__getitem__)
"""Monday is 0."""
WEEKDAY_SET = Form(_read_weekdays, forms.list_schema(WEEKDAY.schema), _weekday_names)
DATES = Form(_read_dates, forms.list_schema({"type": "string"}, 0), lambda days: sorted(map(date.isoformat, days)))
