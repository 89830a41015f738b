"""The only code that changes a partition.

             arrive             met              open
    idle  ----------> waiting ------->  ready  -------> queued
      ^                 |  ^              |  ^----------- |
      |                 |  | unmet, fire  |      hold     |
      |      empty      |  +--------------+---------------+
      +-----------------+-----------------+---------------+

- idle: nothing waits. It may remember a run, until `retention` forgets it.
- waiting: something has arrived, but the condition does not hold. Past the deadline it is marked `overdue`.
- ready: the condition holds, or a deadline fires it anyway. A gate of its own, such as `debounce`, may hold it.
- queued: only the trigger's gates, and the partitions that were ready before it, are in its way.
"""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter

from streamer import limits
from streamer.definitions.mappers.targets import Period, Target
from streamer.engine import readiness
from streamer.engine.history import forget_history, note_run
from streamer.engine.rollups import Progress
from streamer.engine.runs import emit_run, has_room, merged
from streamer.engine.state import UNPARTITIONED, Arrival, Partition, PastRuns, State
from streamer.engine.timers import Phase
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

_SEEN_BYTES = limits.REMEMBERED_IDS * limits.ID_DIGEST_BYTES
_REMEMBERED_PERIODS = 2  # for each operand; a repeated hour is two periods with one key
_REMEMBERED_VERSIONS = 2 * limits.ROLLUP_MEMBERS
_BY_SEQUENCE = attrgetter("sequence")


def arrive(trigger: TriggerState, partition: Partition, arrival: Arrival, target: Target, digest: bytes = b"") -> None:
    """An event has the `digest` of its id. The caller then calls `settle`."""
    if not partition.waiting:
        trigger.idle.pop(partition.key, None)
        trigger.waiting[partition.key] = partition
    partition.state = TRANSITIONS["arrive"][partition.state]
    partition.touched_at = arrival.at
    if digest:
        partition.seen, partition.last_event_at = (partition.seen + digest)[-_SEEN_BYTES:], arrival.at
    if target.period is not None:
        arrival.anchor, arrival.members = target.period.anchor, target.members
        partition.rollups = partition.rollups or {}
        place = arrival.operand, arrival.anchor
        progress = partition.rollups.get(place) or partition.rollups.setdefault(place, Progress())
        progress.period = target.period
        progress.add(target.members)
    trigger.context.journal.keep(trigger.id, partition.key, arrival)
    trigger.changed(partition)
    if arrivals := partition.waiting.get(arrival.operand):
        arrivals.append(arrival)
        if digest and len(arrivals) > limits.RUN_EVENTS and not trigger.plan.max_events:
            _shed_body(trigger, partition, arrival.operand)
    else:
        partition.waiting[arrival.operand] = [arrival]  # Appending would make room for four.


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
        progress.remove(unlisted.members, remembers=False)
    oldest.count, oldest.last_at = oldest.count + unlisted.count, unlisted.last_at
    journal.drop(trigger.id, partition.key, unlisted)
    journal.keep(trigger.id, partition.key, oldest)


def touch(trigger: TriggerState, partition: Partition) -> None:
    """Start its `retention` afresh."""
    partition.touched_at = trigger.context.now
    trigger.changed(partition)


def set_version(trigger: TriggerState, partition: Partition, place: int, version: int | None) -> None:
    versions = partition.versions or {}
    versions.pop(place, None)
    if version is not None:
        versions[place] = version
    if len(versions) > _REMEMBERED_VERSIONS:
        del versions[next(iter(versions))]
    partition.versions = versions or None
    trigger.changed(partition)


def history_of(trigger: TriggerState, key: str) -> tuple[Partition, PastRuns]:
    """For a caller that will change the history. A partition that nothing has arrived for is made, and is idle."""
    if (partition := trigger.find(key)) is None:
        partition = trigger.idle[key] = Partition(key, touched_at=trigger.context.now)
        index(trigger, partition)
    partition.history = partition.history or PastRuns()
    trigger.changed(partition)
    return partition, partition.history


def mark_retracted(trigger: TriggerState, partition: Partition) -> None:
    history_of(trigger, partition.key)[1].retracted = True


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
    journal = trigger.context.journal
    for arrival in taken:
        journal.drop(trigger.id, partition.key, arrival)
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
        progress.remove(arrival.members, trigger.remembers)
        if not (progress.waiting or progress.consumed):
            del partition.rollups[operand, arrival.anchor]
    return arrival


def take_back(
    trigger: TriggerState, partition: Partition, operand: str, target: Target, is_meant: Callable[[Arrival], bool]
) -> list[Arrival] | None:
    """Drop the arrivals that are meant, and forget that a run used such. None if there was neither."""
    arrivals = partition.waiting.get(operand, ())
    dropped = list(filter(is_meant, arrivals))
    if len(dropped) < len(arrivals):
        partition.waiting[operand] = [each for each in arrivals if not is_meant(each)]
        _taken(trigger, partition, dropped)
    elif dropped:
        take(trigger, partition, operand)
    was_used = operand in partition.consumed
    partition.consumed = tuple(each for each in partition.consumed if each != operand)
    if target.period and (progress := (partition.rollups or {}).get((operand, target.period.anchor))):
        was_used = not progress.consumed.isdisjoint(target.members)
        progress.consumed.difference_update(target.members)
        recount(trigger, partition)
    trigger.changed(partition)
    return dropped if dropped or was_used else None


def rename_operands(trigger: TriggerState, partition: Partition, new_names: Mapping[str, str]) -> None:
    for operand in partition.waiting.keys() & new_names.keys():
        for arrival in partition.waiting[operand]:
            arrival.operand = new_names[operand]
            trigger.context.journal.keep(trigger.id, partition.key, arrival)
    partition.waiting = {new_names.get(name, name): each for name, each in partition.waiting.items()}
    partition.consumed = _in_order(frozenset(new_names.get(name, name) for name in partition.consumed))
    rollups = (partition.rollups or {}).items()
    partition.rollups = {(new_names.get(name, name), anchor): each for (name, anchor), each in rollups} or None
    trigger.changed(partition)


def drop_waiting(trigger: TriggerState, partition: Partition) -> None:
    for operand in list(partition.waiting):
        take(trigger, partition, operand)
    if partition.rollups:
        partition.rollups = {place: progress for place, progress in partition.rollups.items() if progress.consumed}


def forget_operands(trigger: TriggerState, partition: Partition, operands: Container[str]) -> None:
    """What its runs consumed of these no longer counts."""
    consumed = tuple(operand for operand in partition.consumed if operand not in operands)
    rollups = {place: progress for place, progress in (partition.rollups or {}).items() if place[0] not in operands}
    if consumed != partition.consumed or len(rollups) != len(partition.rollups or ()):
        partition.consumed, partition.rollups = consumed, rollups or None
        trigger.changed(partition)


def forget(trigger: TriggerState, partition: Partition) -> None:
    drop_waiting(trigger, partition)
    del trigger.idle[partition.key]
    if partition.history:
        forget_history(trigger, partition.key, partition.history)
    trigger.changed()
    trigger.context.journal.partitions[trigger.id, partition.key] = None


def recount(trigger: TriggerState, partition: Partition) -> None:
    """Work the rollups out afresh from what waits and what was consumed."""
    if not partition.rollups:
        return
    for (operand, anchor), progress in partition.rollups.items():
        mapper, shifted = trigger.plan.operands[operand].mapper, trigger.plan.operands[operand].shifted
        period = shifted.period_for(partition.key) if shifted else mapper and mapper.period_at(anchor)
        assert isinstance(period, Period)
        progress.restart(period, trigger.remembers)
    for operand, arrivals in partition.waiting.items():
        for arrival in arrivals:
            if arrival.members:
                partition.rollups[operand, arrival.anchor].add(arrival.members)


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
            _queue(trigger, partition)
        elif is_held:
            _unqueue(trigger, partition)
    if trigger.has_offsets:
        _note_if_ahead(trigger, partition)
    if dues := readiness.dues(trigger, partition):
        at, phase = min(dues) if dues[1:] else dues[0]
        partition.timer = trigger.context.timers.set(partition.timer, (at, phase, trigger.id, partition.key))


def _queue(trigger: TriggerState, partition: Partition) -> None:
    partition.state = TRANSITIONS["open"][partition.state]
    heapq.heappush(trigger.queue, (partition.ready_order, partition.key))
    trigger.queued += 1
    if trigger.is_linked:
        trigger.changed(partition)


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
    emit_run(trigger, _consume(trigger, partition))
    trigger.runs.unfinished[trigger.runs.count], trigger.runs.pending[trigger.runs.count] = (
        (partition.key,),
        trigger.context.now,
    )
    partition.history = partition.history or PastRuns()  # As `launch` does, but this is the hot path.
    note_run(trigger, partition.key, partition.history)
    if partition.waiting:
        _drop_if_closed(trigger, partition)


def fire_queue(trigger: TriggerState) -> None:
    """One run for the first in the queue or, under `max_partitions`, for the first few."""
    partitions, drafts = list[Partition](), list[Draft]()
    while len(drafts) < (trigger.plan.max_partitions or 1) and has_room(drafts):
        partition = readiness.first_in_queue(trigger)
        if partition is None or (
            drafts and trigger.plan.wait_for_upstream and partition.ready_order > trigger.links.probed
        ):
            break
        partitions.append(partition)
        drafts.append(_consume(trigger, partition))
    launch(trigger, merged(drafts))
    for partition in partitions:
        _drop_if_closed(trigger, partition)
        settle(trigger, partition)


def launch(trigger: TriggerState, run: Draft) -> str:
    """Emit a run, and follow it in the history of each of its partitions."""
    run_id, keys = emit_run(trigger, run), run.keys or (run.key or UNPARTITIONED,)
    if bool(keys[0]) == trigger.plan.partitioned:  # One that was fired by hand may be for none.
        trigger.runs.unfinished[trigger.runs.count], trigger.runs.pending[trigger.runs.count] = (
            keys,
            trigger.context.now,
        )
        for key in keys:
            note_run(trigger, key, history_of(trigger, key)[1])
    return run_id


def _consume(trigger: TriggerState, partition: Partition) -> Draft:
    is_overdue, most = partition.overdue, trigger.plan.max_events
    run = Draft("assets", partition.key, [], partition.logical_date)
    if is_overdue:
        run.missing = readiness.missing(trigger, partition)
    if most:
        oldest = sorted(each.sequence for some in partition.waiting.values() for each in islice(some, most))
        run.last_sequence = oldest[:most][-1]
    arrived = list(partition.waiting)
    for each in trigger.particular_inputs:
        each.consume(trigger, partition, run)
    if trigger.particular_inputs or most:
        for name in arrived:
            if (each := trigger.inputs[name]).is_plain:
                each.consume(trigger, partition, run)
    elif arrived:  # The usual run, which takes everything.
        run.events = list(chain.from_iterable(partition.waiting.values()))
        partition.waiting.clear()
        _taken(trigger, partition, run.events)
    run.events.sort(key=_BY_SEQUENCE)
    if is_overdue:
        run.reason = "deadline"
    if partition.key:
        _remember(trigger, partition, run, arrived)
    elif trigger.remembers and not run.leaves_events:
        partition.consumed = _in_order(frozenset([*partition.consumed, *arrived]))
    partition.fired_at = trigger.context.now
    if most and partition.waiting and trigger.plan.condition.holds(readiness.met(trigger, partition)):
        requeue(trigger, partition)
    elif partition.waiting:
        _leave(trigger, partition, "fire")
    return run


def _drop_if_closed(trigger: TriggerState, partition: Partition) -> None:
    for name in list(partition.waiting) if readiness.is_closed(trigger, partition) else ():
        left = counted(len(take(trigger, partition, name)), f"further {trigger.inputs[name].noun}")
        trigger.notify("missed", partition.key, f"{left} for this partition will not fire, because on_repeat is ignore")


def _remember(trigger: TriggerState, partition: Partition, run: Draft, operands: Iterable[str]) -> None:
    run.revision = partition.revision = partition.revision + 1
    partition.logical_date = run.logical_date
    if not partition.rollups:
        partition.consumed = _in_order(frozenset([*partition.consumed, *operands]))
        return
    # A rollup remembers its members instead.
    partition.consumed = _in_order(
        frozenset([*partition.consumed, *operands]) - {name for name, _ in partition.rollups}
    )
    kept: dict[str, int] = {}
    for (operand, anchor), progress in sorted(partition.rollups.items(), reverse=True):
        progress.consumed.update(progress.waiting)
        kept[operand] = kept.get(operand, 0) + 1
        if kept[operand] > _REMEMBERED_PERIODS:
            del partition.rollups[operand, anchor]
    recount(trigger, partition)


@lru_cache(maxsize=1_024)  # Most of a trigger's partitions can then share one tuple.
def _in_order(operands: frozenset[str]) -> tuple[str, ...]:
    return tuple(sorted(operands))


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


def restore_order(partition: Partition) -> None:
    for arrivals in partition.waiting.values():
        if len(arrivals) > 1 and isinstance(arrivals, list):
            arrivals.sort(key=_BY_SEQUENCE)


def restore_readiness(trigger: TriggerState, partition: Partition, was_queued: bool) -> None:
    """For a linked trigger, opening is a step that leaves notes, so a restore must not do it unseen."""
    if was_queued:
        _queue(trigger, partition)
    elif readiness.own_holds(trigger, partition):
        index(trigger, partition)
    else:
        timer = (trigger.context.now, Phase.OPEN, trigger.id, partition.key)
        partition.timer = trigger.context.timers.set(None, timer)
