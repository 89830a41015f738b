"""Which partitions of a producer lead to one that waits. Mappers go one way only, so keys are guessed and tried."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, permutations, product

from streamer import limits
from streamer.definitions.mappers import KeyRefused, PartitionMapper, ProductMapper, RollupMapper, SegmentWindow
from streamer.definitions.mappers.targets import Period
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.timelines import Timeline, declared_keys
from streamer.engine.partition.waking import peek
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState

_MOST_GUESSES = 10 * limits.ROLLUP_MEMBERS
_ZONE_MARGIN = 26 * 3600  # seconds; a key without an offset is read in the reader's zone
_BETWEEN_NAMES = re.compile(r", | \(|\)$| of ")  # in a member's words, such as `eu (2026-04-23T03)`


def awaited_keys(trigger: TriggerState, key: str, name: str, producer: Plan, known: Iterable[str]) -> list[str]:
    """The producer's keys whose events this partition still lacks for the operand. `known` are some that it has."""
    operand = trigger.plan.operands[name]
    period, present = _progress(trigger, key, name)
    timeline, declared = producer.timeline, producer.partition_by and declared_keys(producer.partition_by)
    guesses: Iterable[str]
    if timeline and trigger.plan.timeline:
        lines = {timeline.line_of(each) for each in (() if timeline.is_declared else known)}
        guesses = _by_time(trigger.plan.timeline, _own_keys(operand, key), operand, timeline, lines)
    else:
        guesses = declared or chain(_by_name(operand, key, period, present), known)
    possible = (
        each
        for each in islice(guesses, _MOST_GUESSES)
        if not (producer.is_before_first(each) or (timeline and timeline.start_of(each) is None))
    )
    return _leading_to(key, operand, present, possible)


def lacking_keys(trigger: TriggerState, key: str, name: str) -> list[str]:
    """Like `awaited_keys`, where no producer says what keys look like. It may not find them all."""
    operand = trigger.plan.operands[name]
    period, present = _progress(trigger, key, name)
    return _leading_to(key, operand, present, islice(_by_name(operand, key, period, present), _MOST_GUESSES))


def _progress(trigger: TriggerState, key: str, name: str) -> tuple[Period | None, frozenset[int]]:
    _, period, present = trigger.inputs[name].standing(trigger, peek(trigger, key) or Partition(key))
    return period, present


def _own_keys(operand: Operand, key: str) -> list[str]:
    return operand.shifted.keys_awaited(key) if operand.shifted else [key]


def _leading_to(key: str, operand: Operand, present: frozenset[int], guesses: Iterable[str]) -> list[str]:
    assert operand.keys is not None
    found: dict[str, None] = {}
    for guess in guesses:
        with suppress(KeyRefused):
            for target in operand.keys.map(guess):
                if target.key == key and not (target.members and present.issuperset(target.members)):
                    found[guess] = None
    return list(found)


def _by_name(operand: Operand, key: str, period: Period | None, present: frozenset[int]) -> Iterator[str]:
    """The partition's own key, or its members' names in place of the segments that are rolled up."""
    mapper = operand.mapper
    if not (period and mapper and mapper.is_rollup):
        yield from (_with_names(mapper, each, {}) for each in _own_keys(operand, key))
        return
    parts = mapper.mappers if isinstance(mapper, ProductMapper) else [mapper]
    rolled = [place for place, part in enumerate(parts) if part.is_rollup]
    own_keys = _own_keys(operand, key)
    for words in (each for member in sorted(period.members - present) for each in period.describe([member])):
        names = list(filter(None, _BETWEEN_NAMES.split(words))) if len(rolled) > 1 or operand.shifted else [words]
        for own, chosen in product(own_keys, permutations(names, len(rolled))):
            yield _with_names(mapper, own, dict(zip(rolled, chosen, strict=True)))


def _with_names(mapper: PartitionMapper | None, key: str, names: Mapping[int, str]) -> str:
    """A segment that the mapper adds is left out, since no event has it."""
    if not isinstance(mapper, ProductMapper):
        return names.get(0, key)
    segments = enumerate(zip(mapper.mappers, key.split(mapper.delimiter, len(mapper.mappers) - 1), strict=False))
    return mapper.delimiter.join(names.get(place, own) for place, (part, own) in segments if part.takes_segment)


def _by_time(
    ours: Timeline, keys: list[str], operand: Operand, theirs: Timeline, lines: set[tuple[str, ...]]
) -> Iterator[str]:
    spans = [(start, ours.end_of(key) or start) for key in keys if (start := ours.start_of(key)) is not None]
    if not spans or operand.mapper is None:
        return
    # A fan-out reaches as many periods from the key that it is given.
    reach = (spans[0][1] - spans[0][0]) * (operand.mapper.key_limit - 1) + _ZONE_MARGIN
    first, last = min(start for start, _ in spans) - reach, max(end for _, end in spans) + reach
    choices = (*theirs.before, *theirs.after)
    values = (*ours.line_of(keys[0]), *_rolled_up_segments(operand.mapper))
    lines = {*lines, *islice(product(*(each or values for each in choices)), _MOST_GUESSES)}
    in_order, split, start = sorted(lines), len(theirs.before), theirs.periods.containing(first)
    while start is not None and start <= last:
        time = theirs.periods.name_of(start)
        yield from (theirs.delimiter.join([*line[:split], time, *line[split:]]) for line in in_order)
        start = theirs.periods.step(start, 1)


def _rolled_up_segments(mapper: PartitionMapper) -> Iterator[str]:
    for part in mapper.mappers if isinstance(mapper, ProductMapper) else ():
        if isinstance(part, RollupMapper) and isinstance(part.window, SegmentWindow):
            yield from part.window.segments
