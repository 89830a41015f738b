"""Going through the periods that have become complete, to skip those that had no event.

One jump may cover years, so it takes a period at a step and lets the clock move on after a burst. The partitions that
hold news do not wait for this.
"""

from __future__ import annotations

from collections.abc import Sequence

from streamer import limits, times
from streamer.engine.chain_stalls import warn_of_waiters
from streamer.engine.completeness import completion_of, keep, kept
from streamer.engine.partition.knowledge import conclude_soon
from streamer.engine.partition.transitions import settle
from streamer.engine.partition.waking import wake
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState, WaitsForCompleteness

_MEMBERS_A_STEP = 25
_STRIDE = 100 * times.MILLISECOND  # After a burst, steps come in groups, so that each group shares a transaction.


def skipping_due(trigger: TriggerState) -> int | None:
    return min((due for each in trigger.complete_inputs if (due := _due(trigger, each.name)) is not None), default=None)


def step_skipping(trigger: TriggerState) -> None:
    now = trigger.context.now
    input = next(
        each for each in trigger.complete_inputs if (due := _due(trigger, each.name)) is not None and due <= now
    )
    state, completion = kept(trigger, input.name), completion_of(trigger, input.name)
    step, lines = completion.timeline.periods.step, state["lines"]
    if (start := _next_period(trigger, input.name)) is not None:  # The present goes before what a late event reopened.
        keep(trigger, input.name, next=step(start, 1))
    else:
        *others, gap = state["gaps"]
        start, lines = gap["start"], lines if gap["line"] is None else [gap["line"]]
        is_over = (following := step(start, 1)) is None or following >= gap["end"]
        keep(trigger, input.name, gaps=others if is_over else [*others, {**gap, "start": following}])
    work = sum(_visit(trigger, input, key) for key in _keys_at(trigger, input.name, start, lines))
    trigger.context.journal.weight += work
    earliest = now - limits.BURST_SKIPS * times.MILLISECOND
    keep(trigger, input.name, paced_until=max(state["paced_until"], earliest) + max(work, 1) * times.MILLISECOND)


def _due(trigger: TriggerState, name: str) -> int | None:
    state = kept(trigger, name)
    if state["is_new"] or trigger.recall or not (state["gaps"] or _next_period(trigger, name) is not None):
        return None
    return state["paced_until"] - state["paced_until"] % _STRIDE


def _next_period(trigger: TriggerState, name: str) -> int | None:
    """None until it is complete."""
    start, through = kept(trigger, name)["next"], kept(trigger, name)["through"]
    return start if start is not None and completion_of(trigger, name).needed_at(start) <= through else None


def _keys_at(trigger: TriggerState, name: str, start: int, lines: Sequence[str]) -> list[str]:
    """It leaves out those of which the trigger cannot know whether they had an event."""
    completion = completion_of(trigger, name)
    if completion.needed_at(start) <= kept(trigger, name)["unknown_until"]:
        return []
    timeline = completion.timeline
    keys = (
        timeline.keys_at(start)
        if timeline.is_declared
        else [timeline.key_in(line.split("\0"), start) for line in lines]
    )
    is_forgotten = trigger.forgotten is not None and start <= trigger.forgotten
    return [
        key
        for key in keys
        if not trigger.plan.is_before_first(key) and (not is_forgotten or trigger.find(key) or key in trigger.settled)
    ]


def _visit(trigger: TriggerState, input: WaitsForCompleteness, key: str) -> int:
    """Returns how many steps' work it was."""
    input.skip_empty(trigger, wake(trigger, key) or Partition(key))
    if (partition := trigger.find(key)) is None:
        return 1
    if partition.known:  # Its history may have needed only this.
        conclude_soon(trigger, partition, has_skips=True)
        settle(trigger, partition)
        warn_of_waiters(trigger, key)
    period = completion_of(trigger, input.name).period_for(key)
    return 1 + (len(period.members) // _MEMBERS_A_STEP if period else 0)
