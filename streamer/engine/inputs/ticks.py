"""The schedule as an input: its ticks arrive as they fall due, and never merge."""

from __future__ import annotations

from streamer import times
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.mappers.targets import KeyRefused, Target
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.schedules import CronPartitionTimetable
from streamer.definitions.schedules.base import Schedule, Tick
from streamer.definitions.timelines import timeline_of_ticks
from streamer.engine.gates.debounce import quiet_at
from streamer.engine.inputs.events import EventInput
from streamer.engine.inputs.members import MemberInput
from streamer.engine.mapping import WHOLE, targets_for
from streamer.engine.partition.knowledge import skip_empty
from streamer.engine.partition.transitions import arrive, mark_overdue, settle, take
from streamer.engine.partition.waking import wake
from streamer.engine.readiness import is_closed, missing, no_room
from streamer.engine.state import UNPARTITIONED, Arrival, Partition
from streamer.engine.trigger import Draft, TriggerState

OUTAGE = 5 * times.SECOND
"""Signals that were routed this long after their time are a backlog."""


class TickInput(EventInput):
    __slots__ = ()
    noun = "tick"
    _a_run: int | None = 1

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.name == SCHEDULE

    def consume(self, trigger: TriggerState, partition: Partition, run: Draft) -> None:
        plan = trigger.plan
        if SCHEDULE not in partition.waiting or plan.schedule is None:
            return
        at = _tick_to_fire(trigger, plan.schedule, partition)
        run.tick = plan.schedule.tick_keyed(at, partition.waiting[SCHEDULE][0].partition_key)
        run.reason, run.logical_date = "schedule", run.tick.logical_date
        # In `schedule | assets` each side has runs of its own. A partition is one piece of work, so it takes both.
        run.leaves_events = not plan.partitioned and plan.condition.holds((SCHEDULE,))
        take(trigger, partition, SCHEDULE, self._a_run)

    def deadline_from(self, trigger: TriggerState, partition: Partition) -> int | None:
        return partition.waiting[SCHEDULE][0].at

    def describe(self, arrival: Arrival) -> str:
        return f"The tick of {times.iso(arrival.time)}"


class TickMemberInput(TickInput, MemberInput):
    """Ticks that roll up into one key, and so into one run."""

    __slots__ = ()
    _a_run = None

    @staticmethod
    def fits(operand: Operand) -> bool:
        return TickInput.fits(operand) and MemberInput.fits(operand)


def _tick_to_fire(trigger: TriggerState, schedule: Schedule, partition: Partition) -> int:
    """Without `catchup`, a tick that was held until later ones fell due gives way to the last of them."""
    now, tick = trigger.context.now, partition.waiting[SCHEDULE][0]
    if partition.key or schedule.catchup or trigger.ticks.next_at is None or trigger.ticks.next_at > now:
        return tick.time
    # A debounce only waits for this tick's data to settle, so it alone does not make the tick stale.
    if quiet_at(trigger.plan, partition) >= now and trigger.resumed_at <= tick.at:
        return tick.time
    latest = schedule.latest_tick(now)
    assert latest is not None
    _report_skipped(trigger, tick.time, latest)
    go_on_after(trigger, latest)
    return latest


def _report_skipped(trigger: TriggerState, first: int, latest: int) -> None:
    message = (
        f"The ticks from {times.iso(first)} until before {times.iso(latest)} were overdue, and are skipped. "
        "`triggers backfill` fires them; `catchup: true` would have."
    )
    trigger.notify("missed", None, message)


def go_on_after(trigger: TriggerState, instant: int) -> None:
    schedule = trigger.plan.schedule
    trigger.ticks.next_at, trigger.ticks.is_chosen = schedule.tick_after(instant) if schedule else None, False


def start_ticking(trigger: TriggerState) -> None:
    if schedule := trigger.plan.schedule:
        now = trigger.context.now
        first = schedule.first_tick(now)
        is_past = first is not None and first < now
        trigger.ticks.next_at = schedule.latest_tick(now) if is_past and not schedule.catchup else first


def follow_schedule(trigger: TriggerState, old: Plan) -> bool:
    """After a new definition. Returns whether the old schedule's ticks still count."""
    schedule, now = trigger.plan.schedule, trigger.context.now
    if schedule and old.schedule and schedule.document == old.schedule.document:
        return True
    if has_same_keys(old, trigger.plan):
        _follow_periods(trigger, old)
        return True
    if schedule is None or old.schedule is None or schedule.identity != old.schedule.identity:
        go_on_after(trigger, now)
        return False
    # The end date and the excluded dates may have moved either way.
    if (overdue := overdue_tick(trigger)) is not None:
        trigger.ticks.next_at = schedule.tick_after(overdue - 1)
    elif trigger.ticks.next_at in (None, old.schedule.tick_after(now)):
        trigger.ticks.next_at = schedule.tick_after(now)
    else:  # Its first interval has yet to begin.
        trigger.ticks.next_at = schedule.first_tick(now)
    return True


def has_same_keys(old: Plan, new: Plan) -> bool:
    """Whether both have a `cron_partition`, and a key means the same period in both."""
    formats = [
        each.key_format.pattern for each in (old.schedule, new.schedule) if isinstance(each, CronPartitionTimetable)
    ]
    return len(formats) == 2 and formats[0] == formats[1]


def _follow_periods(trigger: TriggerState, old: Plan) -> None:
    """A period is known by its key, so each ticks once, whichever way its tick has moved."""
    schedule, now, coming = trigger.plan.schedule, trigger.context.now, trigger.ticks.next_at
    assert isinstance(schedule, CronPartitionTimetable) and old.schedule is not None
    trigger.ticks.next_at, trigger.ticks.is_chosen = schedule.tick_after(now), False
    timeline = timeline_of_ticks(schedule)
    if coming is None or timeline is None:
        return
    awaited = old.schedule.tick(coming).key or ""
    start = timeline.start_of(awaited)
    ticks = [] if start is None else timeline.periods.walk(start, [-schedule.run_offset])
    if ticks and (at := ticks[0] * times.SECOND) <= now and schedule.latest_tick(at) == at:
        trigger.ticks.next_at = at
    elif coming <= now:  # It was catching up.
        trigger.ticks.next_at = schedule.tick_after(coming - 1)
    else:
        while (due := trigger.ticks.next_at) is not None and _has_ticked(trigger, schedule.tick(due), awaited):
            trigger.ticks.next_at, trigger.ticks.is_chosen = schedule.tick_after(due), True


def _has_ticked(trigger: TriggerState, tick: Tick, awaited: str) -> bool:
    """It is asked before the partitions fit the new plan, so it looks only at what they hold."""
    for target in targets_for(trigger.plan, SCHEDULE, tick.key) if tick.key != awaited else ():
        if partition := trigger.find(target.key) or trigger.settled.get(target.key):
            has_key = any(each.partition_key == tick.key for each in partition.waiting.get(SCHEDULE, ()))
            return has_key or (target.key == tick.key and SCHEDULE in partition.consumed)
    return False


def recheck_next_tick(trigger: TriggerState) -> None:
    """A stored next tick may come from a release that read the cron as having fewer. Past ticks stay as they were."""
    schedule, now = trigger.plan.schedule, trigger.context.now
    if schedule is None or trigger.ticks.is_chosen:
        return
    coming, first = schedule.tick_after(now), schedule.first_tick(now)
    if coming is None or first is None:
        return
    coming = max(coming, first)  # An interval that began before now may also have begun before the trigger.
    if trigger.ticks.next_at is None or coming < trigger.ticks.next_at:
        trigger.ticks.next_at = coming
        trigger.changed()


def ticks_wait(trigger: TriggerState) -> bool:
    """An unpartitioned trigger has room for one tick, so the next waits while it is paused or has a run ready."""
    if trigger.plan.partitioned:
        return False
    partition = trigger.waiting.get(UNPARTITIONED)
    return trigger.paused_at is not None or (partition is not None and partition.ready_order > 0)


def overdue_tick(trigger: TriggerState) -> int | None:
    return (
        trigger.ticks.next_at
        if trigger.ticks.next_at is not None and trigger.ticks.next_at <= trigger.context.now
        else None
    )


def tick_due(trigger: TriggerState) -> int | None:
    if trigger.ticks.next_at is None or trigger.plan.schedule is None or ticks_wait(trigger):
        return None
    catches_up = trigger.ticks.next_at < trigger.context.now and trigger.plan.schedule.catchup
    return trigger.paced_until if catches_up else trigger.ticks.next_at


def take_tick(trigger: TriggerState) -> None:
    schedule, context, at = trigger.plan.schedule, trigger.context, trigger.ticks.next_at
    assert schedule is not None and at is not None
    trigger.changed()
    after_outage = context.routed_at - context.now > OUTAGE and not trigger.ticks.is_chosen
    horizon = context.routed_at if after_outage else context.now
    latest = None if schedule.catchup or horizon == at else schedule.latest_tick(horizon)
    if latest is not None and latest > at:
        _report_skipped(trigger, at, latest)
        trigger.ticks.next_at, trigger.ticks.is_chosen = latest, True
        return
    go_on_after(trigger, at)
    tick = schedule.tick(at)
    targets = _targets_or_notice(trigger, tick)
    if at < context.now:
        trigger.pace(len(targets) or 1)
    for target in targets:
        _count_tick(trigger, tick, target)


def _count_tick(trigger: TriggerState, tick: Tick, target: Target) -> None:
    now, partition = trigger.context.now, wake(trigger, target.key) or Partition(target.key)
    if is_closed(trigger, partition):
        return
    if refusal := no_room(trigger, target.key):
        trigger.notify("rejected", target.key, f"The tick of {times.iso(tick.at)} was rejected: {refusal}")
        return
    if not partition.key and SCHEDULE in partition.waiting:
        lacking = missing(trigger, partition)
        (earlier,) = take(trigger, partition, SCHEDULE)
        message = f"The tick of {times.iso(earlier.time)} still waited for {', '.join(lacking)} when the next one came"
        trigger.notify("missed", None, message, lacking)
        mark_overdue(trigger, partition, False)
    arrival = Arrival(trigger.context.next_number(), SCHEDULE, now, "", tick.at, tick.key, None, "", now)
    arrive(trigger, partition, arrival, target)
    settle(trigger, partition)
    skip_empty(trigger, partition)


def targets_of(plan: Plan, tick: Tick) -> tuple[Target, ...]:
    mapper = plan.operands[SCHEDULE].mapper
    targets = WHOLE if mapper is None or tick.key is None else mapper.map(tick.key)
    return tuple(each for each in targets if not plan.is_before_first(each.key)) if plan.first_partition else targets


def _targets_or_notice(trigger: TriggerState, tick: Tick) -> tuple[Target, ...]:
    try:
        return targets_of(trigger.plan, tick)
    except KeyRefused as refusal:
        trigger.notify("rejected", tick.key, f"The tick of {times.iso(tick.at)} was rejected: {refusal}")
        return ()
