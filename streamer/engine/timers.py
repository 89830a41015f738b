"""An index of what is due when. An idle moment looks only at its first entry."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from enum import IntEnum


class Phase(IntEnum):
    """The order of timers that are due at one instant."""

    SWEEP = -2
    SKIP_EMPTY = -1
    EXPIRE_LATEST = 0
    FORGET = 1
    EXPIRE = 2
    DEADLINE = 3
    TIME_OUT = 4
    OPEN = 5
    BY_HAND = 6
    RELEASE = 7
    REQUEST = 8
    TICK = 9
    LATE = 10
    STALL = 11
    CHAIN_STALL = 12


PARTITION_PHASES = frozenset({Phase.FORGET, Phase.EXPIRE, Phase.DEADLINE, Phase.OPEN})

Due = tuple[int, Phase]
Timer = tuple[int, Phase, str, str]
"""When, what, the trigger and the partition key."""

_LEAST_TO_TIDY = 1_000


class Timers:
    """Each trigger and each partition owns one timer. It may be early: its owner then sets it again."""

    def __init__(self, is_current: Callable[[Timer], bool]) -> None:
        self._is_current = is_current
        self._heap: list[Timer] = []
        self._tidy_at = _LEAST_TO_TIDY

    def __len__(self) -> int:
        return len(self._heap)

    def set(self, current: Timer | None, wanted: Timer) -> Timer:
        """Returns the timer that its owner now has."""
        if current is not None and current <= wanted:
            return current
        if len(self._heap) >= self._tidy_at:
            self._heap = list(filter(self._is_current, self._heap))
            heapq.heapify(self._heap)
            self._tidy_at = max(_LEAST_TO_TIDY, 2 * len(self._heap))
        heapq.heappush(self._heap, wanted)
        return wanted

    def add(self, timer: Timer) -> None:
        """One that another index has given up."""
        heapq.heappush(self._heap, timer)

    def merge(self, other: Timers) -> None:
        for timer in other._heap:
            heapq.heappush(self._heap, timer)

    def any_due(self, until: int) -> bool:
        return bool(self._heap) and self._heap[0][0] <= until

    def first_at(self) -> int | None:
        return self._heap[0][0] if self._heap else None

    def pop(self) -> Timer | None:
        """The first timer, or None if its owner has replaced it."""
        timer = heapq.heappop(self._heap)
        return timer if self._is_current(timer) else None
