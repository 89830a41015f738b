"""When a `deadline` passes, and when an `sla` is due."""

from __future__ import annotations

from streamer.definitions.plan import Plan
from streamer.engine.trigger import TriggerState
from streamer.times import SECOND


def deadline_due(plan: Plan, key: str, start: int) -> int:
    """For a partition whose wait began at `start`."""
    assert plan.deadline is not None
    return plan.deadline.passes_at(start, plan.zone)


def sla_due_for(plan: Plan, key: str) -> int | None:
    """When this partition's success is checked, if it is a period."""
    end = plan.timeline.end_of(key) if plan.sla and plan.timeline else None
    return None if end is None or not plan.sla else end * SECOND + plan.sla


def sla_due(trigger: TriggerState) -> int | None:
    plan, since = trigger.plan, trigger.sla.since
    if since is None or trigger.sla.is_late or not plan.sla:
        return None
    if plan.timeline is None:
        return since + plan.sla
    end = plan.timeline.periods.end_of(since // SECOND)
    return None if end is None else end * SECOND + plan.sla
