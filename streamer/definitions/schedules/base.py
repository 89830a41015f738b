"""What the engine asks of a schedule. Instants are microseconds since 1970, and a tick is named by when it fires."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import tzinfo
from typing import Any, NamedTuple


class Tick(NamedTuple):
    at: int
    logical_date: int
    interval_start: int | None
    interval_end: int | None
    key: str | None


class Schedule(ABC):
    catchup: bool
    zone: tzinfo
    partitioned = False

    @abstractmethod
    def first_tick(self, applied_at: int) -> int | None:
        """The earliest tick of a new trigger. It is overdue if `start_date` is past."""

    @abstractmethod
    def tick_after(self, instant: int) -> int | None:
        """The first tick strictly after `instant`, within `start_date` and `end_date`."""

    @abstractmethod
    def latest_tick(self, instant: int) -> int | None:
        """The last tick at or before `instant`, within `start_date` and `end_date`, found without a walk."""

    @abstractmethod
    def tick(self, at: int) -> Tick: ...

    @abstractmethod
    def between(self, start: int, end: int, after: int | None = None) -> Iterator[int]:
        """A backfill's ticks: those there would be if these were the dates, resuming past the tick `after`."""

    @abstractmethod
    def has_gap_of_at_least(self, duration: int) -> bool:
        """Whether any two neighbouring ticks are so far apart, whatever the dates."""

    @property
    @abstractmethod
    def document(self) -> dict[str, Any]:
        """The canonical JSON form."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal for two schedules that differ only in `end_date`."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """A few words for people."""
