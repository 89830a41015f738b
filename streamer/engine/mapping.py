"""Which partitions a key counts for, under a plan."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from streamer.definitions.mappers import FixedKeyMapper
from streamer.definitions.mappers.targets import KeyRefused, Target
from streamer.definitions.offsets import ShiftedMapper
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.timelines import Timeline
from streamer.definitions.where import find_field
from streamer.engine.state import UNPARTITIONED

WHOLE = (Target(UNPARTITIONED),)

_TARGETS_A_STEP = 1_000


def targets_for(plan: Plan, name: str, key: str | None) -> tuple[Target, ...]:
    """None at all for a key that the operand's mapper refuses."""
    operand = plan.operands[name]
    if (mapper := operand.keys) is None:
        return WHOLE
    if key is None:
        return (Target(mapper.downstream_key),) if isinstance(mapper, FixedKeyMapper) else ()
    try:
        return map_key(plan, operand, key)
    except KeyRefused:
        return ()


def map_key(plan: Plan, operand: Operand, key: str) -> tuple[Target, ...]:
    """For an operand that has a mapper. Raises KeyRefused."""
    if operand.shifted:
        return _shifted_targets(operand.shifted, key, plan.timeline, plan.first_start)
    assert operand.mapper is not None
    targets = operand.mapper.map(key)
    return targets if plan.first_start is None else _from_first(targets, plan.timeline, plan.first_start)


@lru_cache(maxsize=128)  # It is small, since an entry may have a thousand targets.
def _shifted_targets(
    shifted: ShiftedMapper, key: str, timeline: Timeline | None, first: int | None
) -> tuple[Target, ...]:
    return _from_first(shifted.map(key), timeline, first)


def _from_first(targets: tuple[Target, ...], timeline: Timeline | None, first: int | None) -> tuple[Target, ...]:
    if timeline is None or first is None:
        return targets
    return tuple(each for each in targets if not timeline.is_before(each.key, first))


def key_in_extra(extra: Mapping[str, Any], field: str) -> object:
    """For `key_from`. Whatever is not text is no key."""
    value = find_field(extra, field)
    return str(int(value)) if type(value) is int or (type(value) is float and value.is_integer()) else value


def keys_a_step(operand: Operand) -> int:
    """How many of its keys a shard can take at once, and still soon come to its other triggers."""
    targets = (operand.mapper.key_limit if operand.mapper else 1) * len(operand.offsets or [0])
    return max(_TARGETS_A_STEP // targets, 1)
