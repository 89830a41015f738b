"""The `overdue` notice for a completeness that does not come."""

from __future__ import annotations

from streamer import times
from streamer.engine.completeness import PATIENCE, complete_through, completion_of, keep, kept
from streamer.engine.trigger import TriggerState


def stall_check_due(trigger: TriggerState) -> int | None:
    """A `deadline` is the trigger's own word on how long is too long."""
    if trigger.plan.deadline:
        return None
    names = (each.name for each in trigger.complete_inputs if trigger.waiting or _next_needed(trigger, each.name))
    dues = (kept(trigger, name)["check_at"] for name in names)
    return min((due for due in dues if due is not None), default=None)


def _next_needed(trigger: TriggerState, name: str) -> int | None:
    """For the next period, once the asset has been said to be complete at all. That period need have had no event."""
    start, through = kept(trigger, name)["next"], complete_through(trigger, name)
    if start is None or through is None:
        return None
    needed = completion_of(trigger, name).needed_at(start)
    return needed if through < needed < times.LATEST else None


def check_stalls(trigger: TriggerState) -> None:
    for each in trigger.complete_inputs:
        if (due := kept(trigger, each.name)["check_at"]) is not None and due <= trigger.context.now:
            _check(trigger, each.name)


def _check(trigger: TriggerState, name: str) -> None:
    """It says so once, until the completeness moves again."""
    now, through = trigger.context.now, kept(trigger, name)["through"]
    needed_for, coming = completion_of(trigger, name).needed_for, _next_needed(trigger, name)
    waits = (
        (max(needed, partition.waiting_since()), key, needed)
        for key, partition in trigger.waiting.items()
        if partition.state == "waiting" and (needed := needed_for(key)) > through
    )
    since, key, needed = min(waits, default=(coming or now, "", coming or now))
    if since + PATIENCE > now:
        keep(trigger, name, check_at=min(since, now) + PATIENCE)
        return
    keep(trigger, name, check_at=None)
    known = complete_through(trigger, name)
    so_far = "Nobody has said how far it is" if known is None else f"It has stopped at {times.iso(known)}"
    message = (
        f"It has waited for {times.format_duration(PATIENCE)} for {name} to be complete through "
        f"{times.iso(needed)}. {so_far}. Its producer says that, or else `streamer assets complete`."
    )
    trigger.notify("overdue", key, message, [name])
