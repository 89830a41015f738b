"""Questions about a partition: what is met, what holds it back, and what falls due. Nothing here changes it."""

from __future__ import annotations

import heapq
from collections.abc import Container

from streamer.definitions.offsets import Span
from streamer.engine.lateness import deadline_due, sla_due_for
from streamer.engine.state import UNPARTITIONED, Partition
from streamer.engine.timers import Due, Phase
from streamer.engine.trigger import Held, TriggerState
from streamer.times import SECOND

_ANY_PARTITION = Partition(UNPARTITIONED)


def met(trigger: TriggerState, partition: Partition) -> Container[str]:
    remembered = partition.consumed if trigger.remembers else ()
    if not (remembered or trigger.particular_inputs):
        return partition.waiting
    operands = {*partition.waiting, *remembered}
    for each in trigger.particular_inputs:
        (operands.add if each.is_met(trigger, partition) else operands.discard)(each.name)
    return operands


def missing(trigger: TriggerState, partition: Partition) -> list[str]:
    operands = met(trigger, partition)
    return sorted(name for name in trigger.inputs if name not in operands)


def is_closed(trigger: TriggerState, partition: Partition) -> bool:
    """It has fired, and never will again."""
    return partition.revision > 0 and trigger.plan.on_repeat == "ignore"


def trigger_holds(trigger: TriggerState) -> list[Held]:
    return [held for gate in trigger.gates if (held := gate.hold(trigger, _ANY_PARTITION))]


def own_holds(trigger: TriggerState, partition: Partition) -> list[Held]:
    holds = []
    for gate in trigger.partition_gates:  # A comprehension costs a call, several times an event.
        if held := gate.hold(trigger, partition):
            holds.append(held)
    return holds


def opens_at(trigger: TriggerState) -> int | None:
    """When the trigger's gates allow a run: now or later. None while that is not a matter of time."""
    latest = trigger.context.now
    for gate in trigger.gates:
        if held := gate.hold(trigger, _ANY_PARTITION):
            if held.until is None:
                return None
            latest = max(latest, held.until)
    return latest


def deadline_start(trigger: TriggerState, partition: Partition) -> int | None:
    if trigger.plan.deadline is None:
        return None
    first = None
    for name in partition.waiting:
        start = trigger.inputs[name].deadline_from(trigger, partition)
        if start is not None and (first is None or start < first):
            first = start
    return first


def next_expiry(trigger: TriggerState, partition: Partition) -> tuple[int, str] | None:
    """When, and for which operand."""
    soonest = None
    for name, arrivals in partition.waiting.items():
        if (lifetime := trigger.plan.operands[name].expire_after) is not None:
            expiry = (arrivals[0].last_at + lifetime, name)
            soonest = expiry if soonest is None else min(soonest, expiry)
    return soonest


def dues(trigger: TriggerState, partition: Partition) -> list[Due]:
    """All that will happen to it if nothing arrives. What is past is due now."""
    plan, now = trigger.plan, trigger.context.now
    if partition.state == "idle":
        return _forgetting(trigger, partition, partition.touched_at) if partition.key else []
    if partition.state == "queued":
        return []
    if partition.state == "ready":  # What is ready neither expires nor misses its deadline.
        return [(held.until, Phase.OPEN) for held in own_holds(trigger, partition) if held.until is not None]
    coming = []
    if trigger.has_offsets and (end := early_until(trigger, partition)) is not None:
        coming += [(end, Phase.OPEN)] if end > now else _forgetting(trigger, partition, max(end, partition.touched_at))
    if expiry := next_expiry(trigger, partition):
        coming.append((max(expiry[0], now), Phase.EXPIRE))
    # A pause stops the deadline, which starts afresh on resuming.
    if plan.deadline and not partition.overdue and trigger.paused_at is None:
        start = deadline_start(trigger, partition)
        if start is not None:
            passes_at = deadline_due(plan, partition.key, max(start, trigger.resumed_at))
            coming.append((max(passes_at, now), Phase.DEADLINE))
    return coming


def _forgetting(trigger: TriggerState, partition: Partition, since: int) -> list[Due]:
    plan = trigger.plan
    if plan.retention is None:
        return []
    at = since + plan.retention
    if plan.sla and (checked_at := sla_due_for(plan, partition.key)) is not None:
        at = max(at, checked_at + 1)  # Its success is still to be checked.
    return [(max(at, trigger.context.now), Phase.FORGET)]


def own_members(partition: Partition, operand: str) -> frozenset[int]:
    """Under `offsets`, the waiting members that are not of an earlier period than the partition's."""
    for (name, _), progress in (partition.rollups or {}).items():
        if name == operand and isinstance(progress.period, Span):
            return frozenset(each for each in progress.period.own if each in progress.waiting)
    return frozenset()


def early_until(trigger: TriggerState, partition: Partition) -> int | None:
    """When its period ends, if all that waits in it is of earlier periods. Its own may never come."""
    end = None
    for name in partition.waiting:
        shifted = trigger.plan.operands[name].shifted
        if shifted is None or own_members(partition, name):
            return None
        end = shifted.timeline.end_of(partition.key)
    return None if end is None else end * SECOND


def first_in_queue(trigger: TriggerState) -> Partition | None:
    while trigger.queue:
        order, key = trigger.queue[0]
        partition = trigger.waiting.get(key)
        if partition is not None and partition.state == "queued" and partition.ready_order == order:
            return partition
        heapq.heappop(trigger.queue)
    return None
