"""What happens when a timer falls due."""

from __future__ import annotations

from streamer import times
from streamer.engine import readiness
from streamer.engine.chain_stalls import chain_check_due, check_chain
from streamer.engine.completeness_stalls import check_stalls, stall_check_due
from streamer.engine.empty_periods import skipping_due, step_skipping
from streamer.engine.inputs.latest import expire_latest, expiry_due
from streamer.engine.inputs.ticks import take_tick, tick_due
from streamer.engine.lateness import sla_due
from streamer.engine.links import converse
from streamer.engine.partition.knowledge import expire_history
from streamer.engine.partition.launching import fire_queue
from streamer.engine.partition.settling import put_away
from streamer.engine.partition.transitions import index, mark_overdue, settle, withdraw_oldest
from streamer.engine.reports import time_out, time_out_due
from streamer.engine.requests import can_fire_by_hand, has_request_ready, step_by_hand, step_request
from streamer.engine.sla import check_sla
from streamer.engine.state import Partition
from streamer.engine.sweeps import step_sweep
from streamer.engine.timers import Due, Phase
from streamer.engine.trigger import TriggerState


def ring_partition(trigger: TriggerState, partition: Partition, phase: Phase) -> bool:
    """Returns whether anything happened. A timer may be early, and whether it is depends on restarts."""
    now = trigger.context.now
    if phase is Phase.OPEN or not (dues := readiness.dues(trigger, partition)) or min(dues) != (now, phase):
        before = partition.state
        index(trigger, partition)
        return partition.state != before
    if phase is Phase.FORGET:
        put_away(trigger, partition)
    else:
        (_expire if phase is Phase.EXPIRE else _miss_deadline)(trigger, partition)
        settle(trigger, partition)
    return True


def ring_trigger(trigger: TriggerState, phase: Phase) -> bool:
    due = trigger.context.now, phase
    if _trigger_due(trigger) != due:
        return False
    if trigger.plan.pool and phase in (Phase.RELEASE, Phase.REQUEST):
        converse(trigger)  # The other gates may have opened only now, so that it has yet to ask for a slot.
        if _trigger_due(trigger) != due:
            return True
    _ACTIONS[phase](trigger)
    return True


def index_trigger(trigger: TriggerState) -> None:
    has_work = trigger.queued or trigger.runs.active or trigger.backfills or trigger.sweep or trigger.shelves
    has_clock = trigger.ticks.next_at is not None or trigger.sla.since is not None
    if (has_work or has_clock) and not trigger.faults.set_aside and (due := _trigger_due(trigger)):
        trigger.timer = trigger.context.timers.set(trigger.timer, (*due, trigger.id, ""))


def _trigger_due(trigger: TriggerState) -> Due | None:
    now = trigger.context.now
    if trigger.sweep:
        return now, Phase.SWEEP
    dues: list[tuple[int | None, Phase]] = [(time_out_due(trigger), Phase.TIME_OUT)] if trigger.runs.active else []
    if trigger.ticks.next_at is not None:
        dues.append((tick_due(trigger), Phase.TICK))
    if trigger.sla.since is not None and trigger.recall is None:  # Its history may show that a period is skipped.
        dues.append((sla_due(trigger), Phase.LATE))
    if trigger.shelves:
        dues += [
            (expiry_due(trigger), Phase.EXPIRE_LATEST),
            (now if can_fire_by_hand(trigger) else None, Phase.BY_HAND),
            (chain_check_due(trigger), Phase.CHAIN_STALL),
        ]
    if trigger.complete_inputs:
        dues += [(skipping_due(trigger), Phase.SKIP_EMPTY), (stall_check_due(trigger), Phase.STALL)]
    # Runs from live data go ahead of those that were asked for.
    if trigger.queued:
        dues.append((readiness.opens_at(trigger), Phase.RELEASE))
    elif has_request_ready(trigger) and (opens_at := readiness.opens_at(trigger)) is not None:
        dues.append((max(opens_at, trigger.paced_until), Phase.REQUEST))
    first = None
    for at, phase in dues:
        if at is not None and (first is None or (max(at, now), phase) < first):
            first = max(at, now), phase
    return first


def _expire(trigger: TriggerState, partition: Partition) -> None:
    if partition.known:
        expire_history(trigger, partition)
    expiry = readiness.next_expiry(trigger, partition)
    if expiry is None or expiry[0] > trigger.context.now:
        return
    arrival = withdraw_oldest(trigger, partition, operand := expiry[1])
    trigger.inputs[operand].note_expired(trigger, partition, arrival)
    what = trigger.inputs[operand].describe(arrival)
    lifetime = times.format_duration(trigger.plan.operands[operand].expire_after or 0)
    trigger.notify("expired", partition.key, f"{what} expired after waiting for {lifetime}")


def _miss_deadline(trigger: TriggerState, partition: Partition) -> None:
    plan = trigger.plan
    mark_overdue(trigger, partition, True)
    if plan.deadline and not plan.deadline_fires:
        missing = readiness.missing(trigger, partition)
        message = f"Still waiting for {', '.join(missing)} {plan.deadline.describe(plan.zone)}"
        trigger.notify("overdue", partition.key, message, missing)


_ACTIONS = {
    Phase.SWEEP: step_sweep,
    Phase.EXPIRE_LATEST: expire_latest,
    Phase.TIME_OUT: time_out,
    Phase.BY_HAND: step_by_hand,
    Phase.RELEASE: fire_queue,
    Phase.REQUEST: step_request,
    Phase.TICK: take_tick,
    Phase.LATE: check_sla,
    Phase.SKIP_EMPTY: step_skipping,
    Phase.STALL: check_stalls,
    Phase.CHAIN_STALL: check_chain,
}
