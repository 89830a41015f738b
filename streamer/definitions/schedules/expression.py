"""One cron expression, matched against the local clock with no thought of clock changes.

croniter parses it and says which days of a month match. Stepping from match to match is done here, several times
faster. Walls are those of `localtime`, and a `step` is 1 to look forward or -1 to look back.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache, lru_cache

from streamer.definitions.calendars import is_weekend
from streamer.definitions.localtime import DAY_SECONDS, FIRST_SECOND, LAST_SECOND, date_of, midnight_of
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form
from streamer.definitions.values import did_you_mean, read_text, shown

CALENDAR_CYCLE = range(2024, 2052)
"""Every month starts on every weekday in these years, a leap February too."""

_LONGEST_TEXT = 1_000
_LAST_WEEKDAY = "lw"
_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 1,4,7,10 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class CronExpression:
    def __init__(self, text: str) -> None:
        self.text = text
        fields = _fields_of(text)
        minutes, hours, _, months, _, seconds, years = _expand(text, fields)
        self._day_fields = fields[2], fields[4]
        self._months = frozenset(months or range(1, 13))
        self._years = years or range(date.min.year, date.max.year + 1)
        self._hours = hours or range(24)
        self._times_in_hour = _times_in_hour(minutes or range(60), seconds or range(60))
        self.covers_every_hour = len(self._hours) == 24
        if not any(self._days_of(year, month) for year in years or CALENDAR_CYCLE for month in self._months):
            raise Invalid(f"the cron {text!r} never fires: no date fits its day, month and weekday")

    def times_of_day(self) -> list[int]:
        return [hour * 3600 + time for hour in self._hours for time in self._times_in_hour]

    def matches_day(self, day: date) -> bool:
        return day.day in self._days_of(day.year, day.month)

    def on_every_day(self) -> CronExpression:
        """The same times of day."""
        minutes, hours, _, _, _, seconds, _ = _fields_of(self.text)
        return _parsed(f"{minutes} {hours} * * * {seconds}")

    def seek(self, wall: int, step: int) -> int | None:
        """The nearest match at or beyond `wall`."""
        wall = max(wall, FIRST_SECOND) if step > 0 else min(wall, LAST_SECOND)
        while FIRST_SECOND <= wall <= LAST_SECOND:
            day = self._seek_day(date_of(wall), step)
            if day is None:
                break
            midnight = midnight_of(day)
            time = self._seek_time(min(max(wall - midnight, 0), DAY_SECONDS - 1), step)
            if time is not None:
                return midnight + time
            wall = midnight + DAY_SECONDS if step > 0 else midnight - 1
        return None

    def _seek_time(self, time: int, step: int) -> int | None:
        hour, within = divmod(time, 3600)
        if hour in self._hours and (found := _nearest(self._times_in_hour, within, step)) is not None:
            return hour * 3600 + found
        other_hour = _nearest(self._hours, hour + step, step)
        return None if other_hour is None else other_hour * 3600 + self._times_in_hour[0 if step > 0 else -1]

    def _seek_day(self, start: date, step: int) -> date | None:
        year: int | None = start.year
        month, day = start.month, start.day
        while year is not None:
            if (found := _nearest(self._days_of(year, month), day, step)) is not None:
                return date(year, month, found)
            month, day = month + step, 1 if step > 0 else 31
            if not 1 <= month <= 12:
                year, month = self._year_beyond(year, step), 1 if step > 0 else 12
        return None

    def _year_beyond(self, year: int, step: int) -> int | None:
        return _nearest(self._years, year + step, step)

    def _days_of(self, year: int, month: int) -> Sequence[int]:
        if month not in self._months or year not in self._years:
            return ()
        return _matching_days(*self._day_fields, _month_shape(year, month))


class MovedExpression(CronExpression):
    """One whose matches on some days are on others instead, at the same times. A day that moves to None has none."""

    def __init__(self, text: str, moves: Mapping[date, date | None]) -> None:
        self._changed_months: dict[tuple[int, int], Sequence[int]] = {}
        super().__init__(text)
        left = {day for day in moves if self.matches_day(day)}
        reached = {target for day in left if (target := moves[day])}
        changed: dict[tuple[int, int], set[int]] = {}
        for day in left | reached:
            days = changed.setdefault((day.year, day.month), set(self._days_of(day.year, day.month)))
            (days.add if day in reached else days.remove)(day.day)
        self._changed_months = {month: sorted(days) for month, days in changed.items()}
        self._moved_years = sorted({day.year for day in reached})

    def _days_of(self, year: int, month: int) -> Sequence[int]:
        days = self._changed_months.get((year, month))
        return super()._days_of(year, month) if days is None else days

    def _year_beyond(self, year: int, step: int) -> int | None:
        years = super()._year_beyond(year, step), _nearest(self._moved_years, year + step, step)
        return min(filter(None, years), key=lambda each: each * step, default=None)


def _nearest(values: Sequence[int], value: int, step: int) -> int | None:
    position = bisect_left(values, value) if step > 0 else bisect_right(values, value) - 1
    return values[position] if 0 <= position < len(values) else None


@lru_cache(maxsize=1024)
def _times_in_hour(minutes: Sequence[int], seconds: Sequence[int]) -> tuple[int, ...]:
    return tuple(minute * 60 + second for minute in minutes for second in seconds)


_month_shape = lru_cache(maxsize=4096)(monthrange)


@cache
def _month_of_shape() -> dict[tuple[int, int], datetime]:
    return {monthrange(year, month): datetime(year, month, 1) for year in CALENDAR_CYCLE for month in range(1, 13)}


@lru_cache(maxsize=16_384)
def _matching_days(day_field: str, weekday_field: str, shape: tuple[int, int]) -> Sequence[int]:
    """Which days match depends only on a month's shape, its first weekday and its length, and there are 28."""
    from croniter import croniter

    if day_field == weekday_field == "*":
        return range(1, shape[1] + 1)
    if _LAST_WEEKDAY in (items := day_field.split(",")):  # croniter does not know it.
        month = _month_of_shape()[shape]
        last = next(day for day in range(shape[1], 0, -1) if not is_weekend(month.replace(day=day)))
        fields = str(last), ",".join(item for item in items if item != _LAST_WEEKDAY)
        return tuple(sorted({day for each in fields if each for day in _matching_days(each, weekday_field, shape)}))
    (_, _, days, _, weekdays), nth_weekdays = croniter.expand(f"0 0 {day_field} * {weekday_field}")
    if days == ["*"] or (weekdays == ["*"] and not nth_weekdays):
        return _croniters_days(day_field, weekday_field, shape)
    # A day matches if either field does. Asked for both at once, croniter wants both when one has a #, an L or a W.
    return tuple(sorted({*_croniters_days(day_field, "*", shape), *_croniters_days("*", weekday_field, shape)}))


def _croniters_days(day_field: str, weekday_field: str, shape: tuple[int, int]) -> Sequence[int]:
    from croniter import CroniterBadDateError, croniter

    first = _month_of_shape()[shape]
    matches = croniter(f"0 0 {day_field} * {weekday_field}", first - timedelta(minutes=1), max_years_between_matches=1)
    days = []
    with suppress(CroniterBadDateError):
        while (match := matches.get_next(datetime)) < first + timedelta(days=shape[1]):
            days.append(match.day)
    return tuple(days)


def _fields_of(text: str) -> list[str]:
    if text.startswith("@") and text.lower() not in _PRESETS:
        hint = did_you_mean(text, _PRESETS) or f"; the presets are {', '.join(_PRESETS)}"
        raise Invalid(f"unknown cron preset {shown(text)}{hint}")
    fields = _PRESETS.get(text.lower(), text).lower().split()
    if not 5 <= len(fields) <= 7:
        hint = did_you_mean(f"@{text}", _PRESETS) if len(fields) == 1 else ""
        raise Invalid(
            f"the cron {shown(text)} must have five fields (minute, hour, day, month, weekday), "
            f"which seconds and a year may follow{hint}"
        )
    if any(item.startswith(("r", "h")) for field in fields for item in field.split(",")):
        raise Invalid(f"the cron {shown(text)} has a random (R) or hashed (H) field; write the value itself")
    return fields + ["0", "*"][len(fields) - 5 :]


def _expand(text: str, fields: list[str]) -> list[tuple[int, ...]]:
    """The numbers in each field, or none for `*`."""
    from croniter import croniter  # slow to import, and a job that only publishes never gets here

    days = [item for item in fields[2].split(",") if item != _LAST_WEEKDAY] or ["l"]  # `_matching_days` adds it.
    expression = " ".join([*fields[:2], ",".join(days) or fields[2], *fields[3:]])
    try:
        expanded = croniter.expand(expression)[0]
    except (ValueError, TypeError, KeyError, IndexError) as error:
        reason = str(error).replace(expression, text)
        raise Invalid(f"the cron {shown(text)} is not valid: {reason:.200}") from None
    return [
        () if "*" in values else tuple(sorted({value for value in values if isinstance(value, int)}))
        for values in expanded
    ]


_parsed = lru_cache(maxsize=4096)(CronExpression)


CRON = Form(
    lambda value, _: _parsed(" ".join(read_text(value, "a cron", _LONGEST_TEXT).split())),
    {"type": "string", "minLength": 1, "examples": ["0 6 * * *", "@daily"]},
    lambda expression: expression.text,
)
