"""Deciding, after each change, whether a readiness is ready and what its trigger must do next."""

from __future__ import annotations

import heapq

from streamer.engine.firing import fire
from streamer.engine.readiness import UNPARTITIONED, Readiness
from streamer.engine.state import TriggerState
from streamer.engine.timers import Due, Phase


def settle(trigger: TriggerState, readiness: Readiness, *, at_once: bool = False) -> None:
    """With `at_once` it fires here if nothing holds it back. Timers leave that to the queue, which keeps the order."""
    plan, context = trigger.plan, trigger.context
    holds = bool(readiness.waiting) and plan.condition.holds(readiness.met(plan))
    if readiness.overdue and (holds or readiness.deadline_at(plan, 0) is None):
        trigger.set_overdue(readiness, False)
    if holds or (readiness.overdue and plan.deadline_fires):
        if not readiness.ready_order:
            readiness.ready_at, readiness.ready_order = context.now, context.next_number()
            trigger.changed(readiness)
        if at_once and not trigger.queue and (plan.debounce is None or readiness.quiet_at(plan) <= context.now):
            opens_at = trigger.opens_at()
            if opens_at is not None and opens_at <= context.now:
                fire(trigger, readiness)
                if readiness.waiting:
                    settle(trigger, readiness)
    elif readiness.ready_order:
        readiness.ready_at = readiness.ready_order = 0
        trigger.changed(readiness)
    elif readiness.waiting and plan.waits_for_ever:
        return
    index(trigger, readiness)


def index(trigger: TriggerState, readiness: Readiness) -> None:
    """Put a readiness in the queue or under a timer."""
    context = trigger.context
    queued = readiness.ready_order > 0 and readiness.quiet_at(trigger.plan) <= context.now
    if queued and not readiness.queued:
        heapq.heappush(trigger.queue, (readiness.ready_order, readiness.key))
    readiness.queued = queued
    if due := readiness_due(trigger, readiness):
        wanted = (max(due[0], context.now), due[1], trigger.name, readiness.key)
        readiness.timer = context.timers.set(readiness.timer, wanted)


def readiness_due(trigger: TriggerState, readiness: Readiness) -> Due | None:
    plan = trigger.plan
    if not readiness.waiting:
        return None if readiness.key == UNPARTITIONED else (readiness.touched_at + plan.retention, Phase.FORGET)
    if readiness.ready_order:
        return None if readiness.queued else (readiness.quiet_at(plan), Phase.QUIET)
    now = trigger.context.now
    expiry = readiness.next_expiry(plan)
    due = None if expiry is None else (max(expiry[0], now), Phase.EXPIRE)
    if plan.deadline_after is not None and not readiness.overdue and trigger.paused_at is None:
        deadline = readiness.deadline_at(plan, trigger.resumed_at)
        if deadline is not None and (due is None or max(deadline, now) < due[0]):
            return deadline, Phase.DEADLINE
    return due


def first_in_queue(trigger: TriggerState) -> Readiness | None:
    while trigger.queue:
        order, key = trigger.queue[0]
        readiness = trigger.waiting.get(key)
        if readiness is not None and readiness.queued and readiness.ready_order == order:
            return readiness
        heapq.heappop(trigger.queue)
    return None


def trigger_due(trigger: TriggerState) -> Due | None:
    now = trigger.context.now
    if trigger.sweep:
        return now, Phase.SWEEP
    dues = []
    if trigger.active:
        dues.append((next(iter(trigger.active.values()))["fired_at"] + trigger.plan.run_timeout, Phase.TIME_OUT))
    phase = Phase.RELEASE if first_in_queue(trigger) else Phase.BACKFILL if trigger.backfills else None
    if phase is not None and (opens_at := trigger.opens_at()) is not None:
        dues.append((max(opens_at, trigger.paced_until) if phase is Phase.BACKFILL else opens_at, phase))
    if trigger.next_tick is not None and not trigger.holds_ticks():
        catches_up = trigger.next_tick < now and trigger.plan.schedule is not None and trigger.plan.schedule.catchup
        dues.append((trigger.paced_until if catches_up else trigger.next_tick, Phase.TICK))
    return min((max(at, now), phase) for at, phase in dues) if dues else None


def index_trigger(trigger: TriggerState) -> None:
    busy = trigger.next_tick is not None or trigger.queue or trigger.active or trigger.backfills or trigger.sweep
    if busy and (due := trigger_due(trigger)):
        trigger.timer = trigger.context.timers.set(trigger.timer, (*due, trigger.name, ""))
