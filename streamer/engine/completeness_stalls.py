"""The `overdue` notice for news that waits for a completeness which does not come."""

from __future__ import annotations

from streamer import times
from streamer.engine.completeness import PATIENCE, complete_through, completion_of, keep, kept
from streamer.engine.trigger import TriggerState


def stall_check_due(trigger: TriggerState) -> int | None:
    """A `deadline` is the trigger's own word on how long is too long."""
    if not trigger.waiting or trigger.plan.deadline:
        return None
    dues = (kept(trigger, each.name)["check_at"] for each in trigger.complete_inputs)
    return min((due for due in dues if due is not None), default=None)


def check_stalls(trigger: TriggerState) -> None:
    for each in trigger.complete_inputs:
        if (due := kept(trigger, each.name)["check_at"]) is not None and due <= trigger.context.now:
            _check(trigger, each.name)


def _check(trigger: TriggerState, name: str) -> None:
    """It says so once, until the completeness moves again."""
    now, needed_for, through = (
        trigger.context.now,
        completion_of(trigger, name).needed_for,
        kept(trigger, name)["through"],
    )
    waits = (
        (max(needed, partition.waiting_since()), key)
        for key, partition in trigger.waiting.items()
        if partition.state == "waiting" and (needed := needed_for(key)) > through
    )
    since, key = min(waits, default=(now, ""))
    if since + PATIENCE > now:
        keep(trigger, name, check_at=min(since, now) + PATIENCE)
        return
    keep(trigger, name, check_at=None)
    known = complete_through(trigger, name)
    so_far = "Nobody has said how far it is" if known is None else f"It has stopped at {times.iso(known)}"
    message = (
        f"It has waited for {times.format_duration(PATIENCE)} for {name} to be complete through "
        f"{times.iso(needed_for(key))}. {so_far}. Its producer says that, or else `streamer assets complete`."
    )
    trigger.notify("overdue", key, message, [name])
