"""Passes over all of a trigger's partitions, one a step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from streamer.definitions.conditions import SCHEDULE
from streamer.engine.chain_stalls import warn_if_chain_stalls
from streamer.engine.completeness import completion_of, kept, note_missed_events
from streamer.engine.history import mark_late
from streamer.engine.operand_changes import OperandChanges
from streamer.engine.partition.adapting import forget_doubts, forget_known, forget_operands, rename_operands
from streamer.engine.partition.discarding import clear_partition, drop_news
from streamer.engine.partition.knowledge import conclude, conclude_soon, skip_empty
from streamer.engine.partition.memory import drop_unused_periods, recount
from streamer.engine.partition.settling import pack_if_quiet
from streamer.engine.partition.transitions import forget, index, requeue, settle, take
from streamer.engine.partition.waking import history_of, unpack
from streamer.engine.readiness import is_closed
from streamer.engine.remapping import deliver, move_of, remap
from streamer.engine.reopening import warn_if_reopened
from streamer.engine.state import Arrival, Partition
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.stored import Sweep
from streamer.wording import counted

_OF_WAITING = ("resume", "settle", "release", "complete")
"""Unless they are deep, these go only through the partitions that wait."""


def _sweep(action: str, id: str = "", is_deep: bool = False) -> Sweep:
    return {
        "action": action,
        "id": id,
        "after": None,
        "count": 0,
        "is_deep": is_deep,
        "document": "",
        "dropped": [],
        "renamed": {},
        "remapped": [],
        "refiltered": [],
    }


def start_sweep(
    trigger: TriggerState,
    action: str,
    command_id: str,
    changes: OperandChanges | None = None,
    old_document: str = "",
    is_deep: bool = False,
) -> None:
    """It sets each partition's timer again, so it also brings back a trigger that was set aside."""
    unfinished, sweep = trigger.sweep or _sweep(""), _sweep(action, command_id, is_deep)  # Only such a trigger has one.
    # Partitions that an unfinished remapping left under two plans cannot be told apart, so they lose those operands.
    dropped = {*(changes.dropped if changes else ()), *unfinished["dropped"], *unfinished["remapped"]}
    sweep["dropped"], sweep["is_deep"] = sorted(dropped), is_deep or unfinished["is_deep"]
    sweep["renamed"] = {**unfinished["renamed"], **(changes.renamed if changes else {})}
    sweep["refiltered"] = sorted({*unfinished["refiltered"], *(changes.refiltered if changes else ())})
    if changes and changes.remapped - dropped:
        sweep["remapped"], sweep["document"] = sorted(changes.remapped - dropped), old_document
    if action in ("remove", "clear") and not is_deep:
        trigger.store_blocks(trigger.settled.clear())
    if trigger.faults.set_aside:  # Its events have been dead-lettered.
        note_missed_events(trigger)
    trigger.sweep, trigger.unswept = sweep, None
    trigger.faults.set_aside, trigger.faults.failed_at = False, []
    trigger.changed()


def start_settling(trigger: TriggerState) -> None:
    """After an input has changed for all of them. It goes through those that wait, in the order they were opened."""
    if trigger.waiting and not (trigger.sweep or trigger.faults.set_aside):
        trigger.sweep = _sweep("settle")
        trigger.changed()


def start_completing(trigger: TriggerState, operand: str, before: int) -> None:
    """After the operand's asset has become complete further than `before`. The partitions go oldest first."""
    if trigger.waiting and not (trigger.sweep or trigger.faults.set_aside):
        trigger.sweep = {**_sweep("complete", operand), "count": before}
        trigger.changed()


def start_release(trigger: TriggerState, is_deep: bool) -> None:
    """Once its partitions have all their history, and all the news that was mapped afresh. They go oldest first."""
    if trigger.sweep is None or trigger.sweep["action"] in _OF_WAITING:
        trigger.sweep, trigger.unswept = _sweep("release", is_deep=is_deep), None
        trigger.changed()


def awaits_sweep(trigger: TriggerState, key: str) -> bool:
    """Whether the partition may not fit the plan yet, or is about to lose what it has."""
    sweep = trigger.sweep
    if sweep is None or sweep["action"] in (*_OF_WAITING, "deliver"):
        return False
    return sweep["after"] is None or key > sweep["after"]


def _still_to_sweep(trigger: TriggerState, sweep: Sweep) -> list[str]:
    """Last first."""
    action, after = sweep["action"], sweep["after"]
    if action == "settle":
        opened = ((each.opened(), key) for key, each in trigger.waiting.items())
        return [key for place, key in sorted(opened, reverse=True) if place > sweep["count"]]
    if action == "deliver":
        moved = trigger.shelf(keys.MOVED)
        return sorted(moved, key=lambda id: moved[id]["order"], reverse=True)
    chosen = [*trigger.waiting, *(trigger.idle if sweep["is_deep"] or action not in _OF_WAITING else ())]
    chosen += trigger.settled if sweep["is_deep"] else ()
    if action == "complete":
        needed_for, through = completion_of(trigger, sweep["id"]).needed_for, kept(trigger, sweep["id"])["through"]
        chosen = [key for key in chosen if sweep["count"] < needed_for(key) <= through]

    def place(key: str) -> tuple[int, str]:
        return (trigger.plan.time_of(key) or 0) if action in ("release", "complete") else 0, key

    places = sorted(map(place, chosen), reverse=True)
    return [each[1] for each in places if after is None or each > place(after)]


def step_sweep(trigger: TriggerState) -> None:
    sweep = trigger.sweep
    assert sweep is not None
    trigger.changed()
    if trigger.unswept is None:
        trigger.unswept = _still_to_sweep(trigger, sweep)
    if not trigger.unswept:
        _end(trigger, sweep)
    elif sweep["action"] == "deliver":
        deliver(trigger, sweep, trigger.unswept.pop())
    else:
        sweep["after"] = key = trigger.unswept.pop()
        if partition := trigger.find(key):
            _STEPS[sweep["action"]](trigger, partition, sweep)
        elif partition := unpack(trigger, key):  # It may have been the oldest of too many, and be gone.
            _STEPS[sweep["action"]](trigger, partition, sweep)
            pack_if_quiet(trigger, trigger.find(key) or partition)  # `clear` may have put another in its place.


def _end(trigger: TriggerState, sweep: Sweep) -> None:
    action, trigger.sweep, trigger.unswept = sweep["action"], None, None
    trigger.removed = action == "remove"
    if action == "define" and keys.MOVED in trigger.shelves:
        trigger.sweep = {**sweep, "action": "deliver"}
    elif sweep["remapped"] and trigger.recall is None:
        start_release(trigger, is_deep=False)
    elif done := {"drop": "Resumed", "clear": "Cleared"}.get(action):
        trigger.acknowledge(sweep["id"], f"{done} {trigger.name}, discarding {counted(sweep['count'], 'event')}.")


def _settle(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] = partition.opened()
    settle(trigger, partition)


def _release(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    recount(trigger, partition)
    for each in trigger.complete_inputs if partition.waiting else ():
        each.note_periods(trigger, partition)
        each.skip_empty(trigger, partition)
    # Under `rearm`, history that is used up would leave a period looking empty, so `empty_periods` concludes that.
    if sweep["is_deep"] and (trigger.remembers or not trigger.complete_inputs):
        conclude(trigger, partition, has_skips=True)
    settle(trigger, partition)
    if partition.ready_order:
        requeue(trigger, partition)
    elif partition.waiting:
        warn_if_reopened(trigger, partition, is_new=False)
        warn_if_chain_stalls(trigger, partition)


def _complete(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    skip_empty(trigger, partition)
    settle(trigger, partition)


def _is_gone(trigger: TriggerState, partition: Partition) -> bool:
    return trigger.plan.partitioned != bool(partition.key) or trigger.plan.is_before_first(partition.key)


def _adapt(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    plan, key = trigger.plan, partition.key
    lost = _take_all(trigger, partition, partition.waiting.keys() & sweep["dropped"])
    # An operand that has become `latest` is met by the newest of these events still.
    lost = [each for each in lost if each.operand not in plan.operands or not plan.operands[each.operand].latest]
    forget_operands(trigger, partition, sweep["dropped"])
    if sweep["renamed"]:
        rename_operands(trigger, partition, sweep["renamed"])
    forget_known(trigger, partition, sweep["refiltered"])
    if partition.doubts:
        forget_doubts(trigger, partition, [name for name in partition.doubts if plan.operands[name].use_after_failure])
    for name in sweep["remapped"]:
        lost += remap(trigger, partition, move_of(trigger, sweep, name))
    if _is_gone(trigger, partition) or is_closed(trigger, partition):
        lost += _take_all(trigger, partition, partition.waiting)
    elif SCHEDULE in partition.waiting and _is_no_period(trigger, key):
        take(trigger, partition, SCHEDULE)  # The change has removed the period, so nothing is missed.
    _report(trigger, partition, lost, "the definition changed")
    if _is_gone(trigger, partition):
        forget(trigger, partition)
        return
    if partition.history and partition.history.late and not plan.sla:
        mark_late(trigger, history_of(trigger, key)[1], False)
    recount(trigger, partition)
    drop_unused_periods(trigger, partition)
    for each in trigger.complete_inputs:
        each.note_periods(trigger, partition)
    if partition.known and sweep["dropped"]:  # What is left of its condition may be all skipped.
        conclude_soon(trigger, partition, has_skips=True)
    settle(trigger, partition)
    if partition.ready_order:
        trigger.changed(partition)  # Whether it is queued may not have been kept up.
    if trigger.watched_for and key in trigger.links.busy:  # Those that watch it may have started afresh.
        trigger.note("busy", trigger.name, partition_key=key or None)


def _is_no_period(trigger: TriggerState, key: str) -> bool:
    return any(each.shifted and each.shifted.period_for(key) is None for each in trigger.plan.operands.values())


def _remove(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] += partition.waiting_events()
    _report(trigger, partition, _take_all(trigger, partition, partition.waiting), "the trigger was removed")
    forget(trigger, partition)


def _drop(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] += partition.waiting_events()
    drop_news(trigger, partition)


def _clear(trigger: TriggerState, partition: Partition, sweep: Sweep) -> None:
    sweep["count"] += partition.waiting_events()
    clear_partition(trigger, partition)


def _take_all(trigger: TriggerState, partition: Partition, operands: Collection[str]) -> list[Arrival]:
    return [arrival for operand in sorted(operands) for arrival in take(trigger, partition, operand)]


def _report(trigger: TriggerState, partition: Partition, lost: Iterable[Arrival], why: str) -> None:
    numbers: Counter[str] = Counter()
    for arrival in lost:
        numbers[arrival.operand] += arrival.count
    parts = [
        counted(number, "tick") if operand == SCHEDULE else f"{counted(number, 'event')} of {operand}"
        for operand, number in sorted(numbers.items())
    ]
    if parts:
        trigger.notify("expired", partition.key, f"Dropped because {why}: {', '.join(parts)}")


_STEPS: dict[str, Callable[[TriggerState, Partition, Sweep], None]] = {
    "define": _adapt,
    "remove": _remove,
    "drop": _drop,
    "clear": _clear,
    "settle": _settle,
    "release": _release,
    "complete": _complete,
    "resume": lambda trigger, partition, sweep: index(trigger, partition),  # Deadlines start afresh.
}
