"""`complete`: how far an asset must be complete for a partition, and what that partition then waits for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from streamer import times
from streamer.definitions.mappers import PartitionMapper, Period
from streamer.definitions.offsets import ShiftedMapper
from streamer.definitions.timelines import Timeline


@dataclass(frozen=True, eq=False)
class Completion:
    """Of one input. A period goes by its start, in seconds."""

    mapper: PartitionMapper
    shifted: ShiftedMapper | None
    timeline: Timeline
    first: int | None
    """The period that `first_partition` names."""

    def needed_for(self, key: str) -> int:
        """The instant through which the asset must be complete. No time will do for a key that is no period."""
        start = self.timeline.start_of(key)
        return times.LATEST if start is None else self.needed_at(start)

    def needed_at(self, start: int) -> int:
        return _needed_at(self, start)

    def awaited_at(self, start: int) -> list[int]:
        """The periods that the partitions of this one wait for, oldest first."""
        return self.shifted.starts_awaited(start) if self.shifted else [start]

    def readers_of(self, start: int) -> list[int]:
        """The periods whose partitions wait for this one, oldest first."""
        return self.timeline.periods.walk(start, [-each for each in self.shifted.offsets]) if self.shifted else [start]

    def period_for(self, key: str) -> Period | None:
        """None for an input that has no members."""
        return (self.shifted or self.mapper).period_for(key)

    def members_in(self, key: str, start: int) -> frozenset[int]:
        """The partition's members that are of one of the periods that it waits for."""
        if self.shifted:
            return self.shifted.members_in(key, start)
        period = self.mapper.period_for(key)
        return period.members if period else frozenset()


@lru_cache(maxsize=16_384)
def _needed_at(completion: Completion, start: int) -> int:
    if not (awaited := completion.awaited_at(start)):
        return times.EARLIEST
    end = completion.timeline.periods.end_of(awaited[-1])
    return times.LATEST if end is None else end * times.SECOND


shared_completion = lru_cache(maxsize=1_024)(Completion)  # Equal ones are one object, which is quick to hash.
