"""The schedules whose ticks come from a cron."""

from __future__ import annotations

from datetime import date, timedelta
from functools import lru_cache
from typing import Any

from streamer.definitions import forms
from streamer.definitions.calendars import DATES
from streamer.definitions.localtime import TIMEZONE_HELP, ZONE, Zone
from streamer.definitions.problems import Invalid
from streamer.definitions.schedules.base import SCHEDULES, Schedule, Tick
from streamer.definitions.schedules.cron_clock import CronClock
from streamer.definitions.schedules.expression import CRON, CronExpression
from streamer.definitions.settings import REQUIRED, setting
from streamer.times import EARLIEST, SECOND
from streamer.wording import counted

MOST_EXCLUDED = 1_000
_MOVES = {"next": 1, "previous": -1}


class CronTimetable(Schedule):
    cron: list[CronExpression] = setting(
        forms.one_or_several(CRON, 100, "crons"),
        "Minute, hour, day, month and weekday, or a preset such as @daily; or a list of crons.",
        REQUIRED,
        positional=True,
    )
    timezone: Zone = setting(ZONE, TIMEZONE_HELP, "UTC", positional=True)
    exclude: frozenset[date] = setting(DATES, "Local dates that have no tick.")
    on_excluded: str | None = setting(
        forms.one_of(*_MOVES),
        "Move the ticks of an excluded date to the nearest such day that is neither excluded nor at a weekend.",
        needs=("exclude", "moves the ticks of the dates in `exclude`; add that, or remove it"),
    )
    run_immediately: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cron = [each for _, each in sorted({each.text: each for each in self.cron}.items())]
        if not self.exclude:  # An empty list is not stored, so nothing that needs it may be.
            self.exclude, self.on_excluded = frozenset(), None
        if len(self.exclude) > MOST_EXCLUDED:
            raise Invalid(
                f"`exclude` has {len(self.exclude):,} dates; the limit is {MOST_EXCLUDED:,}, so leave days of the week "
                "to the cron",
                "exclude",
            )
        self._clock = CronClock(self.cron, self.timezone, self.exclude, _MOVES.get(self.on_excluded or "", 0))
        if self.run_immediately is not False:
            raise Invalid("`run_immediately` can only be False; a past `start_date` fires the latest tick at once")

    def _next(self, instant: int) -> int | None:
        second = self._clock.seek(instant // SECOND + 1, 1)
        return None if second is None else second * SECOND

    def _latest(self, instant: int) -> int | None:
        second = self._clock.seek(instant // SECOND, -1)
        return None if second is None else second * SECOND

    def has_gap_of_at_least(self, duration: int) -> bool:
        return _has_gap(self._clock, duration)

    @property
    def summary(self) -> str:
        crons = " and ".join(each.text for each in self.cron)
        zone = "" if self.timezone.name == "UTC" else f" in {self.timezone.name}"
        excluded = f", except on {counted(len(self.exclude), 'date')}" if self.exclude else ""
        moved = f", when it moves to the {self.on_excluded} business day" if self.on_excluded else ""
        return f"{self.kind} {crons}{zone}{excluded}{moved}"


@lru_cache(maxsize=1024)
def _has_gap(clock: CronClock, duration: int) -> bool:
    return any(gap * SECOND >= duration for gap in clock.gaps())


@SCHEDULES.add
class CronTriggerTimetable(CronTimetable):
    """Fires at each tick. The data interval is the `interval` before it, and the logical date is its start."""

    kind = "cron"
    interval: int | None = setting(forms.DURATION_OR_OFF, "How long before the tick its data starts.", timedelta())

    def tick(self, at: int) -> Tick:
        start = max(at - (self.interval or 0), EARLIEST)
        return Tick(at, start, start, at, None)


@SCHEDULES.add
class MultipleCronTriggerTimetable(CronTriggerTimetable):
    """Airflow's spelling of a `CronTriggerTimetable` with a list of crons."""

    def __init__(self, *crons: str, **options: Any) -> None:
        super().__init__(crons, **options)  # type: ignore[call-arg]


@SCHEDULES.add
class CronDataIntervalTimetable(CronTimetable):
    """Fires when an interval between two ticks ends. The logical date is the interval's start."""

    kind = "cron_interval"
    fires_after_interval = True

    def tick(self, at: int) -> Tick:
        previous = self._latest(at - 1)
        start = at if previous is None else previous
        return Tick(at, start, start, at, None)
