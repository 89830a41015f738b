"""The schedules whose ticks come from a cron."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta, tzinfo
from functools import lru_cache
from typing import Any, ClassVar

from streamer.definitions.kinds import read_argument
from streamer.definitions.problems import Invalid
from streamer.definitions.schedules.base import Tick
from streamer.definitions.schedules.cron_clock import CronClock
from streamer.definitions.schedules.timetable import Timetable
from streamer.definitions.values import read_duration
from streamer.times import EARLIEST, SECOND, format_duration


class CronTimetable(Timetable):
    keys: ClassVar[tuple[str, ...]] = ("cron", *Timetable.keys)
    required_keys = ("cron",)

    def __init__(
        self,
        cron: str | Sequence[str],
        timezone: str | tzinfo = "UTC",
        *,
        start_date: str | date | None = None,
        end_date: str | date | None = None,
        catchup: bool = False,
        run_immediately: bool = False,
    ) -> None:
        super().__init__(timezone, start_date, end_date, catchup)
        self._clock = CronClock(cron, self._local)
        if run_immediately is not False:
            raise Invalid("`run_immediately` can only be False; a past `start_date` fires the latest tick at once")

    def _next(self, instant: int) -> int | None:
        second = self._clock.seek(instant // SECOND + 1, 1)
        return None if second is None else second * SECOND

    def _latest(self, instant: int) -> int | None:
        second = self._clock.seek(instant // SECOND, -1)
        return None if second is None else second * SECOND

    def has_gap_of_at_least(self, duration: int) -> bool:
        return _has_gap(self._clock, duration)

    def _arguments(self) -> dict[str, Any]:
        texts = self._clock.texts
        return {"cron": texts[0] if len(texts) == 1 else list(texts)} | super()._arguments()

    @property
    def summary(self) -> str:
        crons = " and ".join(self._clock.texts)
        return f"{self.kind} {crons}" + ("" if self._local.name == "UTC" else f" in {self._local.name}")


@lru_cache(maxsize=1024)
def _has_gap(clock: CronClock, duration: int) -> bool:
    return any(gap * SECOND >= duration for gap in clock.gaps())


class CronTriggerTimetable(CronTimetable):
    """Fires at each tick. The data interval is the `interval` before it, and the logical date is its start."""

    kind = "cron"
    keys = (*CronTimetable.keys, "interval")

    def __init__(
        self,
        cron: str | Sequence[str],
        timezone: str | tzinfo = "UTC",
        *,
        interval: str | timedelta = timedelta(),
        start_date: str | date | None = None,
        end_date: str | date | None = None,
        catchup: bool = False,
        run_immediately: bool = False,
    ) -> None:
        super().__init__(
            cron, timezone, start_date=start_date, end_date=end_date, catchup=catchup, run_immediately=run_immediately
        )
        self.interval = read_argument("interval", read_duration, interval)

    def tick(self, at: int) -> Tick:
        start = max(at - self.interval, EARLIEST)
        return Tick(at, start, start, at, None)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"interval": format_duration(self.interval) if self.interval else None}


class MultipleCronTriggerTimetable(CronTriggerTimetable):
    """Airflow's spelling of a `CronTriggerTimetable` with a list of crons."""

    def __init__(self, *crons: str, **options: Any) -> None:
        super().__init__(crons, **options)


class CronDataIntervalTimetable(CronTimetable):
    """Fires when an interval between two ticks ends. The logical date is the interval's start."""

    kind = "cron_interval"
    fires_after_interval = True

    def tick(self, at: int) -> Tick:
        previous = self._latest(at - 1)
        start = at if previous is None else previous
        return Tick(at, start, start, at, None)
