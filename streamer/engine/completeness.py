"""What a trigger keeps for each `complete` input: how far the asset is complete, and from where periods count."""

from __future__ import annotations

from typing import Any, cast

from streamer import limits, times
from streamer.definitions.completion import Completion
from streamer.engine.operand_changes import OperandChanges
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.stored import Gap, InputCompleteness

PATIENCE = times.DAY
"""How long news waits for a completeness that does not move before a notice says so."""

# They share one record.
_MOST_GAPS = 2 * limits.SKIPPED_SEGMENTS
_LINES_LENGTH = 50_000
_NEW: InputCompleteness = {
    "order": 0,
    "through": times.EARLIEST,
    "is_new": True,
    "unknown_until": times.EARLIEST,
    "first": None,
    "next": None,
    "gaps": (),
    "lines": (),
    "has_more_lines": False,
    "paced_until": 0,
    "check_at": None,
}


def kept(trigger: TriggerState, name: str) -> InputCompleteness:
    return trigger.shelf(keys.COMPLETE).get(name, _NEW)


def keep(trigger: TriggerState, name: str, **changes: Any) -> None:
    trigger.shelve(keys.COMPLETE, name, cast(InputCompleteness, {**kept(trigger, name), **changes}))


def complete_through(trigger: TriggerState, name: str) -> int | None:
    through = kept(trigger, name)["through"]
    return None if through == times.EARLIEST else through


def completion_of(trigger: TriggerState, name: str) -> Completion:
    completion = trigger.plan.operands[name].completion
    assert completion is not None
    return completion


def follow_completeness(trigger: TriggerState, changes: OperandChanges) -> None:
    """After a new definition. An input whose periods or events are now others looks for the empty ones afresh."""
    before = {
        changes.renamed.get(name, name): each
        for name, each in trigger.shelf(keys.COMPLETE).items()
        if name not in changes.dropped
    }
    trigger.empty_shelf(keys.COMPLETE)
    for name, operand in trigger.plan.operands.items():
        if operand.completion is None:
            continue
        if name in before and name not in changes.remapped | changes.refiltered:
            trigger.shelve(keys.COMPLETE, name, before[name])
            continue
        through, check_at = before.get(name, _NEW)["through"], trigger.context.now + PATIENCE
        keep(trigger, name, order=trigger.context.next_number(), through=through, check_at=check_at)
        if (first := operand.completion.first) is not None:
            keep(trigger, name, first=first, next=_first_reader(operand.completion, first))


def end_of_readers(completion: Completion, instant: int) -> int:
    """How far the asset must be complete for all the partitions that wait for the period of this instant."""
    start = None if instant == times.EARLIEST else completion.timeline.periods.containing(instant // times.SECOND)
    return max(map(completion.needed_at, () if start is None else completion.readers_of(start)), default=times.EARLIEST)


def note_missed_events(trigger: TriggerState) -> None:
    """It has not heard of all the events so far, so it cannot tell which periods until now were empty."""
    for each in trigger.complete_inputs:
        until = end_of_readers(completion_of(trigger, each.name), trigger.context.now)
        keep(trigger, each.name, unknown_until=max(until, kept(trigger, each.name)["unknown_until"]))


def note_period(trigger: TriggerState, name: str, key: str) -> None:
    """Something is known of this mapped key, so the periods from there on are expected, and so are its segments."""
    completion = completion_of(trigger, name)
    if (start := completion.timeline.start_of(key)) is None:
        return
    first = kept(trigger, name)["first"]
    if completion.first is None and (first is None or start < first) and not _is_stray(trigger, completion, start):
        _begin_at(trigger, name, start)
    if not completion.timeline.is_declared:
        _note_line(trigger, name, "\0".join(completion.timeline.line_of(key)), key)


def _is_stray(trigger: TriggerState, completion: Completion, start: int) -> bool:
    """One row whose time is a placeholder, such as the year 1, must not have millions of periods skipped."""
    length = (completion.timeline.periods.step(start, 1) or start) - start
    return trigger.context.now // times.SECOND - start > length * limits.SKIPPED_PERIODS


def _first_reader(completion: Completion, first: int) -> int:
    return next(iter(completion.readers_of(first)), first)


def _begin_at(trigger: TriggerState, name: str, start: int) -> None:
    state, completion = kept(trigger, name), completion_of(trigger, name)
    first, coming, reader = state["first"], state["next"], _first_reader(completion, start)
    if first is None or coming is None or coming == _first_reader(completion, first):
        keep(trigger, name, first=start, next=reader)
    else:
        keep(trigger, name, first=start)
        end = min(coming, max(completion.readers_of(first), default=first))
        _add_gap(trigger, name, {"start": reader, "end": end, "line": None})


def _note_line(trigger: TriggerState, name: str, line: str, key: str) -> None:
    state = kept(trigger, name)
    if state["has_more_lines"] or line in state["lines"]:
        return
    if len(state["lines"]) >= limits.SKIPPED_SEGMENTS or sum(map(len, state["lines"])) > _LINES_LENGTH:
        keep(trigger, name, has_more_lines=True)
        message = (
            f"It follows {len(state['lines']):,} segments of {name}, and has room for no more. "
            "For any others, a complete period in which nothing waits is not skipped."
        )
        trigger.notify("forgetting", key, message)
        return
    keep(trigger, name, lines=[*state["lines"], line])
    if state["first"] is not None and state["next"] is not None:
        start = _first_reader(completion_of(trigger, name), state["first"])
        _add_gap(trigger, name, {"start": start, "end": state["next"], "line": line})


def _add_gap(trigger: TriggerState, name: str, gap: Gap) -> None:
    if gap["start"] < gap["end"]:
        gaps = [*kept(trigger, name)["gaps"], gap]
        if len(gaps) > _MOST_GAPS:  # Looking at a period again changes nothing.
            start, end = min(each["start"] for each in gaps), max(each["end"] for each in gaps)
            gaps = [{"start": start, "end": end, "line": None}]
        keep(trigger, name, gaps=gaps)
