"""The schedule that gives each tick a partition key."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from itertools import islice, zip_longest

from streamer.definitions import forms
from streamer.definitions.schedules.base import SCHEDULES, Tick
from streamer.definitions.schedules.cron import CronTimetable
from streamer.definitions.schedules.cron_clock import CronClock
from streamer.definitions.schedules.expression import CronExpression
from streamer.definitions.settings import setting
from streamer.definitions.timeformat import TIME_FORMAT, TimeFormat
from streamer.times import SECOND

_SEARCHED_TICKS = 20_000
_MIDWEEK = datetime(2031, 11, 18), datetime(2031, 11, 19)


@SCHEDULES.add
class CronPartitionTimetable(CronTimetable):
    """Fires at each tick. The tick `run_offset` ticks away is the logical date and, in local time, the key."""

    kind = "cron_partition"
    partitioned = True
    run_offset: int = setting(
        forms.whole_number(-10_000, 10_000), "How many ticks away the partition is: -1 is the tick before.", 0
    )
    key_format: TimeFormat = setting(TIME_FORMAT, "The strftime format of the key.", "%Y-%m-%dT%H:%M:%S")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._last_shifts: dict[int, tuple[int, int]] = {}
        keys = {self.key_format.write(day.replace(tzinfo=self.timezone.info)) for day in _MIDWEEK}
        self._names_days = len(keys) > 1

    def tick(self, at: int) -> Tick:
        logical_date = self._shifted(at, self.run_offset)
        return Tick(at, logical_date, None, None, self.key_of(logical_date // SECOND))

    def firing_tick(self, logical_date: int) -> int:
        """When the tick with this logical date fires."""
        return self._shifted(logical_date, -self.run_offset)

    def key_of(self, second: int) -> str:
        """A tick that moves out of its week or month keeps that as its key, which would otherwise never run."""
        local = self.timezone.local(second)
        if not self._names_days and (origin := self._clock.moved_from.get(local.date())):
            local = datetime.combine(origin, local.timetz())
        return self.key_format.write(local)

    def tick_keyed(self, at: int, key: str | None) -> Tick:
        tick = self.tick(at)
        if key is None or tick.key == key:
            return tick
        if not self.run_offset:
            return tick._replace(key=key)
        # `run_offset` now steps over other dates, so the logical date is found again from the key.
        step = 1 if self.run_offset > 0 else -1
        series = [self.cron]
        if self._names_days:  # It may be the key of a moved tick, and that can be on any day.
            series.append([each.on_every_day() for each in self.cron])
        for seconds in islice(zip_longest(*(self._beyond(crons, at, step) for crons in series)), _SEARCHED_TICKS):
            for second in seconds:
                if second is not None and self.key_format.write(self.timezone.local(second)) == key:
                    return Tick(at, second * SECOND, None, None, key)
        return tick

    def _beyond(self, crons: list[CronExpression], at: int, step: int) -> Iterator[int]:
        """The seconds of their ticks, with no date excluded."""
        clock, second = CronClock(crons, self.timezone, frozenset()), at // SECOND
        while (found := clock.seek(second + step, step)) is not None:
            yield (second := found)

    def _shifted(self, at: int, offset: int) -> int:
        """Ticks are mostly asked for in order, and then each is one step on from the last, however far the offset."""
        if not offset:
            return at
        last = self._last_shifts.get(offset)
        if last and last[0] == at:
            return last[1]
        start, count = (last[1], 1) if last and self._next(last[0]) == at else (at, offset)
        for _ in range(abs(count)):
            neighbour = self._next(start) if count > 0 else self._latest(start - 1)
            if neighbour is None:
                return start  # the calendar has run out
            start = neighbour
        if self._latest(at) == at:
            self._last_shifts[offset] = at, start
        return start
