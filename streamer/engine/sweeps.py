"""Passes over all of a trigger's partitions, one key a step, in the order of the keys."""

from __future__ import annotations

from collections.abc import Collection

from streamer.definitions.plan import SCHEDULE
from streamer.engine.readiness import UNPARTITIONED, Readiness
from streamer.engine.settling import settle
from streamer.engine.state import TriggerState, counted


def start_sweep(trigger: TriggerState, action: str, command_id: str, dropped: Collection[str] = ()) -> None:
    """`action` is define, remove, drop or clear. `dropped` are the operands whose arrivals no longer count."""
    trigger.sweep = {"action": action, "id": command_id, "dropped": sorted(dropped), "after": None, "count": 0}
    trigger.unswept = None
    trigger.changed()


def awaits_sweep(trigger: TriggerState, key: str) -> bool:
    return trigger.sweep is not None and (trigger.sweep["after"] is None or key > trigger.sweep["after"])


def step_sweep(trigger: TriggerState) -> None:
    sweep = trigger.sweep
    assert sweep is not None
    trigger.changed()
    if trigger.unswept is None:
        keys = (readiness.key for readiness in trigger.all_readiness())
        trigger.unswept = sorted((key for key in keys if awaits_sweep(trigger, key)), reverse=True)
    if not trigger.unswept:
        trigger.sweep = trigger.unswept = None
        if sweep["action"] in ("drop", "clear"):
            done = "Resumed" if sweep["action"] == "drop" else "Cleared"
            trigger.acknowledge(sweep["id"], f"{done} {trigger.name}, discarding {counted(sweep['count'], 'event')}.")
        elif sweep["action"] == "remove":
            trigger.removed = True
        return

    sweep["after"] = trigger.unswept.pop()
    readiness = trigger.find(sweep["after"])
    assert readiness is not None
    if sweep["action"] == "define":
        _adapt(trigger, readiness, sweep["dropped"])
        return
    sweep["count"] += readiness.waiting_events()
    if sweep["action"] == "drop":
        _drop_waiting(trigger, readiness)
        return
    if sweep["action"] == "remove":
        _expire(trigger, readiness, list(readiness.waiting), "the trigger was removed")
    trigger.forget(readiness)


def _drop_waiting(trigger: TriggerState, readiness: Readiness) -> None:
    for operand in list(readiness.waiting):
        trigger.take(readiness, operand)
    if readiness.rollups:
        readiness.rollups = {place: progress for place, progress in readiness.rollups.items() if progress.consumed}
    readiness.recount(trigger.plan)
    settle(trigger, readiness)


def _adapt(trigger: TriggerState, readiness: Readiness, dropped: list[str]) -> None:
    plan = trigger.plan
    if readiness.revision and plan.on_repeat == "ignore":
        dropped = [*dropped, *readiness.waiting]
    _expire(trigger, readiness, sorted(readiness.waiting.keys() & dropped), "the definition changed")
    if plan.partitioned == (readiness.key == UNPARTITIONED):
        trigger.forget(readiness)
        return
    consumed = tuple(operand for operand in readiness.consumed if operand not in dropped)
    rollups = {place: progress for place, progress in (readiness.rollups or {}).items() if place[0] not in dropped}
    if consumed != readiness.consumed or len(rollups) != len(readiness.rollups or ()):
        readiness.consumed, readiness.rollups = consumed, rollups or None
        trigger.changed(readiness)
    readiness.recount(plan)
    settle(trigger, readiness)


def _expire(trigger: TriggerState, readiness: Readiness, operands: list[str], why: str) -> None:
    parts = []
    for operand in sorted(operands):
        number = sum(arrival.count for arrival in trigger.take(readiness, operand))
        parts.append(counted(number, "tick") if operand == SCHEDULE else f"{counted(number, 'event')} of {operand}")
    if parts:
        trigger.notify("expired", readiness.key, f"Dropped because {why}: {', '.join(parts)}")
