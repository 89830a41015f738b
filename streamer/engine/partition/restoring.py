"""Putting a partition together again from its stored records."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from streamer.engine import readiness
from streamer.engine.partition.transitions import enqueue, index
from streamer.engine.rollups import Progress
from streamer.engine.seen_ids import EarlierIds
from streamer.engine.state import Arrival, Partition, SharedArrival
from streamer.engine.timers import Phase
from streamer.engine.trigger import TriggerState


def restore_arrival(trigger: TriggerState, partition: Partition, arrival: Arrival) -> None:
    """Like `arrive`, for one that is stored already. They come in any order, until `restore_order`."""
    if not partition.waiting:
        trigger.waiting[partition.key] = trigger.idle.pop(partition.key)
        partition.state = "ready" if partition.ready_order else "waiting"
    if arrival.members:
        partition.rollups = partition.rollups or {}
        partition.rollups.setdefault((arrival.operand, arrival.anchor), Progress())
    if arrivals := partition.waiting.get(arrival.operand):
        arrivals.append(arrival)
    else:
        partition.waiting[arrival.operand] = [arrival]


def restore_shared(shared: Iterable[tuple[TriggerState, SharedArrival]]) -> None:
    """After the other arrivals."""
    triggers = set()
    for trigger, each in shared:
        triggers.add(trigger)
        for arrival, key in each.arrivals.items():
            restore_arrival(trigger, trigger.waiting.get(key) or trigger.idle[key], arrival)
    for trigger in triggers:  # These records are rewritten, so their order does not say which has waited longest.
        for partition in trigger.waiting.values():
            restore_order(partition)
        trigger.waiting = {each.key: each for each in sorted(trigger.waiting.values(), key=Partition.opened)}


def restore_order(partition: Partition) -> None:
    for arrivals in partition.waiting.values():
        if len(arrivals) > 1 and isinstance(arrivals, list):
            arrivals.sort(key=attrgetter("sequence"))


def restore_readiness(trigger: TriggerState, partition: Partition, was_queued: bool) -> None:
    """For a linked trigger, opening is a step that leaves notes, so a restore must not do it unseen."""
    if was_queued:
        enqueue(trigger, partition)
    elif readiness.own_holds(trigger, partition):
        index(trigger, partition)
    else:
        timer = (trigger.context.now, Phase.OPEN, trigger.id, partition.key)
        partition.timer = trigger.context.timers.set(None, timer)


def restore_ids(partition: Partition, number: int, digests: bytes) -> None:
    """They come oldest first."""
    partition.earlier_ids = partition.earlier_ids or EarlierIds(number)
    partition.earlier_ids.add(digests)
