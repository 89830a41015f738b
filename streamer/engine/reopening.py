"""The `reopened` notice: news for a partition that was built, but that does not know what from."""

from __future__ import annotations

from streamer.engine.readiness import missing
from streamer.engine.state import ByHand, Partition
from streamer.engine.trigger import TriggerState

_NAMED = 5


def warn_if_reopened(trigger: TriggerState, partition: Partition, is_new: bool) -> None:
    """For one that news has left waiting. It `is_new` if that news opened it."""
    history = partition.history
    if not partition.key or trigger.recall:
        return
    if history and history.succeeded and not partition.revision:
        history.by_hand = history.by_hand or ByHand()
        if not history.by_hand.is_reopened:
            history.by_hand.is_reopened = True
            trigger.changed(partition)
            advice = "If that data exists, `streamer assets mark` says so, and it runs."
            _notify(trigger, partition, "that only a backfill or a person has run", advice)
    elif is_new and trigger.forgotten is not None:
        start = trigger.plan.time_of(partition.key)
        if start is not None and start <= trigger.forgotten:
            advice = "`streamer assets mark` says what exists; without `retention` it would have run."
            _notify(trigger, partition, "that `retention` has forgotten", advice)


def _notify(trigger: TriggerState, partition: Partition, which: str, advice: str) -> None:
    lacking = missing(trigger, partition)
    words = []
    for name in lacking[:_NAMED]:
        _, period, present = trigger.inputs[name].standing(trigger, partition)
        keys = period.describe(period.members - present)[:_NAMED] if period else [partition.key]
        words.append(f"{name} [{', '.join(keys)}]")
    message = f"News came for a partition {which}, so it waits for {', '.join(words)}. {advice}"
    trigger.notify("reopened", partition.key, message, lacking)
