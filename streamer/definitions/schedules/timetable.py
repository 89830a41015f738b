"""What every kind of schedule shares: its dates, its zone and `catchup`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from datetime import date, tzinfo
from functools import cached_property
from typing import Any, ClassVar

from streamer import times
from streamer.definitions.kinds import Kind, canonical_json, read_argument
from streamer.definitions.localtime import read_zone
from streamer.definitions.problems import Invalid, inside
from streamer.definitions.schedules.base import Schedule
from streamer.definitions.values import read_bool
from streamer.errors import InputError


class Timetable(Kind, Schedule):
    """A subclass gives the ticks of all time, and this class keeps those within the dates."""

    keys: ClassVar[tuple[str, ...]] = ("timezone", "start_date", "end_date", "catchup")
    fires_after_interval: ClassVar[bool] = False
    """The dates then bound the tick before, at which the interval starts."""

    def __init__(
        self, timezone: str | tzinfo, start_date: str | date | None, end_date: str | date | None, catchup: bool
    ) -> None:
        with inside("timezone"):
            self._local = read_zone(timezone)
        self.zone = self._local.info
        self.catchup = read_argument("catchup", read_bool, catchup)
        self.start_date = self._read_date("start_date", start_date)
        self.end_date = self._read_date("end_date", end_date)
        if self.start_date is not None and self.end_date is not None and self.end_date < self.start_date:
            raise Invalid(
                f"`end_date` ({times.iso(self.end_date)}) is before `start_date` ({times.iso(self.start_date)}), "
                "so the schedule never fires",
                "end_date",
            )

    def _read_date(self, key: str, value: object) -> int | None:
        try:
            return None if value is None else times.parse_instant(value, f"`{key}`", self.zone)
        except InputError as error:
            raise Invalid(str(error), key) from None

    @abstractmethod
    def _next(self, instant: int) -> int | None:
        """The first tick strictly after `instant`, whatever the dates."""

    @abstractmethod
    def _latest(self, instant: int) -> int | None:
        """The last tick at or before `instant`, whatever the dates."""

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
        least, _ = self._own_bounds if self.start_date is not None else self._bounds(applied_at, None)
        return self.tick_after(least - 1)

    def tick_after(self, instant: int) -> int | None:
        least, greatest = self._own_bounds
        tick = self._next(max(instant, least - 1))
        return tick if tick is not None and tick <= greatest else None

    def latest_tick(self, instant: int) -> int | None:
        least, greatest = self._own_bounds
        tick = self._latest(min(instant, greatest))
        return tick if tick is not None and tick >= least else None

    def between(self, start: int, end: int, after: int | None = None) -> Iterator[int]:
        least, greatest = self._bounds(start, end)
        tick = self._next(least - 1 if after is None else max(after, least - 1))
        while tick is not None and tick <= greatest:
            yield tick
            tick = self._next(tick)

    def _arguments(self) -> dict[str, Any]:
        return {
            "timezone": None if self._local.name == "UTC" else self._local.name,
            "start_date": None if self.start_date is None else times.iso(self.start_date),
            "end_date": None if self.end_date is None else times.iso(self.end_date),
            "catchup": self.catchup or None,
        }

    @cached_property
    def identity(self) -> str:
        return canonical_json({key: value for key, value in self.document.items() if key != "end_date"})
