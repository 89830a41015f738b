"""The `overdue` notice for a chain that waits for a period which will neither run nor be skipped.

Straight after an adopted range, such a period may have all that it needs as history, and so no news to run on.
"""

from __future__ import annotations

from streamer import times
from streamer.engine import readiness
from streamer.engine.partition.waking import peek
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState
from streamer.messages import keys

_PERIODS_BACK = 100
# Someone who has marked a period's inputs usually marks what it makes next, and then nothing is stuck.
_TIME_TO_MARK_OUTPUT = 5 * times.MINUTE


def warn_if_chain_stalls(trigger: TriggerState, partition: Partition) -> None:
    """For a partition that has begun to wait."""
    if trigger.plan.builds_on and not trigger.recall and (stuck := _stuck_before(trigger, partition)):
        _notify(trigger, partition, stuck)


def warn_of_waiters(trigger: TriggerState, key: str) -> None:
    """For a partition that has just been given history."""
    if (earlier := _stuck_with_waiters(trigger, key)) is None:
        return
    if _has_skip(earlier):
        _warn_of_next(trigger, key)
    elif key not in trigger.shelf(keys.CHAIN_CHECK) and _next_waiting(trigger, key):
        check_at = trigger.context.now + _TIME_TO_MARK_OUTPUT
        trigger.shelve(keys.CHAIN_CHECK, key, {"order": trigger.context.next_number(), "check_at": check_at})


def chain_check_due(trigger: TriggerState) -> int | None:
    return next((check["check_at"] for check in trigger.shelf(keys.CHAIN_CHECK).values()), None)


def check_chain(trigger: TriggerState) -> None:
    key = next(iter(trigger.shelf(keys.CHAIN_CHECK)))
    trigger.shelve(keys.CHAIN_CHECK, key, None)
    if _stuck_with_waiters(trigger, key):
        _warn_of_next(trigger, key)


def _stuck_with_waiters(trigger: TriggerState, key: str) -> Partition | None:
    """History that is still coming may change that. Each waiting partition is checked once it has come."""
    if not trigger.plan.builds_on or not trigger.waiting or trigger.recall:
        return None
    return partition if _is_stuck(trigger, partition := peek(trigger, key)) else None


def _warn_of_next(trigger: TriggerState, key: str) -> None:
    if (partition := _next_waiting(trigger, key)) and _stuck_before(trigger, partition) == key:
        _notify(trigger, partition, key)


def _next_waiting(trigger: TriggerState, key: str) -> Partition | None:
    """The first after it with the same segments. Any later one waits for that."""
    if (timeline := trigger.plan.timeline) is None:
        return None
    start = timeline.start_of(key)
    for _ in range(_PERIODS_BACK):
        if start is None or (start := timeline.periods.step(start, 1)) is None:
            break
        if partition := trigger.waiting.get(timeline.moved(key, start)):
            return partition
    return None


def _stuck_before(trigger: TriggerState, partition: Partition) -> str | None:
    plan, timeline = trigger.plan, trigger.plan.timeline
    if timeline is None or all(trigger.inputs[name].is_met(trigger, partition) for name in plan.builds_on):
        return None
    start = timeline.start_of(partition.key)
    for _ in range(_PERIODS_BACK):
        if start is None or (start := timeline.periods.step(start, -1)) is None:
            break
        earlier = peek(trigger, key := timeline.moved(partition.key, start))
        if _is_stuck(trigger, earlier):
            return None if _is_in_backfill(trigger, key, start) else key
        if plan.is_before_first(key) or (earlier and (earlier.waiting or earlier.has_run)) or _is_made(trigger, key):
            break
    return None


def _is_in_backfill(trigger: TriggerState, key: str, start: int) -> bool:
    return any(
        each["start"] <= start * times.SECOND <= each["end"]
        if each["selects"] == "period"
        else key in each["partition_keys"]
        for each in trigger.backfills
    )


def _has_skip(partition: Partition) -> bool:
    return any(each.is_skipped for known in (partition.known or {}).values() for each in known.values())


def _is_stuck(trigger: TriggerState, partition: Partition | None) -> bool:
    if partition is None or partition.waiting or partition.has_run or not partition.known:
        return False
    if partition.history and partition.history.status == "skipped":
        return False
    return trigger.plan.condition.holds(readiness.met(trigger, partition)) and not _is_made(trigger, partition.key)


def _is_made(trigger: TriggerState, key: str) -> bool:
    """Whether what it makes has been marked or has come, as the partitions that build on it know."""
    for name in trigger.plan.builds_on:
        for target in trigger.inputs[name].targets_of(trigger, key):
            rollups = (reader.rollups or {}).items() if (reader := peek(trigger, target.key)) else ()
            if any(place[0] == name and each.present.issuperset(target.members) for place, each in rollups):
                return True
    return False


def _notify(trigger: TriggerState, partition: Partition, stuck: str) -> None:
    message = (
        f"It builds on {stuck}, which has no news to run on, and is not skipped since it has some data. "
        f"`streamer triggers backfill {trigger.name} --partition {stuck}` runs that, and the chain goes on."
    )
    trigger.notify("overdue", partition.key, message, trigger.plan.builds_on)
