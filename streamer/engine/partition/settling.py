"""What becomes of a partition that has been quiet for long: it is packed, or under `retention` forgotten."""

from __future__ import annotations

from streamer import limits
from streamer.engine import readiness
from streamer.engine.partition.transitions import forget
from streamer.engine.state import ByHand, Partition, PastRuns
from streamer.engine.timers import Phase
from streamer.engine.trigger import TriggerState
from streamer.messages.statuses import PENDING, STARTED


def put_away(trigger: TriggerState, partition: Partition) -> None:
    if not readiness.will_forget(trigger, partition):
        _pack(trigger, partition)
        return
    if partition.revision and (start := trigger.plan.time_of(partition.key)) is not None:
        trigger.forgotten = start if trigger.forgotten is None else max(start, trigger.forgotten)
    forget(trigger, partition)


def pack_if_quiet(trigger: TriggerState, partition: Partition) -> None:
    """For a sweep, which would otherwise have all of a trigger's partitions unpacked before any timer could run."""
    if trigger.idle.get(partition.key) is partition and not readiness.will_forget(trigger, partition):
        partition.touched_at = trigger.context.now - readiness.QUIET
        if readiness.dues(trigger, partition) == [(trigger.context.now, Phase.FORGET)]:
            _pack(trigger, partition)


def _pack(trigger: TriggerState, partition: Partition) -> None:
    """It keeps what a correction needs: what was met, its revision and how it ended."""
    forget(trigger, partition)
    history = _outcome(partition.history)
    has_losses = trigger.complete_inputs and partition.versions  # Without them, its period would seem empty.
    if not (partition.revision or partition.consumed or partition.known or partition.rollups or history or has_losses):
        return
    kept = Partition(
        partition.key,
        revision=partition.revision,
        logical_date=partition.logical_date,
        consumed=partition.consumed,
        rollups=partition.rollups or None,
        versions=partition.versions,
        history=history,
        known=partition.known,
    )
    is_time = trigger.plan.time_of(partition.key) is not None
    trigger.store_blocks(trigger.settled.add(kept, 0 if is_time else trigger.context.next_number()))
    if trigger.settled.untimed > limits.SETTLED_KEYS:
        _forget_oldest(trigger)


def _outcome(history: PastRuns | None) -> PastRuns | None:
    if history is None or not (history.status or history.succeeded or history.retracted):
        return None
    # A run that nobody has reported on for so long keeps only its number, in case somebody still does.
    run, status = (history.run, "fired") if history.status in (PENDING, STARTED, "fired") else (0, history.status)
    by_hand = ByHand(is_done=True) if history.by_hand and history.by_hand.is_done else None
    return PastRuns(run, status=status, succeeded=history.succeeded, retracted=history.retracted, by_hand=by_hand)


def _forget_oldest(trigger: TriggerState) -> None:
    trigger.store_blocks(trigger.settled.remove(key := trigger.settled.oldest_untimed()))
    if not trigger.is_forgetting:
        trigger.is_forgetting = True
        message = (
            f"It remembers {limits.SETTLED_KEYS:,} settled keys that are no times, which is the limit. From now on it "
            "forgets the oldest, and an event for one of those starts it afresh."
        )
        trigger.notify("forgetting", key, message)
