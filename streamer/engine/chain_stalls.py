"""The `overdue` notice for a chain that waits for a period which will neither run nor be skipped.

Straight after an adopted range, such a period may have all that it needs as history, and so no news to run on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from streamer import times
from streamer.engine import readiness
from streamer.engine.partition.waking import peek
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.stored import BackfillRecord

_PERIODS_SEARCHED = 100
# Someone who has marked a period's inputs usually marks what it makes next, and then nothing is stuck.
_CHECK_AFTER = 5 * times.MINUTE


def warn_if_chain_stalls(trigger: TriggerState, partition: Partition) -> None:
    """For a partition that has begun to wait."""
    if trigger.plan.builds_on and not trigger.recall:
        for key in _stuck_before(trigger, partition):
            _warn(trigger, partition, key)


def warn_of_waiters(trigger: TriggerState, key: str) -> None:
    """For a partition that has just been given history."""
    if (earlier := _stuck_with_waiters(trigger, key)) is None:
        return
    if _has_skip(earlier):
        _warn_of_next(trigger, key)
    elif _next_waiting(trigger, key):
        _check_later(trigger, key)


def chain_check_due(trigger: TriggerState) -> int | None:
    return next((check["check_at"] for check in trigger.shelf(keys.CHAIN_CHECK).values()), None)


def check_chain(trigger: TriggerState) -> None:
    key = next(iter(trigger.shelf(keys.CHAIN_CHECK)))
    trigger.shelve(keys.CHAIN_CHECK, key, None)
    if _stuck_with_waiters(trigger, key):
        _warn_of_next(trigger, key)


def _check_later(trigger: TriggerState, key: str) -> None:
    if key not in trigger.shelf(keys.CHAIN_CHECK):
        context = trigger.context
        trigger.shelve(keys.CHAIN_CHECK, key, {"order": context.next_number(), "check_at": context.now + _CHECK_AFTER})


def _stuck_with_waiters(trigger: TriggerState, key: str) -> Partition | None:
    """History that is still coming may change that. Each waiting partition is checked once it has come."""
    if not trigger.plan.builds_on or not trigger.waiting or trigger.recall:
        return None
    return partition if _is_stuck(trigger, partition := peek(trigger, key)) else None


def _warn_of_next(trigger: TriggerState, key: str) -> None:
    if (partition := _next_waiting(trigger, key)) and key in _stuck_before(trigger, partition):
        _warn(trigger, partition, key)


def _next_waiting(trigger: TriggerState, key: str) -> Partition | None:
    """The nearest that builds on it, perhaps through periods that have had no news."""

    def readers(key: str) -> Iterator[str]:
        return (each.key for name in trigger.plan.builds_on for each in trigger.inputs[name].targets_of(trigger, key))

    return next(filter(None, map(trigger.waiting.get, _reached(key, readers))), None)


def _stuck_before(trigger: TriggerState, partition: Partition) -> list[str]:
    """The search ends at a period that waits, since that gets a notice of its own."""
    plan = trigger.plan
    if all(trigger.inputs[name].is_met(trigger, partition) for name in plan.builds_on):
        return []

    def awaited(key: str) -> Iterator[str]:
        if key != partition.key:
            earlier = peek(trigger, key)
            if (earlier and (earlier.waiting or earlier.has_run)) or _is_made(trigger, key):
                return
        for name in plan.builds_on:
            if shifted := plan.operands[name].shifted:
                yield from reversed(shifted.keys_awaited(key))

    return sorted(key for key in _reached(partition.key, awaited) if _is_stuck(trigger, peek(trigger, key)))


def _reached(start: str, neighbours: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Breadth first. A chain may span years, so the search is bounded."""
    found = [start]
    for key in found:
        for neighbour in neighbours(key):
            if neighbour not in found:
                found.append(neighbour)
                yield neighbour
            if len(found) > _PERIODS_SEARCHED:
                return


def _covers(trigger: TriggerState, backfill: BackfillRecord, key: str) -> bool:
    timeline, listed = trigger.plan.timeline, backfill["partition_keys"]
    if backfill["selects"] != "period" or timeline is None or (start := timeline.start_of(key)) is None:
        return key in listed
    # A range lists keys only to name its segments.
    is_of_line = not listed or timeline.line_of(key) in map(timeline.line_of, listed)
    return is_of_line and backfill["start"] <= start * times.SECOND <= backfill["end"]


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


def _warn(trigger: TriggerState, partition: Partition, stuck: str) -> None:
    if any(_covers(trigger, each, stuck) for each in trigger.backfills):
        _check_later(trigger, stuck)  # That backfill may yet be cancelled.
        return
    message = (
        f"It builds on {stuck}, which has no news to run on, and is not skipped since it has some data. "
        f"`streamer triggers backfill {trigger.name} --partition {stuck}` runs that, and the chain goes on."
    )
    trigger.notify("overdue", partition.key, message, trigger.plan.builds_on)
