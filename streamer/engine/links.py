"""What a trigger and those on other shards tell one another.

A trigger leaves notes, which are written to the control topic in the transaction of the step that made them. The router
orders them like any input and answers with instructions, so a shard stays a pure function of its signals.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from itertools import zip_longest

from streamer import limits
from streamer.engine import readiness
from streamer.engine.partition.transitions import index, requeue
from streamer.engine.requests import has_request_ready, startable_by_hand
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.records import Instruction

_EVERY_KEY: list[str | None] = [None]
_LIVE, _RERUN, _BACKFILL = range(3)


def converse(trigger: TriggerState) -> None:
    """After each step of a linked trigger: say what has changed, and ask for what it now needs."""
    if trigger.links.stirred:
        _announce(trigger)
    if trigger.sweep is None or trigger.removed:
        if trigger.plan.wait_for_upstream:
            _probe(trigger)
        if trigger.plan.pool:
            _balance_tickets(trigger)
    # Slots are freed after it has asked for the next, or a lower priority would always slip in between.
    while trigger.links.freed:
        trigger.note("free", trigger.links.freed.pop(0))


def _is_busy(trigger: TriggerState, key: str) -> bool:
    return key in trigger.links.running or (key in trigger.waiting and trigger.waiting[key].ready_order > 0)


def _announce(trigger: TriggerState) -> None:
    assert trigger.links.stirred is not None
    stirred, trigger.links.stirred = trigger.links.stirred, set()
    affected = set(stirred) if trigger.links.has_runners else set()
    for key in sorted(stirred):
        if (is_busy := _is_busy(trigger, key)) != (key in trigger.links.busy):
            (trigger.links.busy.add if is_busy else trigger.links.busy.remove)(key)
            if trigger.watched_for:
                trigger.note("busy" if is_busy else "idle", trigger.name, partition_key=key or None)
            affected.update(_move_in_line(trigger, key, is_busy))
    for key in sorted(affected):
        _index_if_ready(trigger, key)


def _index_if_ready(trigger: TriggerState, key: str | None) -> None:
    if key is not None and key in trigger.waiting and trigger.waiting[key].ready_order:
        index(trigger, trigger.waiting[key])


def _move_in_line(trigger: TriggerState, key: str, is_busy: bool) -> list[str]:
    """Returns the partitions that this may hold or free: only the first of a line is ever open."""
    timeline = trigger.plan.timeline
    if not trigger.plan.builds_on or timeline is None or (start := timeline.start_of(key)) is None:
        return []
    line = trigger.links.lines.setdefault(timeline.line_of(key), [])
    if is_busy:
        insort(line, (start, key))
    else:
        del line[bisect_left(line, (start, key))]
    if not line:
        del trigger.links.lines[timeline.line_of(key)]
    return [key, *(each for _, each in line[:2])]


def rebuild_links(trigger: TriggerState) -> None:
    """The indexes, from what is stored."""
    trigger.links.running, trigger.links.busy, trigger.links.lines, trigger.links.blockers = {}, set(), {}, {}
    if trigger.links.stirred is not None:
        for run in trigger.runs.active.values():
            trigger.links.count_running(run, 1)
        trigger.links.busy = {key for key in (*trigger.links.running, *trigger.waiting) if _is_busy(trigger, key)}
        trigger.links.stirred.clear()
        for key in sorted(trigger.links.busy):
            _move_in_line(trigger, key, True)
    for id, work in trigger.shelf(keys.UPSTREAM).items():
        for blocked in work["partition_keys"] or _EVERY_KEY:
            trigger.links.blockers.setdefault(blocked, {})[id] = None


def forget_upstream(trigger: TriggerState) -> None:
    trigger.empty_shelf(keys.UPSTREAM)
    trigger.links.probing = trigger.links.echoes = trigger.links.probed = 0


def take_busy(trigger: TriggerState, instruction: Instruction) -> None:
    id = instruction["id"]
    if not trigger.plan.wait_for_upstream or id in trigger.shelf(keys.UPSTREAM):
        return
    leads_to = instruction["partition_keys"]
    trigger.shelve(keys.UPSTREAM, id, {"order": trigger.context.next_number(), "partition_keys": leads_to})
    for key in leads_to or _EVERY_KEY:
        trigger.links.blockers.setdefault(key, {})[id] = None
        _index_if_ready(trigger, key)


def take_idle(trigger: TriggerState, instruction: Instruction) -> None:
    """What it frees is probed for again: the next trigger on the path may have taken over, and not have said so yet."""
    if (work := trigger.shelf(keys.UPSTREAM).get(instruction["id"])) is None:
        return
    trigger.shelve(keys.UPSTREAM, instruction["id"], None)
    for key in work["partition_keys"] or _EVERY_KEY:
        del trigger.links.blockers[key][instruction["id"]]
        if trigger.links.blockers[key]:
            continue
        del trigger.links.blockers[key]
        if key is None:
            trigger.links.probing = trigger.links.probed = 0
            trigger.changed()
        elif key in trigger.waiting and trigger.waiting[key].state == "ready":
            requeue(trigger, trigger.waiting[key])


def _probe(trigger: TriggerState) -> None:
    """The event that made a partition ready may also have started work upstream. An echo comes after word of that."""
    first = readiness.first_in_queue(trigger)
    is_needed = first is not None and first.ready_order > trigger.links.probed
    if is_needed != bool(trigger.links.probing):
        trigger.links.probing, trigger.links.echoes = trigger.context.next_number() if is_needed else 0, 0
        trigger.changed()
        if is_needed:
            trigger.note("probe", f"{trigger.incarnation}-{trigger.links.probing}")


def take_echo(trigger: TriggerState, instruction: Instruction) -> None:
    if instruction["id"] == f"{trigger.incarnation}-{trigger.links.probing}":
        trigger.links.echoes += 1
        if trigger.links.echoes >= instruction["total"]:
            trigger.links.probed, trigger.links.probing = trigger.links.probing, 0
        trigger.changed()


def _tickets_wanted(trigger: TriggerState) -> list[int]:
    """The rank of each run that only the pool is in the way of."""
    if trigger.removed or trigger.faults.set_aside:
        return []
    plan, by_hand = trigger.plan, [_LIVE] * len(startable_by_hand(trigger))
    if any(held.kind != "pool" for held in readiness.trigger_holds(trigger)):
        return by_hand
    runs = -(-trigger.queued // (plan.max_partitions or 1)) or int(has_request_ready(trigger))
    if plan.max_active_runs:
        runs = min(runs, plan.max_active_runs - len(trigger.runs.active))
    rank = _LIVE if trigger.queued else _RERUN if keys.RERUN in trigger.shelves else _BACKFILL
    return by_hand + [rank] * min(runs, 1 if plan.cooldown else runs, limits.POOL_REQUESTS - len(by_hand))


def _balance_tickets(trigger: TriggerState) -> None:
    wanted = _tickets_wanted(trigger)
    free_tickets(trigger, len(wanted))
    for ticket, rank in zip_longest(list(trigger.shelf(keys.TICKET)), wanted):
        if ticket is None:
            order = trigger.context.next_number()
            _ask(trigger, f"{trigger.name}-{trigger.incarnation}-{order}", order, rank)
        elif (asked := trigger.shelf(keys.TICKET)[ticket])["rank"] != rank and not asked["granted"]:
            _ask(trigger, ticket, asked["order"], rank)


def _ask(trigger: TriggerState, ticket: str, order: int, rank: int) -> None:
    trigger.shelve(keys.TICKET, ticket, {"order": order, "granted": False, "rank": rank})
    trigger.note("ask", ticket, target=trigger.plan.pool, total=rank)


def take_runners(trigger: TriggerState, instruction: Instruction) -> None:
    if trigger.links.has_runners != (has_runners := bool(instruction["total"])):
        trigger.links.has_runners = has_runners
        trigger.changed()
        for key in sorted(trigger.links.running):
            _index_if_ready(trigger, key)


def free_tickets(trigger: TriggerState, kept: int = 0) -> None:
    for ticket in list(trigger.shelf(keys.TICKET))[kept:]:
        trigger.shelve(keys.TICKET, ticket, None)
        trigger.note("free", ticket)


def repeat_tickets(trigger: TriggerState) -> None:
    """In case a note was lost, as under --accept-data-loss. It changes nothing otherwise."""
    for ticket, asked in trigger.shelf(keys.TICKET).items():
        trigger.note("ask", ticket, target=trigger.plan.pool, total=asked["rank"])


def take_grant(trigger: TriggerState, instruction: Instruction) -> None:
    ticket = instruction["id"]
    if asked := trigger.shelf(keys.TICKET).get(ticket):
        trigger.shelve(keys.TICKET, ticket, {**asked, "granted": True})
    elif all(run["ticket"] != ticket for run in trigger.runs.active.values()):
        trigger.note("free", ticket)
