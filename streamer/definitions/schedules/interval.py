"""The schedule of fixed-length intervals."""

from __future__ import annotations

from datetime import date, timedelta, tzinfo
from typing import Any

from streamer.definitions.kinds import read_argument
from streamer.definitions.problems import Invalid
from streamer.definitions.schedules.base import Tick
from streamer.definitions.schedules.timetable import Timetable
from streamer.definitions.values import read_duration
from streamer.times import EARLIEST, LATEST, SECOND, format_duration


class DeltaDataIntervalTimetable(Timetable):
    """Fires when an interval of length `every`, counted from `start_date`, ends. The logical date is its start."""

    kind = "interval"
    keys = ("every", *Timetable.keys)
    required_keys = ("every", "start_date")
    fires_after_interval = True

    def __init__(
        self,
        delta: str | timedelta | None = None,
        *,
        every: str | timedelta | None = None,
        timezone: str | tzinfo = "UTC",
        start_date: str | date | None = None,
        end_date: str | date | None = None,
        catchup: bool = False,
    ) -> None:
        super().__init__(timezone, start_date, end_date, catchup)
        if (delta is None) == (every is None):
            raise Invalid("give the length of an `interval` schedule once: as `every`, or as Airflow's `delta`")
        self.every = read_argument("every", read_duration, every if delta is None else delta)
        if self.every < SECOND:
            raise Invalid(f"`every` must be at least 1s, not {format_duration(self.every)}", "every")
        if self.start_date is None:
            raise Invalid("the `interval` schedule needs `start_date`, from which its intervals are counted")
        self._origin = self.start_date

    def _next(self, instant: int) -> int | None:
        instant = max(instant, EARLIEST - 1)
        tick = instant - (instant - self._origin) % self.every + self.every
        return tick if tick <= LATEST else None

    def _latest(self, instant: int) -> int | None:
        tick = instant - (instant - self._origin) % self.every
        return tick if tick >= EARLIEST else None

    def tick(self, at: int) -> Tick:
        return Tick(at, at - self.every, at - self.every, at, None)

    def has_gap_of_at_least(self, duration: int) -> bool:
        return self.every >= duration

    def _arguments(self) -> dict[str, Any]:
        return {"every": format_duration(self.every)} | super()._arguments()

    @property
    def summary(self) -> str:
        return f"every {format_duration(self.every)}"
