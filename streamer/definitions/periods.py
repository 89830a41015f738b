"""Series of periods that have names: the hours or days of a mapper, and the ticks of a schedule.

A period is known by the second at which it starts.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache

from streamer.definitions.localtime import Zone, wall_of, whole_seconds
from streamer.definitions.mappers.formatted_keys import FormatReader
from streamer.definitions.mappers.grains import Grain
from streamer.definitions.mappers.iso_keys import read_iso
from streamer.definitions.schedules import CronPartitionTimetable
from streamer.definitions.timeformat import TimeFormat
from streamer.times import SECOND

_SAMPLE = wall_of(datetime(2031, 11, 19, 17, 43))  # No part of it is the first of its kind.
_LONGEST_GAP = 10_000  # periods in a row that a business calendar leaves out


class Periods(ABC):
    def __init__(self, zone: Zone, written: TimeFormat, series: object) -> None:
        self.zone, self.written, self._reader = zone, written, FormatReader(written)
        self.identity = zone.name, written.pattern, series
        """Equal for two that have the same periods, holidays aside."""

    @abstractmethod
    def containing(self, second: int) -> int | None:
        """The latest start that is no later than `second`."""

    @abstractmethod
    def _neighbour(self, start: int, direction: int) -> int | None: ...

    def end_of(self, start: int) -> int | None:
        return self.step(start, 1)

    def step(self, start: int, direction: int) -> int | None:
        """The next period, or with a `direction` of -1 the one before. None where the calendar runs out."""
        return _step(self, start, direction)

    def walk(self, start: int, offsets: Iterable[int]) -> list[int]:
        """The periods so many steps away, in order of time."""
        wanted = set(offsets)
        found = [start] if 0 in wanted else []
        for direction, farthest in ((-1, -min(wanted)), (1, max(wanted))):
            at: int | None = start
            for distance in range(1, farthest + 1):
                if at is None or (at := _step(self, at, direction)) is None:
                    break
                if distance * direction in wanted:
                    found.append(at)
        return sorted(found)

    def local(self, start: int) -> datetime:
        return self.zone.local(start)

    def name_of(self, start: int) -> str:
        return self.written.write(self.zone.local(start))

    def start_of(self, name: str) -> int | None:
        return _start_of(self, name)

    def read(self, name: str) -> datetime:
        """The time in a name, whether or not a period has it. Raises ValueError."""
        return self._reader.read(name)

    def first_after(self, name: str) -> int | None:
        """The first period whose name is later than this one, which may be of another series in the same format."""
        second = self._second_of(self.read(name))
        near = self.containing(second)
        start = self.step(second, 1) if near is None else near
        while start is not None and self._second_of(self.read(self.name_of(start))) <= second:
            start = self.step(start, 1)
        return start

    def meant_by(self, text: str, *, is_last: bool = False) -> int | None:
        """The period that a person means: by its name, or by an ISO 8601 time. Of a date, its first or its last."""
        if (start := self.start_of(text)) is not None:
            return start
        with suppress(ValueError, OverflowError):
            if is_last:
                return self.containing(self._second_of(datetime.combine(date.fromisoformat(text), time.max)))
        with suppress(ValueError, OverflowError):
            second = self._second_of(read_iso(text))
            return self.containing(second) if is_last else self._at(second)
        return None

    @abstractmethod
    def _at(self, second: int) -> int | None:
        """The first period that a range from `second` has."""

    def _second_of(self, moment: datetime) -> int:
        wall = wall_of(moment)
        if moment.tzinfo:
            return wall - whole_seconds(moment.utcoffset())
        before, _ = self.zone.readings(wall)  # A repeated time's first pass, or a skipped one moved forward
        return before

    @property
    def are_told_apart(self) -> bool:
        """Whether a name says which period it is. One without a year does not, nor one that is too coarse."""
        start = self.containing(_SAMPLE)
        sample = [] if start is None else self.walk(start, (-1, 0, 1))
        return self._reader.has_year and all(self.start_of(self.name_of(each)) == each for each in sample)


@lru_cache(maxsize=65_536)
def _step(periods: Periods, start: int, direction: int) -> int | None:
    try:
        found = periods._neighbour(start, direction)
        return None if found is None or not periods.name_of(found) else found
    except (OverflowError, ValueError):  # It is beyond the calendar, so it has no name.
        return None


@lru_cache(maxsize=16_384)
def _start_of(periods: Periods, name: str) -> int | None:
    try:
        second = periods._second_of(periods.read(name))
        near = periods.containing(second)
        if near is None:
            near = periods.step(second, 1)
        # A name may leave out the time of day at which its period starts, or number a week in another way.
        # The tick before may also have moved into its month.
        candidates = [] if near is None else periods.walk(near, (-1, 0, 1, 2))
        return next((each for each in candidates if periods.name_of(each) == name), None)
    except (ValueError, OverflowError):
        return None


class GrainPeriods(Periods):
    """The two passes of a repeated hour are one period, unless their names differ."""

    def __init__(
        self, grain: Grain, zone: Zone, written: TimeFormat, includes: Callable[[int], bool] = lambda wall: True
    ) -> None:
        super().__init__(zone, written, (grain.name, grain.phase))
        self._grain, self._includes = grain, includes

    def containing(self, second: int) -> int | None:
        starts = [start for start in self._starts(self._wall(second)) if start <= second]
        return starts[-1] if starts else self.step(second, -1)

    def _at(self, second: int) -> int | None:
        return self.containing(second) if self._includes(self._wall(second)) else self.step(second, 1)

    def end_of(self, start: int) -> int | None:
        with suppress(OverflowError, ValueError):
            return self._beyond(start, 1, lambda wall: True)  # A Friday does not last until Monday.
        return None

    def _neighbour(self, start: int, direction: int) -> int | None:
        return self._beyond(start, direction, self._includes)

    def _beyond(self, second: int, direction: int, includes: Callable[[int], bool]) -> int | None:
        wall = self._wall(second)
        for _ in range(_LONGEST_GAP):
            if starts := [each for each in self._starts(wall, includes) if (each - second) * direction > 0]:
                return starts[0] if direction > 0 else starts[-1]
            wall = self._grain.shift(wall, direction)
        return None

    def _wall(self, second: int) -> int:
        return self._grain.floor(second + self.zone.offset_at(second))

    def _starts(self, wall: int, includes: Callable[[int], bool] | None = None) -> tuple[int, ...]:
        starts = self._grain.starts(self.zone, wall) if (includes or self._includes)(wall) else ()
        return starts[:1] if len(starts) > 1 and self.name_of(starts[0]) == self.name_of(starts[1]) else starts


class TickPeriods(Periods):
    """Each lasts from one tick to the next, whatever the schedule's dates."""

    def __init__(self, schedule: CronPartitionTimetable) -> None:
        super().__init__(schedule.timezone, schedule.key_format, [each.text for each in schedule.cron])
        self._schedule = schedule

    def name_of(self, start: int) -> str:
        return self._schedule.key_of(start)

    def containing(self, second: int) -> int | None:
        return self.step(second + 1, -1)

    def _at(self, second: int) -> int | None:
        return self.step(second - 1, 1)  # A date means the tick of that day, not that of the evening before.

    def _neighbour(self, start: int, direction: int) -> int | None:
        tick = self._schedule.neighbour(start * SECOND, direction)
        return None if tick is None else tick // SECOND
