"""`sla`: a `late` notice when no run has succeeded in time, also if nothing has arrived at all."""

from __future__ import annotations

from collections.abc import Iterable

from streamer import times
from streamer.definitions.plan import Plan
from streamer.engine import readiness
from streamer.engine.explain import where_stuck
from streamer.engine.history import mark_late, note_success
from streamer.engine.partition.transitions import history_of
from streamer.engine.state import UNPARTITIONED, Partition
from streamer.engine.trigger import TriggerState


def follow_sla(trigger: TriggerState, old: Plan | None = None) -> None:
    """After a new definition. Only a new `sla`, or one on other periods, starts afresh."""
    plan, now = trigger.plan, trigger.context.now
    if not plan.sla:
        trigger.sla.since, trigger.sla.is_late = None, False
    elif plan.timeline is None:
        if not (old and old.sla and old.timeline is None):
            trigger.sla.since, trigger.sla.is_late = now, False
    else:
        since = trigger.sla.since if old and old.sla and old.timeline and trigger.sla.since is not None else now
        start = plan.timeline.periods.containing(max(since // times.SECOND, plan.first_start or -(2**62)))
        while start is not None and since == now and (plan.timeline.periods.end_of(start) or 0) * times.SECOND <= now:
            start = plan.timeline.periods.step(start, 1)  # Now is in a gap of a business calendar.
        trigger.sla.since, trigger.sla.is_late = None if start is None else start * times.SECOND, False


def check_sla(trigger: TriggerState) -> None:
    plan = trigger.plan
    assert trigger.sla.since is not None
    limit = times.format_duration(plan.sla or 0)
    trigger.changed()
    if plan.timeline is None:
        trigger.sla.is_late = True
        _notify(trigger, None, f"No run has succeeded for {limit}", _most_telling(trigger))
        return
    start = trigger.sla.since // times.SECOND
    following = plan.timeline.periods.step(start, 1)
    trigger.sla.since = None if following is None else following * times.SECOND
    for key in plan.timeline.keys_at(start):
        if plan.is_before_first(key) or not _is_scheduled(plan, key):
            continue
        partition, history = history_of(trigger, key)
        if not history.succeeded:
            mark_late(trigger, history, True)
            _notify(trigger, key, f"No run succeeded within {limit} of the period's end", partition)


def note_succeeded(trigger: TriggerState, keys: Iterable[str]) -> None:
    timeline = trigger.plan.timeline
    if timeline is None:
        trigger.sla.since, trigger.sla.is_late = trigger.context.now, False
        trigger.changed()
    elif not timeline.is_declared:
        for key in keys:
            if timeline.start_of(key) is not None:
                note_success(trigger, history_of(trigger, timeline.summing_up(key))[1])


def _is_scheduled(plan: Plan, key: str) -> bool:
    """A period that needs a tick, and is outside the schedule's dates, is not expected to run."""
    schedule = plan.schedule
    if schedule is None or plan.condition.holds(plan.operands.keys() - {"schedule"}):
        return True
    tick = plan.logical_date_of(key)
    if tick is None:
        return False
    for _ in range(abs(offset := getattr(schedule, "run_offset", 0))):
        tick = schedule.neighbour(tick, -1 if offset > 0 else 1) or tick
    return schedule.latest_tick(tick) == tick


def _most_telling(trigger: TriggerState) -> Partition | None:
    """The one that has waited longest, or else the one that ran last."""
    if not trigger.plan.partitioned:
        return trigger.find(UNPARTITIONED) or Partition(UNPARTITIONED)
    if trigger.waiting:
        return min(trigger.waiting.values(), key=Partition.opened)
    return trigger.find(trigger.runs.last["partition_key"] or "") if trigger.runs.last else None


def _notify(trigger: TriggerState, key: str | None, what: str, partition: Partition | None) -> None:
    if partition is None:
        trigger.notify("late", key, f"{what}: nothing has arrived", sorted(trigger.inputs))
        return
    is_running = partition.history is not None and partition.history.status not in ("", "succeeded")
    missing = [] if is_running or partition.ready_order else readiness.missing(trigger, partition)
    which = f"{partition.key} is " if partition.key and key is None else ""
    trigger.notify("late", key, f"{what}: {which}{where_stuck(trigger, partition)}", missing)
