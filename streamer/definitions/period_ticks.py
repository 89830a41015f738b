"""Which of a `cron_partition`'s ticks are for a period, which may be a mapper's and so have several or none."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from streamer.definitions.localtime import wall_of
from streamer.definitions.periods import Periods
from streamer.definitions.schedules import CronPartitionTimetable
from streamer.times import SECOND


@dataclass(frozen=True, slots=True)
class PeriodTicks:
    """Ticks are given by their logical dates."""

    schedule: CronPartitionTimetable
    first: int
    """The first from the period's start on, which is a later period's if this one has none."""
    last: int | None
    """None if the period has none."""

    @property
    def first_fires_at(self) -> int:
        return _fires_at(self.schedule, self.first)

    @property
    def last_fires_at(self) -> int:
        return _fires_at(self.schedule, self.first if self.last is None else self.last)


_fires_at = lru_cache(maxsize=4_096)(CronPartitionTimetable.firing_tick)


@lru_cache(maxsize=4_096)
def ticks_of(schedule: CronPartitionTimetable, periods: Periods, start: int) -> PeriodTicks | None:
    """None once the schedule's calendar has run out."""

    def as_keyed(second: int) -> int:
        """A key with no offset is read on the mapper's clock, whatever clock wrote it."""
        if periods.zone is schedule.timezone or schedule.key_format.letters & {"z", ":z", "s"}:
            return second * SECOND
        return min(schedule.timezone.readings(wall_of(periods.local(second)))) * SECOND

    first, end = schedule.neighbour(as_keyed(start) - 1, 1), periods.end_of(start)
    if first is None:
        return None
    last = first if end is None else schedule.neighbour(as_keyed(end), -1)
    return PeriodTicks(schedule, first, last if last is not None and last >= first else None)
