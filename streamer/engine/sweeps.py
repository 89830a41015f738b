"""Passes over all of a trigger's partitions, one a step."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from streamer.definitions.conditions import SCHEDULE
from streamer.engine.history import mark_late
from streamer.engine.partition.transitions import (
    drop_waiting,
    forget,
    forget_operands,
    history_of,
    index,
    recount,
    rename_operands,
    settle,
    take,
)
from streamer.engine.readiness import is_closed
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState
from streamer.messages.stored import Sweep
from streamer.wording import counted


def start_sweep(
    trigger: TriggerState, action: str, command_id: str, dropped: Collection[str] = (), renamed: Mapping[str, str] = {}
) -> None:
    """`dropped` are the operands whose arrivals no longer count.

    It sets each partition's timer again, so it also brings back a trigger that was set aside.
    """
    unfinished = trigger.sweep  # Only such a trigger has one.
    trigger.sweep = {
        "action": action,
        "id": command_id,
        "dropped": sorted({*dropped, *(unfinished["dropped"] if unfinished else ())}),
        "renamed": {**(unfinished["renamed"] if unfinished else {}), **renamed},
        "after": None,
        "count": 0,
    }
    trigger.unswept, trigger.faults.set_aside, trigger.faults.failed_at = None, False, []
    trigger.changed()


def start_settling(trigger: TriggerState) -> None:
    """After an input has changed for all of them. It goes through those that wait, in the order they were opened."""
    if trigger.waiting and not (trigger.sweep or trigger.faults.set_aside):
        trigger.sweep = {"action": "settle", "id": "", "dropped": [], "renamed": {}, "after": None, "count": 0}
        trigger.changed()


def awaits_sweep(trigger: TriggerState, key: str) -> bool:
    """Whether the partition may not fit the plan yet, or is about to lose what it has."""
    return (
        trigger.sweep is not None
        and trigger.sweep["action"] not in ("resume", "settle")
        and _is_ahead(trigger.sweep, key)
    )


def _is_ahead(sweep: Sweep, key: str) -> bool:
    return sweep["after"] is None or key > sweep["after"]


def step_sweep(trigger: TriggerState) -> None:
    sweep = trigger.sweep
    assert sweep is not None
    trigger.changed()
    if trigger.unswept is None and sweep["action"] == "settle":
        opened = ((each.opened(), key) for key, each in trigger.waiting.items())
        trigger.unswept = [key for place, key in sorted(opened, reverse=True) if place > sweep["count"]]
    elif trigger.unswept is None:
        keys = trigger.waiting if sweep["action"] == "resume" else [*trigger.waiting, *trigger.idle]
        trigger.unswept = sorted((key for key in keys if _is_ahead(sweep, key)), reverse=True)
    if trigger.unswept:
        sweep["after"] = key = trigger.unswept.pop()
        partition = trigger.find(key)
        assert partition is not None
        _STEPS[sweep["action"]](trigger, partition, sweep)
        return
    trigger.sweep = trigger.unswept = None
    trigger.removed = sweep["action"] == "remove"
    if done := {"drop": "Resumed", "clear": "Cleared"}.get(sweep["action"]):
        trigger.acknowledge(sweep["id"], f"{done} {trigger.name}, discarding {counted(sweep['count'], 'event')}.")


def _settle(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] = partition.opened()
    settle(trigger, partition)


def dropped_from(trigger: TriggerState, partition: Partition, dropped: Collection[str]) -> list[str]:
    """The operands that lose what they have in this partition, once the trigger has its new plan."""
    return [*dropped, *(partition.waiting if _is_gone(trigger, partition) or is_closed(trigger, partition) else ())]


def _is_gone(trigger: TriggerState, partition: Partition) -> bool:
    return trigger.plan.partitioned != bool(partition.key) or trigger.plan.is_before_first(partition.key)


def _adapt(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    plan, key, dropped = trigger.plan, partition.key, dropped_from(trigger, partition, sweep["dropped"])
    _discard(trigger, partition, partition.waiting.keys() & dropped, "the definition changed")
    if _is_gone(trigger, partition):
        forget(trigger, partition)
        return
    forget_operands(trigger, partition, dropped)
    if sweep["renamed"]:
        rename_operands(trigger, partition, sweep["renamed"])
    if partition.history and partition.history.late and not plan.sla:
        mark_late(trigger, history_of(trigger, key)[1], False)
    recount(trigger, partition)
    settle(trigger, partition)
    if partition.ready_order:
        trigger.changed(partition)  # Whether it is queued may not have been kept up.
    if trigger.watched_for and key in trigger.links.busy:  # Those that watch it may have started afresh.
        trigger.note("busy", trigger.name, partition_key=key or None)


def _remove(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] += partition.waiting_events()
    _discard(trigger, partition, partition.waiting, "the trigger was removed")
    forget(trigger, partition)


def _drop(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] += partition.waiting_events()
    drop_waiting(trigger, partition)
    recount(trigger, partition)
    settle(trigger, partition)


def _clear(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] += partition.waiting_events()
    forget(trigger, partition)


def _discard(trigger: TriggerState, partition: Partition, operands: Collection[str], why: str) -> None:
    parts = []
    for operand in sorted(operands):  # They may no longer be among the trigger's inputs.
        number = sum(arrival.count for arrival in take(trigger, partition, operand))
        parts.append(counted(number, "tick") if operand == SCHEDULE else f"{counted(number, 'event')} of {operand}")
    if parts:
        trigger.notify("expired", partition.key, f"Dropped because {why}: {', '.join(parts)}")


_STEPS: dict[str, Callable[[TriggerState, Partition, Sweep], None]] = {
    "define": _adapt,
    "remove": _remove,
    "drop": _drop,
    "clear": _clear,
    "settle": _settle,
    "resume": lambda trigger, partition, sweep: index(trigger, partition),  # Deadlines start afresh.
}
