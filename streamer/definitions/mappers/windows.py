"""Windows: the members that a rollup waits for, or that a fan-out makes."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime
from enum import StrEnum
from typing import Any, ClassVar

from streamer import limits
from streamer.definitions.kinds import Kind, build_kind, read_argument
from streamer.definitions.localtime import Zone, date_of
from streamer.definitions.mappers import grains
from streamer.definitions.mappers.declared import read_items, read_key_set
from streamer.definitions.mappers.formatted_keys import WEEKDAY_NUMBERS
from streamer.definitions.problems import Invalid
from streamer.definitions.timeformat import WEEKDAYS
from streamer.definitions.values import did_you_mean, shown

_EVERY_WEEKDAY = frozenset(range(7))
_WEEKDAY_NAMES = WEEKDAY_NUMBERS | {name.lower(): number for number, name in enumerate(WEEKDAYS)}


class Window(Kind):
    """The base class of the windows."""

    class Direction(StrEnum):
        FORWARD = "forward"
        BACKWARD = "backward"


class TimeWindow(Window):
    keys: ClassVar[tuple[str, ...]] = ("direction",)
    grain: ClassVar[grains.Grain]
    member_grain: ClassVar[grains.Grain]
    usual_size: ClassVar[int]
    size_with_repeated_hour: ClassVar[int] = 0

    def __init__(self, *, direction: Window.Direction | str = Window.Direction.FORWARD) -> None:
        if direction not in tuple(Window.Direction):
            raise Invalid(f"`direction` must be forward or backward, not {shown(direction)}", "direction")
        self.direction = Window.Direction(direction)

    def includes(self, wall: int) -> bool:
        return True

    def most_members(self, zone: Zone) -> int:
        return self.usual_size if zone.is_fixed else max(self.usual_size, self.size_with_repeated_hour)

    def members(self, zone: Zone, wall: int) -> list[int]:
        """In order, when each member begins, of the span that starts at `wall` or, going backward, ends with it."""
        first = self.member_grain.floor(wall)
        if self.direction is Window.Direction.FORWARD:
            walls = self.member_grain.walls(first, self.grain.shift(first, 1))
        else:
            before = self.grain.shift(first, -1)
            walls = self.member_grain.walls(self.member_grain.shift(before, 1), first + 1)
        return sorted(start for each in walls if self.includes(each) for start in self.member_grain.starts(zone, each))

    def _arguments(self) -> dict[str, Any]:
        return {"direction": None if self.direction is Window.Direction.FORWARD else self.direction.value}


class CalendarWindow(TimeWindow):
    """A window of days, which can follow a business calendar."""

    keys = ("weekdays", "exclude", *TimeWindow.keys)
    member_grain = grains.DAY

    def __init__(
        self,
        *,
        direction: Window.Direction | str = Window.Direction.FORWARD,
        weekdays: Iterable[str] | None = None,
        exclude: Iterable[str | date] = (),
    ) -> None:
        super().__init__(direction=direction)
        self.weekdays = _EVERY_WEEKDAY if weekdays is None else read_argument("weekdays", _read_weekdays, weekdays)
        self.exclude = read_argument("exclude", _read_dates, exclude)

    def includes(self, wall: int) -> bool:
        day = date_of(wall)
        return day.weekday() in self.weekdays and day not in self.exclude

    def most_members(self, zone: Zone) -> int:
        return max(sum((first + day) % 7 in self.weekdays for day in range(self.usual_size)) for first in range(7))

    def _arguments(self) -> dict[str, Any]:
        names = [name for name, number in WEEKDAY_NUMBERS.items() if number in self.weekdays]
        return super()._arguments() | {
            "weekdays": None if self.weekdays == _EVERY_WEEKDAY else names,
            "exclude": [day.isoformat() for day in sorted(self.exclude)] or None,
        }


def _read_weekdays(value: object, what: str) -> frozenset[int]:
    numbers = set()
    for position, name in enumerate(read_items(value, what)):
        if not isinstance(name, str) or name.lower() not in _WEEKDAY_NAMES:
            hint = did_you_mean(name, _WEEKDAY_NAMES) or f"; use {', '.join(WEEKDAY_NUMBERS)}"
            raise Invalid(f"{shown(name)} in {what} is not a day of the week{hint}", position)
        numbers.add(_WEEKDAY_NAMES[name.lower()])
    if not numbers:
        raise Invalid(f"{what} is empty, so the window has no members; list at least one day, or leave it out")
    return frozenset(numbers)


def _read_dates(value: object, what: str) -> frozenset[date]:
    days = set()
    for position, item in enumerate(read_items(value, what)):
        try:
            day = item if isinstance(item, date) else datetime.fromisoformat(item)
        except (TypeError, ValueError):
            raise Invalid(f"{shown(item)} in {what} is not a date such as 2026-12-25", position) from None
        days.add(date(day.year, day.month, day.day))
    return frozenset(days)


class HourWindow(TimeWindow):
    """The minutes of an hour."""

    kind = "hour"
    grain, member_grain = grains.HOUR, grains.MINUTE
    usual_size, size_with_repeated_hour = 60, 120


class DayWindow(TimeWindow):
    """The hours of a day: 23, 24 or 25."""

    kind = "day"
    grain, member_grain = grains.DAY, grains.HOUR
    usual_size, size_with_repeated_hour = 24, 25


class WeekWindow(CalendarWindow):
    """The days of a week."""

    kind = "week"
    grain = grains.WEEK
    usual_size = 7


class MonthWindow(CalendarWindow):
    """The days of a month."""

    kind = "month"
    grain = grains.MONTH
    usual_size = 31


class QuarterWindow(TimeWindow):
    """The months of a quarter."""

    kind = "quarter"
    grain, member_grain = grains.QUARTER, grains.MONTH
    usual_size = 3


class YearWindow(TimeWindow):
    """The months of a year."""

    kind = "year"
    grain, member_grain = grains.YEAR, grains.MONTH
    usual_size = 12


class SegmentWindow(Window):
    """A fixed set of keys, such as regions."""

    kind = "segment"
    keys = required_keys = ("segments",)

    def __init__(self, segments: Iterable[str]) -> None:
        self.segments = read_argument("segments", read_key_set, segments)
        if len(self.segments) > limits.ROLLUP_MEMBERS:
            raise Invalid(
                f"the window has {len(self.segments):,} segments; the limit is {limits.ROLLUP_MEMBERS:,} members "
                f"for a rollup and {limits.FAN_OUT_KEYS:,} keys for a fan-out",
                "segments",
            )

    def _arguments(self) -> dict[str, Any]:
        return {"segments": sorted(self.segments)}


WINDOW_CLASSES: dict[str, type[TimeWindow | SegmentWindow]] = {
    each.kind: each
    for each in (HourWindow, DayWindow, WeekWindow, MonthWindow, QuarterWindow, YearWindow, SegmentWindow)
}


def build_window(document: object) -> TimeWindow | SegmentWindow:
    if isinstance(document, TimeWindow | SegmentWindow) and type(document) in WINDOW_CLASSES.values():
        return document
    return build_kind(document, "window", WINDOW_CLASSES)
