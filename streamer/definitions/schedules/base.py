"""What every kind of schedule shares. Instants are microseconds since 1970, and a tick is named by when it fires."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from streamer import times
from streamer.definitions import forms
from streamer.definitions.json_values import canonical_json
from streamer.definitions.kinds import Family, Kind
from streamer.definitions.localtime import Zone
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form, setting
from streamer.errors import InputError


def _read_date(value: object, what: str, zone: Zone) -> int:
    try:
        return times.parse_instant(value, what, zone.info)
    except InputError as error:
        raise Invalid(str(error)) from None


_DATE = Form(_read_date, {"type": "string"}, times.iso, given="timezone")


class Tick(NamedTuple):
    at: int
    logical_date: int
    interval_start: int | None
    interval_end: int | None
    key: str | None


class Schedule(Kind):
    """A subclass gives the ticks of all time, and this class keeps those within the dates."""

    partitioned = False
    fires_after_interval: ClassVar[bool] = False
    """The dates then bound the tick before, at which the interval starts."""
    start_date: int | None = setting(_DATE, "The earliest tick or interval start. By default, when applied.")
    end_date: int | None = setting(_DATE, "The latest tick or interval start. A date means its midnight.")
    catchup: bool = setting(forms.FLAG, "Fire every overdue tick, not only the latest.", False)

    if TYPE_CHECKING:  # Each subclass declares it, at the place that Airflow has it among the arguments.
        timezone: Zone

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start_date is not None and self.end_date is not None and self.end_date < self.start_date:
            raise Invalid(
                f"`end_date` ({times.iso(self.end_date)}) is before `start_date` ({times.iso(self.start_date)}), "
                "so the schedule never fires",
                "end_date",
            )

    @abstractmethod
    def _next(self, instant: int) -> int | None:
        """The first tick strictly after `instant`, whatever the dates."""

    @abstractmethod
    def _latest(self, instant: int) -> int | None:
        """The last tick at or before `instant`, whatever the dates."""

    @abstractmethod
    def tick(self, at: int) -> Tick: ...

    def tick_keyed(self, at: int, key: str | None) -> Tick:
        """A tick that was given this key when it fell due, perhaps under another `exclude`."""
        return self.tick(at)

    @abstractmethod
    def has_gap_of_at_least(self, duration: int) -> bool:
        """Whether any two neighbouring ticks are so far apart, whatever the dates."""

    def _bounds(self, start: int | None, end: int | None) -> tuple[int, int]:
        """The least and the greatest instant of a tick, given these dates."""
        least = times.EARLIEST if start is None else start
        greatest = times.LATEST if end is None else end
        if not self.fires_after_interval:
            return least, greatest
        first_start, last_end = self._next(least - 1), self._next(greatest)
        least = times.LATEST if first_start is None else first_start
        return least + 1, times.LATEST if last_end is None else last_end

    @cached_property
    def _own_bounds(self) -> tuple[int, int]:
        return self._bounds(self.start_date, self.end_date)

    def first_tick(self, applied_at: int) -> int | None:
        """The earliest tick of a new trigger. It is overdue if `start_date` is past."""
        least, _ = self._own_bounds if self.start_date is not None else self._bounds(applied_at, None)
        return self.tick_after(least - 1)

    def tick_after(self, instant: int) -> int | None:
        least, greatest = self._own_bounds
        tick = self._next(max(instant, least - 1))
        return tick if tick is not None and tick <= greatest else None

    def latest_tick(self, instant: int) -> int | None:
        """The last one at or before `instant`, found without a walk."""
        least, greatest = self._own_bounds
        tick = self._latest(min(instant, greatest))
        return tick if tick is not None and tick >= least else None

    def between(self, start: int, end: int, after: int | None = None) -> Iterator[int]:
        """A backfill's ticks: those there would be if these were the dates, resuming past the tick `after`."""
        least, greatest = self._bounds(start, end)
        tick = self._next(least - 1 if after is None else max(after, least - 1))
        while tick is not None and tick <= greatest:
            yield tick
            tick = self._next(tick)

    def backwards(self, start: int, end: int, before: int | None = None) -> Iterator[int]:
        """Like `between`, newest first."""
        least, greatest = self._bounds(start, end)
        tick = self._latest(greatest if before is None else min(before - 1, greatest))
        while tick is not None and tick >= least:
            yield tick
            tick = self._latest(tick - 1)

    def neighbour(self, instant: int, direction: int) -> int | None:
        """The nearest tick after `instant`, or with a `direction` of -1 before it, whatever the dates."""
        return self._next(instant) if direction > 0 else self._latest(instant - 1)

    @cached_property
    def identity(self) -> str:
        """Equal for two schedules that differ only in `end_date` or their holidays."""
        aside = "end_date", "exclude", "on_excluded"
        return canonical_json({key: value for key, value in self.document.items() if key not in aside})


SCHEDULES = Family[Schedule]("schedule")


def build_schedule(document: object) -> Schedule:
    """From a cron, a mapping or a timetable. Raises `Invalid`."""
    if isinstance(document, timedelta):
        raise Invalid("a duration needs a time to count from; use DeltaDataIntervalTimetable(every, start_date=...)")
    if isinstance(document, list | tuple):
        raise Invalid("a schedule cannot be a list; for several crons, write {kind: cron, cron: [...]}")
    if isinstance(document, Mapping) and "kind" not in document and "cron" in document:
        raise Invalid("a schedule needs `kind`; with a `cron`, it is cron, cron_interval or cron_partition")
    if not isinstance(document, str) or document in SCHEDULES.kinds:
        return SCHEDULES.build(document)
    try:
        return SCHEDULES.build({"kind": "cron", "cron": document})
    except Invalid as problem:
        raise Invalid(str(problem)) from None  # this document has no `cron` key to point at


SCHEDULE_FORM = Form(lambda value, _: build_schedule(value), forms.reference("schedule"), lambda each: each.document)
