"""Where in time a mapped key is, and which keys a period has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from math import prod

from streamer import limits
from streamer.definitions import mappers
from streamer.definitions.mappers import PartitionMapper
from streamer.definitions.mappers.temporal import TemporalMapper
from streamer.definitions.mappers.windows import TimeWindow
from streamer.definitions.periods import GrainPeriods, Periods, TickPeriods
from streamer.definitions.schedules import CronPartitionTimetable

ANY_SEGMENT = "*"
"""Stands in a key for a segment whose values are not declared."""

_Choices = tuple[str, ...] | None
"""The values that a segment can have, if they are declared."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Keys that are a time, perhaps among other segments."""

    periods: Periods
    before: tuple[_Choices, ...] = ()
    after: tuple[_Choices, ...] = ()
    delimiter: str = ""

    def split(self, key: str) -> tuple[list[str], str, list[str]] | None:
        """The segments before the time, the time, and those after it."""
        if not (self.before or self.after):
            return [], key, []
        segments, first = key.split(self.delimiter), len(self.before)
        last = len(segments) - len(self.after)  # The time may itself hold the delimiter.
        return (segments[:first], self.delimiter.join(segments[first:last]), segments[last:]) if last > first else None

    def start_of(self, key: str) -> int | None:
        """In seconds. None for a key that is not on this timeline."""
        parts = self.split(key)
        return self.periods.start_of(parts[1]) if parts else None

    def is_before(self, key: str, second: int) -> bool:
        return (start := self.start_of(key)) is not None and start < second

    def end_of(self, key: str) -> int | None:
        return _end_of(self, key)

    def moved(self, key: str, start: int) -> str:
        """The key with the same segments in another period."""
        before, _, after = self.split(key) or ([], "", [])
        return self.delimiter.join([*before, self.periods.name_of(start), *after])

    def line_of(self, key: str) -> tuple[str, ...]:
        """Equal for keys that differ only in their time."""
        before, _, after = self.split(key) or ([], "", [])
        return (*before, *after)

    def key_in(self, line: Sequence[str], start: int) -> str:
        split = len(self.before)
        return self.delimiter.join([*line[:split], self.periods.name_of(start), *line[split:]])

    @property
    def is_declared(self) -> bool:
        return None not in (*self.before, *self.after)

    def keys_at(self, start: int) -> list[str]:
        choices = (*self.before, (self.periods.name_of(start),), *self.after)
        return [self.delimiter.join(each) for each in product(*(each or (ANY_SEGMENT,) for each in choices))]

    def summing_up(self, key: str) -> str:
        """The one of `keys_at` that stands for this key."""
        before, time, after = self.split(key) or ([], key, [])
        choices = (*self.before, (time,), *self.after)
        segments = zip((*before, time, *after), choices, strict=False)
        return self.delimiter.join(segment if declared else ANY_SEGMENT for segment, declared in segments)


@lru_cache(maxsize=4_096)
def _end_of(timeline: Timeline, key: str) -> int | None:
    start = timeline.start_of(key)
    return None if start is None else timeline.periods.end_of(start)


@lru_cache(maxsize=1_024)
def timeline_of(mapper: PartitionMapper) -> Timeline | None:
    """None unless its keys hold exactly one time, written so that it can be read back."""
    if isinstance(mapper, mappers.RollupMapper):
        return timeline_of(mapper.upstream_mapper)
    if isinstance(mapper, mappers.ChainMapper):
        return timeline_of(_last_change(mapper))
    if isinstance(mapper, mappers.ProductMapper):
        return _of_product(mapper)
    if isinstance(mapper, TemporalMapper):
        return _readable(GrainPeriods(mapper.grain, mapper.timezone, mapper.output_format))
    if isinstance(mapper, mappers.FanOutMapper) and isinstance(window := mapper.window, TimeWindow):
        assert isinstance(mapper.upstream_mapper, TemporalMapper)
        zone = mapper.upstream_mapper.timezone
        return _readable(GrainPeriods(window.member_grain, zone, mapper.member_format, window.includes))
    return None


@lru_cache(maxsize=1_024)
def timeline_of_ticks(schedule: CronPartitionTimetable) -> Timeline | None:
    return _readable(TickPeriods(schedule))


def joined(timelines: Iterable[Timeline | None]) -> Timeline | None:
    """The first, with the segments that any of the others declares."""
    if not (found := [each for each in timelines if each]):
        return None
    first, *others = found
    for other in () if first.is_declared else others:
        if (len(first.before), len(first.after)) == (len(other.before), len(other.after)):
            before, after = (
                tuple(own or theirs for own, theirs in zip(*sides, strict=True))
                for sides in ((first.before, other.before), (first.after, other.after))
            )
            first = _bounded(replace(first, before=before, after=after))
    return first


def declared_keys(mapper: PartitionMapper) -> _Choices:
    """All the keys that it can make, in order, if it lists them."""
    match mapper:
        case mappers.AllowedKeyMapper():
            return tuple(sorted(mapper.allowed_keys))
        case mappers.FixedKeyMapper():
            return (mapper.downstream_key,)
        case mappers.EachMapper() | mappers.FanOutMapper(window=mappers.SegmentWindow()):
            segments = mapper.segments if isinstance(mapper, mappers.EachMapper) else mapper.window.segments  # type: ignore[union-attr]
            return tuple(sorted(segments))
        case mappers.RollupMapper():
            return declared_keys(mapper.upstream_mapper)
        case mappers.ChainMapper():
            steps = (each for each in reversed(mapper.mappers) if not isinstance(each, mappers.IdentityMapper))
            return declared_keys(next(steps, mapper.mappers[0]))
        case mappers.ProductMapper():
            parts = [declared_keys(part) or () for part in mapper.mappers]
            if 0 < prod(map(len, parts)) <= limits.FAN_OUT_KEYS:
                return tuple(map(mapper.delimiter.join, product(*parts)))
    return None


def _last_change(chain: mappers.ChainMapper) -> PartitionMapper:
    keep_the_key = mappers.IdentityMapper | mappers.AllowedKeyMapper
    return next((each for each in reversed(chain.mappers) if not isinstance(each, keep_the_key)), chain.mappers[0])


def _of_product(mapper: mappers.ProductMapper) -> Timeline | None:
    timed = [(place, timeline) for place, part in enumerate(mapper.mappers) if (timeline := timeline_of(part))]
    if len(timed) != 1 or timed[0][1].delimiter:
        return None
    (place, timeline), choices = timed[0], tuple(map(declared_keys, mapper.mappers))
    return _bounded(Timeline(timeline.periods, choices[:place], choices[place + 1 :], mapper.delimiter))


def _bounded(timeline: Timeline) -> Timeline:
    """Too many combinations to go through in one step count as not declared."""
    if prod(len(each or "*") for each in (*timeline.before, *timeline.after)) <= limits.FAN_OUT_KEYS:
        return timeline
    return replace(timeline, before=(None,) * len(timeline.before), after=(None,) * len(timeline.after))


def _readable(periods: Periods) -> Timeline | None:
    return Timeline(periods) if periods.are_told_apart else None
