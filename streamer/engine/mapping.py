"""Which partitions a key counts for, under a plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamer.definitions.mappers import FixedKeyMapper
from streamer.definitions.mappers.targets import KeyRefused, Target
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.where import find_field
from streamer.engine.state import UNPARTITIONED

WHOLE = (Target(UNPARTITIONED),)

_TARGETS_A_STEP = 1_000


def targets_for(plan: Plan, name: str, key: str | None) -> tuple[Target, ...]:
    """None at all for a key that the operand's mapper refuses."""
    mapper = plan.operands[name].keys
    if mapper is None:
        return WHOLE
    if key is None:
        return (Target(mapper.downstream_key),) if isinstance(mapper, FixedKeyMapper) else ()
    try:
        targets = mapper.map(key)
    except KeyRefused:
        return ()
    return tuple(each for each in targets if not plan.is_before_first(each.key)) if plan.first_partition else targets


def key_in_extra(extra: Mapping[str, Any], field: str) -> object:
    """For `key_from`. Whatever is not text is no key."""
    value = find_field(extra, field)
    return str(int(value)) if type(value) is int or (type(value) is float and value.is_integer()) else value


def keys_a_step(operand: Operand) -> int:
    """How many of its keys a shard can take at once, and still soon come to its other triggers."""
    targets = (operand.mapper.key_limit if operand.mapper else 1) * len(operand.offsets or [0])
    return max(_TARGETS_A_STEP // targets, 1)
