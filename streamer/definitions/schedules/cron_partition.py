"""The schedule that gives each tick a partition key."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, tzinfo
from typing import Any

from streamer.definitions.kinds import read_argument
from streamer.definitions.schedules.base import Tick
from streamer.definitions.schedules.cron import CronTimetable
from streamer.definitions.timeformat import TimeFormat
from streamer.definitions.values import read_int
from streamer.times import SECOND

DEFAULT_KEY_FORMAT = "%Y-%m-%dT%H:%M:%S"
LARGEST_RUN_OFFSET = 10_000


class CronPartitionTimetable(CronTimetable):
    """Fires at each tick. The tick `run_offset` ticks away is the logical date and, in local time, the key."""

    kind = "cron_partition"
    keys = (*CronTimetable.keys, "run_offset", "key_format")
    partitioned = True

    def __init__(
        self,
        cron: str | Sequence[str],
        timezone: str | tzinfo = "UTC",
        *,
        run_offset: int | None = 0,
        key_format: str = DEFAULT_KEY_FORMAT,
        start_date: str | date | None = None,
        end_date: str | date | None = None,
        catchup: bool = False,
        run_immediately: bool = False,
    ) -> None:
        super().__init__(
            cron, timezone, start_date=start_date, end_date=end_date, catchup=catchup, run_immediately=run_immediately
        )
        offset = 0 if run_offset is None else run_offset
        self.run_offset = read_argument("run_offset", read_int, offset, -LARGEST_RUN_OFFSET, LARGEST_RUN_OFFSET)
        self.key_format = read_argument("key_format", TimeFormat, key_format)
        self._last_shift: tuple[int, int] | None = None

    def tick(self, at: int) -> Tick:
        logical_date = self._shifted(at) if self.run_offset else at
        key = self.key_format.write(self._local.local(logical_date // SECOND))
        return Tick(at, logical_date, None, None, key)

    def _shifted(self, at: int) -> int:
        """Ticks are mostly asked for in order, and then each is one step on from the last, however far the offset."""
        last = self._last_shift
        if last and last[0] == at:
            return last[1]
        start, count = (last[1], 1) if last and self._next(last[0]) == at else (at, self.run_offset)
        for _ in range(abs(count)):
            neighbour = self._next(start) if count > 0 else self._latest(start - 1)
            if neighbour is None:
                return start  # the calendar has run out
            start = neighbour
        if self._latest(at) == at:
            self._last_shift = at, start
        return start

    def _arguments(self) -> dict[str, Any]:
        pattern = self.key_format.pattern
        return super()._arguments() | {
            "run_offset": self.run_offset or None,
            "key_format": None if pattern == DEFAULT_KEY_FORMAT else pattern,
        }
