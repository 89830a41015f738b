"""What happens when a timer falls due."""

from __future__ import annotations

from streamer import times
from streamer.definitions.plan import SCHEDULE
from streamer.engine.firing import fire
from streamer.engine.readiness import Readiness
from streamer.engine.settling import first_in_queue, index, readiness_due, settle, trigger_due
from streamer.engine.state import TriggerState, counted
from streamer.engine.sweeps import step_sweep
from streamer.engine.ticks import step_backfill, take_tick
from streamer.engine.timers import Phase


def ring_readiness(trigger: TriggerState, readiness: Readiness, phase: Phase) -> None:
    due = readiness_due(trigger, readiness)
    if due is None or due[0] > trigger.context.now or due[1] != phase or phase is Phase.QUIET:
        index(trigger, readiness)
    elif phase is Phase.FORGET:
        trigger.forget(readiness)
    else:
        (_expire if phase is Phase.EXPIRE else _miss_deadline)(trigger, readiness)
        settle(trigger, readiness)


def ring_trigger(trigger: TriggerState, phase: Phase) -> None:
    if trigger_due(trigger) == (trigger.context.now, phase):
        _ACTIONS[phase](trigger)


def _expire(trigger: TriggerState, readiness: Readiness) -> None:
    expiry = readiness.next_expiry(trigger.plan)
    assert expiry is not None
    operand = expiry[1]
    (arrival,) = trigger.take(readiness, operand, 1)
    if arrival.members and readiness.rollups:
        progress = readiness.rollups[operand, arrival.anchor]
        progress.remove(arrival.members, trigger.plan.on_repeat == "refire")
        if not (progress.waiting or progress.consumed):
            del readiness.rollups[operand, arrival.anchor]
    if operand == SCHEDULE:
        what = f"The tick of {times.iso(arrival.time)}"
    else:
        what = (
            f"The event {arrival.id} of {operand}" if arrival.id else f"{counted(arrival.count, 'event')} of {operand}"
        )
    lifetime = times.format_duration(trigger.plan.operands[operand].expire_after or 0)
    trigger.notify("expired", readiness.key, f"{what} expired after waiting for {lifetime}")


def _miss_deadline(trigger: TriggerState, readiness: Readiness) -> None:
    plan = trigger.plan
    trigger.set_overdue(readiness, True)
    if not plan.deadline_fires:
        missing = readiness.missing(plan)
        message = f"Still waiting for {', '.join(missing)} after {times.format_duration(plan.deadline_after or 0)}"
        trigger.notify("overdue", readiness.key, message, missing)


def _time_out(trigger: TriggerState) -> None:
    run_id, run = next(iter(trigger.active.items()))
    trigger.end_run(run_id)
    message = f"The run {run_id} was not reported finished within {times.format_duration(trigger.plan.run_timeout)}"
    trigger.notify("timed_out", run["partition_key"], message, run_id=run_id)


def _release(trigger: TriggerState) -> None:
    readiness = first_in_queue(trigger)
    assert readiness is not None
    fire(trigger, readiness)
    settle(trigger, readiness)


_ACTIONS = {
    Phase.SWEEP: step_sweep,
    Phase.TIME_OUT: _time_out,
    Phase.RELEASE: _release,
    Phase.BACKFILL: step_backfill,
    Phase.TICK: take_tick,
}
