"""`offsets`: a partition waits for other periods than its own."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby, pairwise

from streamer import limits
from streamer.definitions import forms
from streamer.definitions.mappers import KeyRefused, PartitionMapper, Period, Target
from streamer.definitions.mappers.time_periods import MOST_DESCRIBED
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form
from streamer.definitions.timelines import Timeline
from streamer.definitions.values import read_each, read_items, read_mapping, shown

_OFFSET = forms.whole_number(-limits.FARTHEST_OFFSET, limits.FARTHEST_OFFSET)
_SPREAD = 0x9E3779B97F4A7C15  # Any large odd number would do, but it is part of the stored format.


def _read_offsets(value: object, what: str) -> tuple[int, ...]:
    offsets: Collection[int]
    if isinstance(value, Mapping):
        read_mapping(value, what, ("from", "to"), ("from", "to"))
        first, last = (_OFFSET.read(value[end], f"`{end}` in {what}") for end in ("from", "to"))
        if last < first:
            raise Invalid(f"{what} runs backwards, so it is empty; write {{from: {last}, to: {first}}}")
        offsets = range(first, last + 1)
    elif isinstance(value, str | int | float):
        offsets = [_OFFSET.read(value, what)]
    else:
        offsets = set(read_each(_OFFSET.read, read_items(value, what)[: limits.OFFSETS + 1], f"each of {what}"))
    if not offsets:
        raise Invalid(f"{what} is empty; list at least one, or leave it out")
    if len(offsets) > limits.OFFSETS or (isinstance(value, list | tuple) and len(value) > limits.OFFSETS):
        raise Invalid(f"there are more than {limits.OFFSETS:,} {what}, which is the limit; use a coarser mapper")
    return () if set(offsets) == {0} else tuple(sorted(offsets))


def _write_offsets(offsets: tuple[int, ...]) -> object:
    is_range = len(offsets) > 2 and offsets[-1] - offsets[0] == len(offsets) - 1
    return {"from": offsets[0], "to": offsets[-1]} if is_range else list(offsets)


_RANGE = {"type": "object", "properties": dict.fromkeys(("from", "to"), _OFFSET.schema), "additionalProperties": False}
OFFSETS = Form(
    _read_offsets,
    {"anyOf": [_OFFSET.schema, forms.list_schema(_OFFSET.schema), _RANGE | {"required": ["from", "to"]}]},
    _write_offsets,
)


@dataclass(frozen=True, eq=False)
class ShiftedMapper:
    """It answers as a rollup's mapper does, so that the engine counts its periods as members."""

    mapper: PartitionMapper
    timeline: Timeline
    offsets: tuple[int, ...]
    first: int | None
    """The start of the first period that is waited for."""

    def map(self, key: str) -> tuple[Target, ...]:
        """Oldest first. Raises KeyRefused."""
        found: dict[tuple[int, str], tuple[int, ...]] = {}
        for target in self.mapper.map(key):
            start = self.timeline.start_of(target.key)
            if start is None:
                raise KeyRefused(f"{shown(target.key)} is not the key of any of the schedule's ticks")
            if self._is_too_early(start):
                continue
            members = tuple(_member(start, each) for each in target.members) if target.period else (start,)
            for reader in self._walk(start, -1):
                # A week counts for two months, and a partition may wait for both.
                place = reader, self.timeline.moved(target.key, reader)
                found[place] = found.get(place, ()) + members
        return tuple(Target(moved, self.period_for(moved), members) for (_, moved), members in sorted(found.items()))

    def period_for(self, mapped_key: str) -> Period | None:
        """All the periods that the partition waits for, as one."""
        return _span(self, mapped_key)

    def keys_awaited(self, mapped_key: str) -> list[str]:
        """As the mapper alone would write them."""
        start = self.timeline.start_of(mapped_key)
        return [] if start is None else [self.timeline.moved(mapped_key, each) for each in self._walk(start, 1)]

    def starts_awaited(self, start: int) -> list[int]:
        return self._walk(start, 1)

    def members_in(self, mapped_key: str, start: int) -> frozenset[int]:
        """The partition's members that are of one of the periods that it waits for."""
        if not self.mapper.is_rollup:
            return frozenset([start])
        period = self.mapper.period_for(self.timeline.moved(mapped_key, start))
        return frozenset(_member(start, each) for each in (period.members if period else ()))

    def _is_too_early(self, start: int) -> bool:
        return self.first is not None and start < self.first

    def _walk(self, start: int, sign: int) -> list[int]:
        """The periods that a partition waits for or, with a `sign` of -1, the partitions that wait for a period."""
        starts = self.timeline.periods.walk(start, (sign * offset for offset in self.offsets))
        return [each for each in starts if sign < 0 or not self._is_too_early(each)]

    def _describe_periods(self, starts: list[int], chosen: Collection[int]) -> list[str]:
        periods, wanted = self.timeline.periods, set(chosen)
        runs = [[start] for start in starts[:1] if start in wanted]
        for earlier, start in pairwise(starts):
            if start in wanted and earlier in wanted and periods.step(earlier, 1) == start:
                runs[-1].append(start)
            elif start in wanted:
                runs.append([start])
        names = (map(periods.name_of, sorted({run[0], run[-1]})) for run in runs[:MOST_DESCRIBED])
        left_out = sum(map(len, runs[MOST_DESCRIBED:]))
        return [*map(" to ".join, names), *([f"and {left_out:,} more"] if left_out else [])]


def _member(start: int, member: int) -> int:
    """A rollup's segments are the same in every period, so the period is mixed in."""
    return (start * _SPREAD + member) % 2**61


@lru_cache(maxsize=4_096)
def _span(offsets: ShiftedMapper, key: str) -> Period | None:
    anchor = offsets.timeline.start_of(key)
    if anchor is None:
        return None
    starts = offsets._walk(anchor, 1)
    if not offsets.mapper.is_rollup:
        describe = partial(offsets._describe_periods, starts)
        return Period(anchor, frozenset(starts), len(starts), describe, (), frozenset(s for s in starts if s >= anchor))
    periods = {start: offsets.mapper.period_for(offsets.timeline.moved(key, start)) for start in starts}
    rollups = {start: period for start, period in periods.items() if period and period.members}
    members = {start: frozenset(_member(start, each) for each in period.members) for start, period in rollups.items()}
    nothing = frozenset[int]()
    return Period(
        anchor,
        nothing.union(*members.values()),
        sum(period.needed for period in rollups.values()),
        partial(_describe_members, offsets, rollups),
        tuple(
            (frozenset(_member(start, each) for each in group) if period.parts else members[start], needed)
            for start, period in rollups.items()
            for group, needed in period.parts or [(period.members, period.needed)]
        ),
        nothing.union(*(each for start, each in members.items() if start >= anchor)),
    )


def _describe_members(offsets: ShiftedMapper, rollups: dict[int, Period], chosen: Collection[int]) -> list[str]:
    """Periods of which nothing has come are named whole."""
    wanted, words = set(chosen), []
    lacking = {
        start: [each for each in period.members if _member(start, each) in wanted] for start, period in rollups.items()
    }
    for is_whole, group in groupby(rollups, lambda start: len(lacking[start]) == len(rollups[start].members)):
        starts = list(group)
        if is_whole:
            words += offsets._describe_periods(starts, starts)
        else:
            name = offsets.timeline.periods.name_of
            parts = ((name(start), word) for start in starts for word in rollups[start].describe(lacking[start]))
            words += [word if period in word else f"{word} of {period}" for period, word in parts]
    return words if len(words) <= MOST_DESCRIBED else [*words[:MOST_DESCRIBED], "and more"]


shifted_mapper = lru_cache(maxsize=1_024)(ShiftedMapper)  # Equal ones share what is cached of their periods.
