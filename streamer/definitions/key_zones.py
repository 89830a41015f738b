"""Whether a trigger reads another's keys on the clock that wrote them."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from streamer.definitions import mappers
from streamer.definitions.localtime import DAY_SECONDS, Zone, wall_of
from streamer.definitions.mappers import PartitionMapper
from streamer.definitions.mappers.temporal import TemporalMapper
from streamer.definitions.periods import TickPeriods
from streamer.definitions.plan import Plan
from streamer.definitions.timelines import Timeline

_YEAR = range(wall_of(datetime(2026, 1, 1)), wall_of(datetime(2027, 1, 1)), DAY_SECONDS)


def misread_zone(reader: Plan, mapper: PartitionMapper, keys: Timeline) -> Zone | None:
    """The zone in which this mapper of `reader` takes these keys, if that is not theirs and they do not say so."""
    written, first = keys.periods, _reader_of_time(mapper, len(keys.before))
    own = reader.timeline.periods if reader.timeline else None
    read: Callable[[str], datetime]
    if isinstance(first, TemporalMapper):
        zone, read = first.timezone, first.parse
    elif isinstance(first, mappers.IdentityMapper) and isinstance(own, TickPeriods) and "H" in own.written.letters:
        zone, read = own.zone, own.read  # Ticks that name only a date may well be on another clock than their data.
    else:
        return None
    if _keep_same_time(zone, written.zone):
        return None
    try:
        return None if read(written.name_of(_YEAR[0])).tzinfo else zone
    except ValueError:  # It refuses them, which is another matter.
        return None


def _reader_of_time(mapper: PartitionMapper, place: int) -> PartitionMapper | None:
    """The first mapper that gets the segment at this place."""
    match mapper:
        case mappers.RollupMapper() | mappers.FanOutMapper():
            return _reader_of_time(mapper.upstream_mapper, place)
        case mappers.ChainMapper():
            keep_the_key = mappers.IdentityMapper | mappers.AllowedKeyMapper
            changes = (each for each in mapper.mappers if not isinstance(each, keep_the_key))
            return _reader_of_time(next(changes, mapper.mappers[0]), place)
        case mappers.ProductMapper():
            parts = [part for part in mapper.mappers if part.takes_segment]
            return _reader_of_time(parts[place], 0) if place < len(parts) else None
    return mapper


@lru_cache(maxsize=256)
def _keep_same_time(one: Zone, other: Zone) -> bool:
    return one is other or all(one.offset_at(second) == other.offset_at(second) for second in _YEAR)
