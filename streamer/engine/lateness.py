"""When a `deadline` passes, and when an `sla` is due."""

from __future__ import annotations

from collections.abc import Iterator

from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.periods import Periods
from streamer.definitions.plan import Plan
from streamer.definitions.timelines import timeline_of
from streamer.engine.trigger import TriggerState
from streamer.times import SECOND


def deadline_due(plan: Plan, key: str, start: int) -> int:
    """For a partition whose wait began at `start`."""
    assert plan.deadline is not None
    if plan.deadline.at is not None:  # A day's first hour comes long before its last one can.
        start = max([start, *_rollup_ends(plan, key)])
    return plan.deadline.passes_at(start, plan.zone)


def _rollup_ends(plan: Plan, key: str) -> Iterator[int]:
    for operand in plan.operands.values():
        if operand.time_windows and (timeline := timeline_of(operand.mapper)):
            for last in operand.shifted.keys_awaited(key)[-1:] if operand.shifted else [key]:
                if (end := timeline.end_of(last)) is not None:
                    yield end * SECOND


def sla_due_for(plan: Plan, key: str) -> int | None:
    """The latest time at which this partition's success is checked, if it is a period."""
    start = plan.timeline.start_of(key) if plan.sla and plan.timeline else None
    if start is None or plan.timeline is None:
        return None
    return _period_due(plan, start, longest_delay(plan.timeline.periods, start))


def sla_due(trigger: TriggerState) -> int | None:
    plan, since = trigger.plan, trigger.sla.since
    if since is None or trigger.sla.is_late or not plan.sla:
        return None
    if plan.timeline is None:
        return plan.sla.passes_at(since, plan.zone)
    return _period_due(plan, *next_check(plan.timeline.periods, since))


def next_check(periods: Periods, since: int) -> tuple[int, int]:
    """The start of the period that `SlaState.since` is in, and how far in it is.

    That is how long after its time the period's tick came, which only a change of schedule brings about.
    """
    start = periods.containing(since // SECOND)
    return (since // SECOND, 0) if start is None else (start, since - start * SECOND)


def longest_delay(periods: Periods, start: int) -> int:
    end = periods.end_of(start)
    return 0 if end is None else (end - start) * SECOND - 1


def firing_tick(plan: Plan, start: int) -> int | None:
    """When the schedule lets this period run. One that needs a tick and has none goes with the next that has."""
    ticks = plan.ticks_of(start)
    if ticks is None or (ticks.last is None and not plan.needs_tick):
        return None
    mapper = plan.operands[SCHEDULE].mapper
    return ticks.last_fires_at if mapper and mapper.is_rollup else ticks.first_fires_at


def _period_due(plan: Plan, start: int, delay: int) -> int | None:
    assert plan.sla is not None and plan.timeline is not None
    tick, end = firing_tick(plan, start), plan.timeline.periods.end_of(start)
    if tick is not None and plan.sla.at is not None:
        return plan.sla.passes_at(tick + delay, plan.zone)
    if end is None:
        return None
    return plan.sla.passes_at(end * SECOND if tick is None else max(end * SECOND, tick + delay), plan.zone)
