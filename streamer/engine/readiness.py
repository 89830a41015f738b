"""Questions about a partition: what is met, what holds it back, and what falls due. Nothing here changes it."""

from __future__ import annotations

import heapq
from collections.abc import Container

from streamer import limits
from streamer.engine.lateness import deadline_due, sla_due_for
from streamer.engine.state import NO_MEMBERS, UNPARTITIONED, Arrival, Partition
from streamer.engine.timers import Due, Phase
from streamer.engine.trigger import Held, TriggerState
from streamer.messages.statuses import FAILURES
from streamer.times import DAY, SECOND

QUIET = 30 * DAY
"""How long nothing must happen to a partition before it is settled."""
_ANY_PARTITION = Partition(UNPARTITIONED)


def met(trigger: TriggerState, partition: Partition) -> Container[str]:
    remembered = partition.consumed if trigger.remembers else ()
    if not (remembered or trigger.particular_inputs or partition.known or partition.doubts):
        return partition.waiting
    operands = {*partition.waiting, *remembered, *(partition.known or ())}
    if partition.doubts:
        operands.difference_update(partition.doubts)
    for each in trigger.particular_inputs:
        (operands.add if each.is_met(trigger, partition) else operands.discard)(each.name)
    return operands


def is_sound(arrival: Arrival, doubted: Container[int]) -> bool:
    return any(member not in doubted for member in arrival.members or NO_MEMBERS)


def has_sound_news(partition: Partition) -> bool:
    """News that is itself in doubt starts no run, even if the rest of the condition would do."""
    return any(is_sound(each, partition.doubts_of(name)) for name, some in partition.waiting.items() for each in some)


def missing(trigger: TriggerState, partition: Partition) -> list[str]:
    operands = met(trigger, partition)
    return sorted(name for name in trigger.inputs if name not in operands)


def no_room(trigger: TriggerState, key: str) -> str | None:
    if len(trigger.waiting) < limits.WAITING_PARTITIONS or key in trigger.waiting:
        return None
    return f"{limits.WAITING_PARTITIONS:,} partitions are waiting already; `clear` or `expire_after` makes room"


def is_closed(trigger: TriggerState, partition: Partition) -> bool:
    """It has fired, and will not again unless what it used is retracted."""
    history = partition.history
    if trigger.plan.on_repeat != "ignore" or (history and history.retracted):
        return False
    return partition.revision > 0 or bool(history and history.by_hand and history.by_hand.is_done)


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
    by_hand = partition.history and partition.history.by_hand
    if first is None or not by_hand or first > by_hand.excused_at:
        return first
    arrivals = (each for waiting in partition.waiting.values() for each in waiting)
    return min((each.at for each in arrivals if each.at > by_hand.excused_at), default=None)


def next_expiry(trigger: TriggerState, partition: Partition) -> tuple[int, str] | None:
    """When, and for which operand."""
    soonest = None
    for name, arrivals in partition.waiting.items():
        if (lifetime := trigger.plan.operands[name].expire_after) is not None:
            expiry = (arrivals[0].last_at + lifetime, name)
            soonest = expiry if soonest is None else min(soonest, expiry)
    return soonest


def history_expiry(trigger: TriggerState, partition: Partition) -> int | None:
    """When the oldest of its history passes its operand's `expire_after`."""
    ends = (
        each.at + lifetime
        for name, known in (partition.known or {}).items()
        if (lifetime := trigger.plan.operands[name].expire_after)
        for each in known.values()
        if each.at
    )
    return min(ends, default=None)


def dues(trigger: TriggerState, partition: Partition) -> list[Due]:
    """All that will happen to it if nothing arrives. What is past is due now."""
    plan, now = trigger.plan, trigger.context.now
    if partition.state == "idle":
        if partition.known and (end := history_expiry(trigger, partition)) is not None:
            return [(max(end, now), Phase.EXPIRE)]
        return _settling(trigger, partition) if partition.key else []
    if partition.state == "queued":
        return []
    if partition.state == "ready":  # What is ready neither expires nor misses its deadline.
        return [(held.until, Phase.OPEN) for held in own_holds(trigger, partition) if held.until is not None]
    coming = []
    if trigger.has_offsets and (end := early_until(trigger, partition)) is not None and end > now:
        coming.append((end, Phase.OPEN))
    if partition.known and (end := history_expiry(trigger, partition)) is not None:
        coming.append((max(end, now), Phase.EXPIRE))
    if expiry := next_expiry(trigger, partition):
        coming.append((max(expiry[0], now), Phase.EXPIRE))
    # A pause stops the deadline, which starts afresh on resuming. What seems late may be in the history still to come.
    if plan.deadline and not partition.overdue and trigger.paused_at is None and trigger.recall is None:
        start = deadline_start(trigger, partition)
        if start is not None:
            passes_at = deadline_due(plan, partition.key, max(start, trigger.resumed_at))
            coming.append((max(passes_at, now), Phase.DEADLINE))
    return coming


def will_forget(trigger: TriggerState, partition: Partition) -> bool:
    """Under `retention`, unless it has not fired and still needs its history. Otherwise it is only packed."""
    if trigger.plan.retention is None:
        return False
    has_losses = trigger.complete_inputs and partition.versions  # Without them, its period would seem empty.
    return bool(partition.revision or not (partition.known or has_losses))


def _settling(trigger: TriggerState, partition: Partition) -> list[Due]:
    """A failure and a doubt stay as they are, for whoever comes to repair them."""
    plan, history, at = trigger.plan, partition.history, partition.touched_at
    if partition.doubts or (history and (history.status in FAILURES or (history.outputs and history.outputs.doubted))):
        return []
    quiet_at = (max(at, history.fired_at, history.reported_at) if history else at) + QUIET
    if plan.retention is None or not will_forget(trigger, partition):
        return [(max(quiet_at, trigger.context.now), Phase.FORGET)]
    at = max(at + plan.retention, quiet_at if history and history.unfinished else 0)
    if plan.sla and (checked_at := sla_due_for(plan, partition.key)) is not None:
        at = max(at, checked_at + 1)  # Its success is still to be checked.
    return [(max(at, trigger.context.now), Phase.FORGET)]


def own_members(partition: Partition, operand: str) -> frozenset[int]:
    """Under `offsets`, the waiting members that are not of an earlier period than the partition's."""
    for (name, _), progress in (partition.rollups or {}).items():
        if name == operand and progress.period:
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
        _, order, key = trigger.queue[0]
        partition = trigger.waiting.get(key)
        if partition is not None and partition.state == "queued" and partition.ready_order == order:
            return partition
        heapq.heappop(trigger.queue)
    return None
