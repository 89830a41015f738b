"""Keys that hold a time, read by their spelling alone. An asset has no mapper to say what its keys are."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from streamer import limits
from streamer.definitions.localtime import datetime_of, wall_of
from streamer.definitions.mappers import grains
from streamer.definitions.mappers.iso_keys import read_iso
from streamer.definitions.timeformat import TimeFormat
from streamer.definitions.values import shown
from streamer.errors import InputError

_DELIMITER = "|"
_DATE = r"\d{4}-\d\d-\d\d"
_SPELLINGS = [
    (re.compile(expression, re.ASCII), grain, TimeFormat(pattern, "a key") if pattern else grain.default_format)
    for expression, grain, pattern in (
        (_DATE, grains.DAY, ""),
        (rf"{_DATE}T\d\d", grains.HOUR, ""),
        (rf"{_DATE}T\d\dZ", grains.HOUR, "%Y-%m-%dT%HZ"),
        (rf"{_DATE}T\d\d:\d\d", grains.MINUTE, ""),
        (r"\d{4}-\d\d", grains.MONTH, ""),
        (r"\d{4}-Q\d", grains.QUARTER, ""),
        (rf"{_DATE} \(W\d\d\)", grains.WEEK, ""),
        (r"\d{4}", grains.YEAR, ""),
        (r"\d{8}", grains.DAY, "%Y%m%d"),
        (r"\d{8}T\d\d", grains.HOUR, "%Y%m%dT%H"),
        (rf"{_DATE} \d\d", grains.HOUR, "%Y-%m-%d %H"),
    )
]


class TimeKey(NamedTuple):
    """Its time is a wall of `localtime`, in whatever zone its producer meant."""

    before: str
    wall: int
    after: str
    grain: grains.Grain | None
    """None for an instant, such as a time with seconds or an offset."""
    format: TimeFormat | None

    @property
    def series(self) -> tuple[str, str, str]:
        """Equal for two keys that differ only in their time."""
        return self.before, self.after, self.format.pattern if self.format else ""

    def at(self, wall: int) -> str:
        assert self.format is not None
        return f"{self.before}{self.format.write(datetime_of(wall))}{self.after}"

    @property
    def end(self) -> int:
        with suppress(OverflowError):
            return self.grain.shift(self.wall, 1) if self.grain else self.wall
        return 2**62

    def contains(self, other: TimeKey) -> bool:
        is_within = self.wall <= other.wall < self.end and other.end <= self.end
        return is_within and (self.before, self.after) == (other.before, other.after)


@lru_cache(maxsize=4_096)
def read_time_key(key: str) -> TimeKey | None:
    """The time is the longest segment that reads as one, so that a four-digit id beside a date is no year."""
    segments = key.split(_DELIMITER)
    for place, segment in sorted(enumerate(segments), key=lambda each: -len(each[1])):
        try:
            wall = wall_of(read_iso(segment))
        except (ValueError, OverflowError):
            continue
        grain, format = next((each[1:] for each in _SPELLINGS if each[0].fullmatch(segment)), (None, None))
        before, after = [*segments[:place], ""], ["", *segments[place + 1 :]]
        return TimeKey(_DELIMITER.join(before), wall, _DELIMITER.join(after), grain, format)
    return None


def is_within(key: str | None, outer: str | None) -> bool:
    """Whether it is `outer`, or a finer time inside it."""
    if key == outer or not (key and outer):
        return key == outer
    period = read_time_key(outer)
    return bool(period and (time := read_time_key(key)) and period.contains(time))


def finer_keys(key: str | None) -> Iterator[str]:
    """The months, days and hours inside a time key, as the mappers write them by default."""
    outer = read_time_key(key) if key else None
    for grain in (grains.MONTH, grains.DAY, grains.HOUR) if outer and outer.grain else ():
        assert outer is not None
        inner = outer._replace(wall=grain.floor(outer.wall), grain=grain, format=grain.default_format)
        if grain is not outer.grain and outer.contains(inner):
            with suppress(OverflowError):
                while outer.contains(inner):
                    yield inner.at(inner.wall)
                    inner = inner._replace(wall=inner.end)


def key_range(first: str, last: str) -> Iterator[str]:
    """Both ends are in it. It raises InputError before it gives any key."""
    start, end = _end_of_range(first), _end_of_range(last)
    assert start.grain is not None and end.grain is not None
    if start.grain is not end.grain:
        raise InputError(
            f"The ends of a range must be of one grain, but {shown(first)} is of {start.grain.name}s "
            f"and {shown(last)} of {end.grain.name}s."
        )
    if start.series != end.series:
        raise InputError(f"{shown(first)} and {shown(last)} differ in more than their time. Give one range for each.")
    if end.wall < start.wall:
        raise InputError("The range ends before it starts.")
    with suppress(OverflowError):
        if start.grain.shift(start.wall, limits.RANGE_KEYS) <= end.wall:
            raise InputError(f"That range has more than {limits.RANGE_KEYS:,} keys, which is the limit.")
    return _keys(start, end)


def _keys(start: TimeKey, end: TimeKey) -> Iterator[str]:
    assert start.grain is not None
    yield from map(start.at, start.grain.walls(start.wall, end.wall))
    yield end.at(end.wall)


def _end_of_range(key: str) -> TimeKey:
    time = read_time_key(key)
    if time is None or time.grain is None:
        raise InputError(
            f"A range steps by the grain of its ends, and {shown(key)} has none. Write them as 2026-04-23, "
            "2026-04-23T05, 2026-04 or eu|2026-04-23, or list the keys."
        )
    return time
