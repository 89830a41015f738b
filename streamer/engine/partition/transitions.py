"""The only code that changes a partition.

             arrive             met              open
    idle  ----------> waiting ------->  ready  -------> queued
      ^                 |  ^              |  ^----------- |
      |                 |  | unmet, fire  |      hold     |
      |      empty      |  +--------------+---------------+
      +-----------------+-----------------+---------------+

- idle: no news waits. It may have history and remember runs. After 30 quiet days it settles, and is packed.
- waiting: something has arrived, but the condition does not hold. Past the deadline it is marked `overdue`.
- ready: the condition holds, or a deadline fires it anyway. A gate of its own, such as `debounce`, may hold it.
- queued: only the trigger's gates, and the partitions that were ready before it, are in its way.
"""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable
from itertools import chain, islice
from operator import attrgetter

from streamer import limits
from streamer.definitions.mappers.targets import Target
from streamer.engine import readiness
from streamer.engine.history import forget_history, note_run
from streamer.engine.partition.memory import (
    drop_unused_periods,
    is_in_use,
    progress_of,
    recount,
    remember,
    shelve_ids,
    supersede,
)
from streamer.engine.runs import emit_run
from streamer.engine.seen_ids import CHUNK_BYTES
from streamer.engine.state import NO_MEMBERS, Arrival, Partition, PastRuns, State
from streamer.engine.trigger import Draft, TriggerState
from streamer.wording import counted

TRANSITIONS: dict[str, dict[State, State]] = {
    "arrive": {"idle": "waiting", "waiting": "waiting", "ready": "ready", "queued": "queued"},
    "met": {"waiting": "ready"},
    "open": {"ready": "queued"},
    # A gate of its own has closed, as a new event starts a debounce afresh; or it goes to the back of the queue.
    "hold": {"queued": "ready"},
    # The definition has changed, or what met it was retracted.
    "unmet": {"ready": "waiting", "queued": "waiting"},
    # The run has left something waiting, as it does a later tick. One that takes everything is `empty`.
    "fire": {"ready": "waiting", "queued": "waiting"},
    # The last arrival was consumed, expired or dropped.
    "empty": {"waiting": "idle", "ready": "idle", "queued": "idle"},
}
"""By cause, each state that it can happen in, and the state that follows."""

_BY_ARRIVAL = attrgetter("at", "sequence")  # News that is moved or given back has a later number than its time.


def arrive(trigger: TriggerState, partition: Partition, arrival: Arrival, target: Target, digest: bytes = b"") -> bool:
    """An event has the `digest` of its id. The caller then calls `settle`.

    Returns True if that can be left out: the partition waits as it did, for a period that is still short.
    """
    journal, key, operand, (_, period, members) = trigger.context.journal, partition.key, arrival.operand, target
    arrivals, is_short = partition.waiting.get(operand), False
    if not partition.waiting:
        trigger.idle.pop(key, None)
        trigger.waiting[key] = partition
        partition.state = TRANSITIONS["arrive"][partition.state]
    partition.touched_at = trigger.context.now
    if digest:
        partition.ids += digest
        if arrival.at > partition.last_event_at:
            partition.last_event_at = arrival.at
        if len(partition.ids) >= CHUNK_BYTES:
            shelve_ids(trigger, partition)
    if period is not None:
        arrival.anchor, arrival.members = period.anchor, members
        progress = partition.rollups.get((operand, period.anchor)) if partition.rollups else None
        if progress is None or progress.period is not period:
            progress = progress_of(partition, operand, period)
        progress.add(members)
        # An operand's first arrival starts its timers, and so does the first that is not of an earlier period.
        if arrivals and partition.state == "waiting" and not partition.doubts:
            is_short = len(progress.present) < period.needed and period.own.isdisjoint(members)
    if partition.known or partition.doubts:
        supersede(partition, operand, members or NO_MEMBERS)
    if arrival.shared:
        journal.share(trigger.id, key, arrival, arrival.shared)
    else:
        journal.keep(trigger.id, key, arrival)
    journal.triggers.add(trigger.id)  # As `changed` does, but this is the hot path.
    journal.partitions[trigger.id, key] = partition
    if arrivals:
        arrivals.append(arrival)
        if len(arrivals) > limits.RUN_EVENTS and digest and not trigger.plan.max_events:
            _shed_body(trigger, partition, operand)
    else:
        partition.waiting[operand] = [arrival]  # Appending would make room for four.
    return is_short


def _shed_body(trigger: TriggerState, partition: Partition, operand: str) -> None:
    """The event that no run could list any more keeps only what readiness needs, so a long wait takes no more room."""
    journal, arrivals = trigger.context.journal, partition.waiting[operand]
    oldest, unlisted = arrivals[0], arrivals[-limits.RUN_EVENTS - 1]
    progress = partition.rollups[operand, unlisted.anchor] if partition.rollups and unlisted.members else None
    is_needed = progress is not None and any(progress.waiting[member] == 1 for member in unlisted.members)
    if unlisted is oldest or is_needed or trigger.plan.operands[operand].expire_after is not None:
        unlisted.id, unlisted.source, unlisted.extra = "", None, ""
        journal.keep(trigger.id, partition.key, unlisted)
        return
    del arrivals[-limits.RUN_EVENTS - 1]
    if progress is not None:
        progress.remove(unlisted.members)
    oldest.count, oldest.last_at = oldest.count + unlisted.count, unlisted.last_at
    journal.drop(trigger.id, partition.key, [unlisted])
    journal.keep(trigger.id, partition.key, oldest)


def touch(trigger: TriggerState, partition: Partition) -> None:
    """Start its `retention` afresh."""
    partition.touched_at = trigger.context.now
    trigger.changed(partition)


def take(trigger: TriggerState, partition: Partition, operand: str, count: int | None = None) -> list[Arrival]:
    """Remove an operand's oldest arrivals, or all of them. The rollups still count them, until `recount`."""
    arrivals = partition.waiting[operand]
    if count is None or count >= len(arrivals):
        del partition.waiting[operand]
        taken = arrivals if isinstance(arrivals, list) else list(arrivals)
    else:
        if isinstance(arrivals, list):  # Taking a list's first item moves all the others.
            arrivals = partition.waiting[operand] = deque(arrivals)
        taken = [arrivals.popleft() for _ in range(count)]
    return _taken(trigger, partition, taken)


def _taken(trigger: TriggerState, partition: Partition, taken: list[Arrival]) -> list[Arrival]:
    trigger.context.journal.drop(trigger.id, partition.key, taken)
    if not partition.waiting:
        partition.waiting.clear()  # An emptied dict keeps its table.
        trigger.idle[partition.key] = trigger.waiting.pop(partition.key)
        _leave(trigger, partition, "empty")
    trigger.changed(partition)
    return taken


def withdraw_oldest(trigger: TriggerState, partition: Partition, operand: str) -> Arrival:
    """It will not be consumed, so its members no longer count."""
    (arrival,) = take(trigger, partition, operand, 1)
    if arrival.members and partition.rollups:
        progress = partition.rollups[operand, arrival.anchor]
        progress.remove(arrival.members)
        progress.refresh(arrival.members, trigger.remembers, partition.known_of(operand), partition.doubts_of(operand))
        if not is_in_use(partition, operand, progress):
            del partition.rollups[operand, arrival.anchor]
    return arrival


def drop_arrivals(
    trigger: TriggerState, partition: Partition, operand: str, is_meant: Callable[[Arrival], bool]
) -> list[Arrival]:
    """The rollups still count them, until `recount`."""
    arrivals = partition.waiting.get(operand, ())
    dropped = list(filter(is_meant, arrivals))
    if len(dropped) < len(arrivals):
        partition.waiting[operand] = [each for each in arrivals if not is_meant(each)]
        _taken(trigger, partition, dropped)
    elif dropped:
        take(trigger, partition, operand)
    return dropped


def drop_waiting(trigger: TriggerState, partition: Partition) -> None:
    for operand in list(partition.waiting):
        take(trigger, partition, operand)
    recount(trigger, partition)
    drop_unused_periods(trigger, partition)


def forget(trigger: TriggerState, partition: Partition) -> None:
    for operand in list(partition.waiting):
        take(trigger, partition, operand)
    del trigger.idle[partition.key]
    if partition.history:
        forget_history(trigger, partition.key, partition.history)
    journal, place = trigger.context.journal, (trigger.id, partition.key)
    for number in partition.earlier_ids.numbers if partition.earlier_ids else ():
        journal.ids[trigger.id, number, partition.key] = None
    trigger.changed()
    journal.partitions[place] = None
    if place in journal.unstored:
        del journal.partitions[place]


def mark_overdue(trigger: TriggerState, partition: Partition, overdue: bool) -> None:
    if partition.overdue != overdue:
        partition.overdue = overdue
        trigger.overdue += 1 if overdue else -1
        trigger.changed(partition)


def _leave(trigger: TriggerState, partition: Partition, cause: str) -> None:
    """For the causes after which it is not ready. Only `unmet` keeps it overdue: the same wait goes on."""
    if partition.state == "queued":
        trigger.queued -= 1
    partition.state = TRANSITIONS[cause][partition.state]
    partition.ready_at = partition.ready_order = 0
    if trigger.links.stirred is not None:
        trigger.links.stirred.add(partition.key)
    if trigger.ahead:
        trigger.ahead.discard(partition.key)
    if partition.overdue and cause != "unmet":
        mark_overdue(trigger, partition, False)


def settle(trigger: TriggerState, partition: Partition, *, at_once: bool = False) -> None:
    """Follow a change through to the state that it leads to.

    With `at_once`, after `arrive`, it fires here if nothing holds it back. Timers leave that to the queue, which
    keeps the order.
    """
    plan, context = trigger.plan, trigger.context
    holds = partition.state != "idle" and plan.condition.holds(readiness.met(trigger, partition))
    if holds and partition.doubts:
        holds = readiness.has_sound_news(partition)
    if partition.overdue and (holds or readiness.deadline_start(trigger, partition) is None):
        mark_overdue(trigger, partition, False)
    if holds or (partition.overdue and plan.deadline_fires):
        if partition.state == "waiting":
            partition.state = TRANSITIONS["met"][partition.state]
            partition.ready_at, partition.ready_order = context.now, context.next_number()
            if not at_once:  # Otherwise an arrival has just changed it.
                trigger.changed(partition)
            if trigger.links.stirred is not None:
                trigger.links.stirred.add(partition.key)
        is_first = at_once and trigger.fires_at_once and not trigger.queued
        is_free = is_first and not (trigger.partition_gates and readiness.own_holds(trigger, partition))
        if is_free and readiness.opens_at(trigger) == context.now:
            fire(trigger, partition)
            if partition.waiting:
                settle(trigger, partition)
    elif partition.ready_order:
        _leave(trigger, partition, "unmet")
        trigger.changed(partition)
    elif partition.waiting and trigger.waits_for_ever:
        return
    index(trigger, partition)


def index(trigger: TriggerState, partition: Partition) -> None:
    """Put it in the queue, or under a timer."""
    if partition.ready_order:
        is_held = bool(readiness.own_holds(trigger, partition))
        if partition.state == "ready" and not is_held:
            enqueue(trigger, partition)
        elif is_held:
            _unqueue(trigger, partition)
    if trigger.has_offsets:
        _note_if_ahead(trigger, partition)
    if dues := readiness.dues(trigger, partition):
        at, phase = min(dues) if dues[1:] else dues[0]
        partition.timer = trigger.context.timers.set(partition.timer, (at, phase, trigger.id, partition.key))


def enqueue(trigger: TriggerState, partition: Partition) -> None:
    partition.state = TRANSITIONS["open"][partition.state]
    heapq.heappush(trigger.queue, (trigger.plan.place_of(partition.key), partition.ready_order, partition.key))
    trigger.queued += 1
    if trigger.is_linked:
        trigger.changed(partition)


def reorder_queue(trigger: TriggerState) -> None:
    """After a new definition, whose `order` or periods may be others."""
    trigger.queue = sorted((trigger.plan.place_of(key), order, key) for _, order, key in trigger.queue)


def _unqueue(trigger: TriggerState, partition: Partition) -> None:
    if partition.state == "queued":
        partition.state = TRANSITIONS["hold"][partition.state]
        trigger.queued -= 1
        if trigger.is_linked:
            trigger.changed(partition)


def requeue(trigger: TriggerState, partition: Partition) -> None:
    """It stays ready, and goes behind those that are ready now."""
    _unqueue(trigger, partition)
    partition.ready_order = trigger.context.next_number()
    trigger.changed(partition)
    index(trigger, partition)


def _note_if_ahead(trigger: TriggerState, partition: Partition) -> None:
    end = readiness.early_until(trigger, partition) if partition.state == "waiting" else None
    if (is_ahead := end is not None and end > trigger.context.now) != (partition.key in trigger.ahead):
        (trigger.ahead.add if is_ahead else trigger.ahead.remove)(partition.key)
        trigger.changed()


def fire(trigger: TriggerState, partition: Partition) -> None:
    """Emit the run, and consume what it is for. The caller then calls `settle`."""
    emit_run(trigger, consume(trigger, partition))
    runs = trigger.runs
    runs.unfinished[runs.count], runs.pending[runs.count] = (partition.key,), trigger.context.now
    partition.history = partition.history or PastRuns()  # As `launch` does, but this is the hot path.
    note_run(trigger, partition.key, partition.history)
    if partition.waiting:
        drop_if_closed(trigger, partition)


def consume(trigger: TriggerState, partition: Partition) -> Draft:
    is_overdue, most = partition.overdue, trigger.plan.max_events
    run = Draft("assets", partition.key, [], partition.logical_date)
    if is_overdue:
        run.missing = readiness.missing(trigger, partition)
    if most:
        sound = (some for name, some in partition.waiting.items() if is_overdue or not partition.doubts_of(name))
        oldest = sorted(each.sequence for some in sound for each in islice(some, most))
        run.last_sequence = oldest[:most][-1]
    arrived = list(partition.waiting)
    for each in trigger.particular_inputs:
        each.consume(trigger, partition, run)
    if trigger.particular_inputs or most or partition.doubts:
        for name in arrived:
            if (each := trigger.inputs[name]).is_plain:
                each.consume(trigger, partition, run)
    elif arrived:  # The usual run, which takes everything.
        run.events = list(chain.from_iterable(partition.waiting.values()))
        partition.waiting.clear()
        _taken(trigger, partition, run.events)
    run.events.sort(key=_BY_ARRIVAL)
    if is_overdue:
        run.reason = "deadline"
    if partition.key:
        run.revision = partition.revision = partition.revision + 1
        partition.logical_date = run.logical_date
    if partition.doubts and partition.waiting:
        arrived = [name for name in arrived if not (name in partition.waiting and partition.doubts_of(name))]
    if not run.leaves_events:
        remember(trigger, partition, arrived)
    partition.fired_at = trigger.context.now
    if most and partition.waiting and trigger.plan.condition.holds(readiness.met(trigger, partition)):
        requeue(trigger, partition)
    elif partition.waiting:
        _leave(trigger, partition, "fire")
    return run


def consume_by_hand(trigger: TriggerState, partition: Partition) -> None:
    """All that waits, as a run would, but there is none."""
    arrived = list(partition.waiting)
    for operand in arrived:
        take(trigger, partition, operand)
    remember(trigger, partition, arrived)
    touch(trigger, partition)


def drop_if_closed(trigger: TriggerState, partition: Partition) -> None:
    for name in list(partition.waiting) if readiness.is_closed(trigger, partition) else ():
        left = counted(len(take(trigger, partition, name)), f"further {trigger.inputs[name].noun}")
        trigger.notify("missed", partition.key, f"{left} for this partition will not fire, because on_repeat is ignore")
