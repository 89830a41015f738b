"""`sla`: a `late` notice when no run has succeeded in time, also if nothing has arrived at all."""

from __future__ import annotations

from collections.abc import Iterable

from streamer import times
from streamer.definitions.periods import Periods
from streamer.definitions.plan import Plan
from streamer.definitions.schedules import CronPartitionTimetable
from streamer.definitions.timelines import Timeline
from streamer.engine import readiness
from streamer.engine.explain import where_stuck
from streamer.engine.history import mark_late, note_success
from streamer.engine.lateness import firing_tick, longest_delay, next_check
from streamer.engine.partition.waking import history_of
from streamer.engine.state import UNPARTITIONED, Partition, PastRuns
from streamer.engine.trigger import TriggerState
from streamer.messages.statuses import SUCCEEDED
from streamer.times import SECOND


def follow_sla(trigger: TriggerState, old: Plan | None = None) -> None:
    """After a new definition. Only a new `sla`, or one on other keys, starts afresh."""
    plan, state = trigger.plan, trigger.sla
    old = old if old and old.sla and state.since is not None else None
    if not plan.sla:
        state.since, state.is_late = None, False
    elif plan.timeline is None:
        if old is None or old.timeline:
            state.since, state.is_late = _first_wait(trigger), False
        elif old.sla and (old.sla.at or plan.sla.at) and old.sla.describe(old.zone) != plan.sla.describe(plan.zone):
            state.since = _first_wait(trigger)
    elif old and old.timeline and old.timeline.periods.written.pattern == plan.timeline.periods.written.pattern:
        state.since = _resumed(trigger, old, old.timeline.periods, plan.timeline)
    else:
        start = _first_period(plan, plan.timeline.periods, trigger.context.now)
        state.since, state.is_late = None if start is None else start * SECOND, False


def _first_wait(trigger: TriggerState) -> int:
    """Without periods. The next time of day is passed over if it has its success, or can have none."""
    plan, now, last = trigger.plan, trigger.context.now, trigger.runs.last
    assert plan.sla is not None
    if plan.sla.at is None:
        return now
    due = plan.sla.passes_at(now, plan.zone)
    if plan.needs_tick and (trigger.ticks.next_at is None or trigger.ticks.next_at >= due):
        return due
    is_recent = last and plan.sla.passes_at(last["fired_at"], plan.zone) == due
    partition = trigger.find(last["partition_key"] or UNPARTITIONED) if last and is_recent else None
    return due if partition and partition.history and partition.history.status == SUCCEEDED else now


def _first_period(plan: Plan, periods: Periods, now: int) -> int | None:
    """The first that is still to come."""
    near = now
    if isinstance(plan.schedule, CronPartitionTimetable) and (tick := plan.schedule.neighbour(now - 1, 1)) is not None:
        near = plan.schedule.tick(tick).logical_date
    start = periods.containing(near // SECOND)
    if start is None:
        start = periods.step(near // SECOND, 1)
    while start is not None and (before := periods.step(start, -1)) is not None and not _is_past(plan, before, now):
        start = before
    while start is not None and _is_past(plan, start, now):
        start = periods.step(start, 1)
    return start if start is None or plan.first_start is None else max(start, plan.first_start)


def _resumed(trigger: TriggerState, old: Plan, old_periods: Periods, timeline: Timeline) -> int | None:
    """A period is known by its key, so the checks go on after the last key that had one."""
    plan, now, periods = trigger.plan, trigger.context.now, timeline.periods
    assert trigger.sla.since is not None
    was, delay = next_check(old_periods, trigger.sla.since)
    if (old.schedule, old.first_start, old_periods.identity) == (plan.schedule, plan.first_start, periods.identity):
        return trigger.sla.since
    checked = old_periods.step(was, -1)
    first = _first_period(plan, periods, now)
    start = first if checked is None else periods.first_after(old_periods.name_of(checked))
    if start is not None and first is not None and was == old.first_start:  # Nothing has been checked yet.
        start = min(start, first)
    while start is not None:
        former = old_periods.start_of(periods.name_of(start))
        if former is not None and (former < was or not _is_scheduled(old, former)):
            former = None
        is_owed = former is not None or not _is_past(plan, start, now)
        if is_owed and not (_is_past(plan, start, now) and _are_judged(trigger, timeline.keys_at(start))):
            break
        start = periods.step(start, 1)
    if start is None or former is None:
        return None if start is None else start * SECOND
    old_tick, tick = firing_tick(old, former), firing_tick(plan, start)
    if old_tick is None or tick is None:
        return start * SECOND
    # The time counts from when its tick came, or comes with this change, and not from when it should have.
    came_at = min(old_tick + (delay if former == was else 0), now)
    return start * SECOND + max(0, min(came_at - tick, longest_delay(periods, start)))


def _are_judged(trigger: TriggerState, keys: Iterable[str]) -> bool:
    return all(each and each.history and _needs_no_notice(each.history) for each in map(trigger.find, keys))


def _needs_no_notice(history: PastRuns) -> bool:
    return history.succeeded or history.status == "skipped" or history.late


def _is_past(plan: Plan, start: int, now: int) -> bool:
    """Its tick has been or, if it has none, it has ended."""
    assert plan.timeline is not None
    ticks = plan.ticks_of(start)
    if ticks and (ticks.last is not None or plan.needs_tick):
        return ticks.first_fires_at < now
    end = plan.timeline.periods.end_of(start)
    return end is not None and end * SECOND <= now


def check_sla(trigger: TriggerState) -> None:
    plan, sla = trigger.plan, trigger.plan.sla
    assert sla is not None and trigger.sla.since is not None
    limit = times.format_duration(sla.after or 0)
    trigger.changed()
    if plan.timeline is None:
        trigger.sla.is_late = True
        when = f"in the day that ended {sla.describe(plan.zone)}" if sla.at else f"for {limit}"
        _notify(trigger, None, f"No run has succeeded {when}", _most_telling(trigger))
        return
    periods = plan.timeline.periods
    start, _ = next_check(periods, trigger.sla.since)
    following = periods.step(start, 1)
    trigger.sla.since = None if following is None else following * SECOND
    if not _is_scheduled(plan, start):
        return
    is_from_tick = (firing_tick(plan, start) or times.EARLIEST) > (periods.end_of(start) or start) * SECOND
    origin = "its tick" if is_from_tick else "the period's end"
    what = (
        f"No run had succeeded {sla.describe(plan.zone)}" if sla.at else f"No run succeeded within {limit} of {origin}"
    )
    for key in plan.timeline.keys_at(start):
        if not plan.is_before_first(key):
            partition, history = history_of(trigger, key)
            if not _needs_no_notice(history):
                mark_late(trigger, history, True)
                _notify(trigger, key, what, partition)


def note_succeeded(trigger: TriggerState, keys: Iterable[str]) -> None:
    plan, timeline, now = trigger.plan, trigger.plan.timeline, trigger.context.now
    if timeline is None:
        # A success answers for the coming time of day, so the next wait starts there.
        trigger.sla.since = plan.sla.passes_at(now, plan.zone) if plan.sla and plan.sla.at else now
        trigger.sla.is_late = False
        trigger.changed()
    elif not timeline.is_declared:
        for key in keys:
            if timeline.start_of(key) is not None:
                note_success(trigger, history_of(trigger, timeline.summing_up(key))[1])


def _is_scheduled(plan: Plan, start: int) -> bool:
    """A period that needs a tick, and is outside the schedule's dates, is not expected to run."""
    if plan.schedule is None or not plan.needs_tick:
        return True
    ticks = plan.ticks_of(start)
    if ticks is None or ticks.last is None:
        return False
    return plan.schedule.latest_tick(ticks.first_fires_at) == ticks.first_fires_at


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
    is_running = partition.history is not None and partition.history.status not in ("", SUCCEEDED)
    missing = [] if is_running or partition.ready_order else readiness.missing(trigger, partition)
    which = f"{partition.key} is " if partition.key and key is None else ""
    trigger.notify("late", key, f"{what}: {which}{where_stuck(trigger, partition)}", missing)
