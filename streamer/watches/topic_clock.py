"""How far a topic has got, by the times in its records.

It is as far as its slowest partition, idle ones aside. While all are idle, it goes on from the newest record at the
pace of the clock. Only silence that was witnessed counts, so neither an outage nor a pause in a replay of old records
makes it jump to the present.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from streamer import times

IDLE_AFTER = times.MINUTE
_LONGEST_GAP = 15 * times.SECOND  # Between checks that are further apart, Kafka may have been out of reach.
_FAR_BEHIND = times.HOUR


class _Quiet(NamedTuple):
    """A partition has been read to this end, which has not moved since this time."""

    end: int
    since: int


class TopicClock:
    """`silence` is how long all partitions have been idle since the newest record came."""

    def __init__(self, newest_by_partition: Mapping[int, int], silence: int = 0) -> None:
        self.newest_by_partition = dict(newest_by_partition)
        self.newest = max(newest_by_partition.values(), default=0)
        self.silence = silence
        self._quiet: dict[int, _Quiet] = {}
        self._active: list[int] = []
        self._checked_at: int | None = None
        self._unbroken_since = self._counted_until = 0

    def saw(self, partition: int, instant: int) -> None:
        if instant > self.newest_by_partition.get(partition, 0):
            self.newest_by_partition[partition] = instant
            if instant > self.newest:
                self.newest, self.silence = instant, 0

    def check(self, ends: Mapping[int, int], positions: Mapping[int, int], at: int) -> int | None:
        """The topic's time, if it has one. `ends` has every partition, and `at` is from a monotonic clock."""
        if self._checked_at is None or at - self._checked_at > _LONGEST_GAP:
            self._quiet, self._unbroken_since = {}, at
        self._checked_at = at
        self._quiet = {
            partition: known if (known := self._quiet.get(partition)) and known.end == end else _Quiet(end, at)
            for partition, end in ends.items()
            if positions.get(partition, -1) >= end
        }
        idle = {partition for partition, quiet in self._quiet.items() if at - quiet.since >= IDLE_AFTER}
        self._active = sorted(ends.keys() - idle, key=lambda partition: (self._time_of(partition), partition))
        if self._active:
            return self._time_of(self._active[0]) or None
        self.silence += at - max(self._counted_until, *(quiet.since for quiet in self._quiet.values()))
        self._counted_until = at
        return self.newest + self.silence if self.newest else None

    def hindrance(self, topic: str, now: int) -> str | None:
        """What keeps its time far behind, as of the last check. Idle partitions are first given time to show."""
        if self._checked_at is None or self._checked_at - self._unbroken_since < IDLE_AFTER:
            return None
        if not self.newest:
            return f"No hour can be complete, since {topic} has had no record with a time."
        if not self._active and now - (self.newest + self.silence) > _FAR_BEHIND:
            return (
                f"Nothing new comes in {topic}, so its time goes on from that of its newest record, "
                f"{times.iso(self.newest)}, and is over an hour behind the clock."
            )
        if self._active and self.newest - self._time_of(self._active[0]) > _FAR_BEHIND:
            return f"Hours wait for {topic} [{self._active[0]}], which is over an hour behind and is not idle."
        return None

    def _time_of(self, partition: int) -> int:
        return self.newest_by_partition.get(partition, 0)
