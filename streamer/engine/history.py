"""What became of a partition's runs. It is bounded: the latest run, and at most `FOLLOWED_RUNS` unfinished ones."""

from __future__ import annotations

from collections.abc import Mapping
from struct import Struct

from streamer import limits
from streamer.engine.doubts import expect_outputs, lift_doubts
from streamer.engine.state import EarlierRun, PastRuns
from streamer.engine.trigger import TriggerState
from streamer.messages.statuses import (
    CANCELLED,
    FAILED,
    FAILURES,
    FINAL_STATUSES,
    PENDING,
    STARTED,
    SUCCEEDED,
    TRANSITIONS,
)
from streamer.wording import shortened

_ENTRY = Struct("<qq")
"""A run's number, and when it fired; 0 once it has started."""
_BY_A_RUNNER = (STARTED, SUCCEEDED, FAILED)
_MOST_BYTES = limits.FOLLOWED_RUNS * _ENTRY.size


def note_run(trigger: TriggerState, key: str, history: PastRuns) -> None:
    """The trigger's latest run is for this partition."""
    number, now, unfinished = trigger.runs.count, trigger.context.now, history.unfinished
    if len(unfinished) >= _MOST_BYTES:  # The oldest stay, since they say how long runs have been waiting.
        _let_go(trigger, key, _ENTRY.unpack(unfinished[-_ENTRY.size :])[0])
        unfinished = unfinished[: -_ENTRY.size]
    if history.status in FAILURES:
        trigger.runs.failing -= 1
    elif history.status == STARTED:
        trigger.runs.started -= 1
    if history.status and history.status != PENDING:
        history.earlier = EarlierRun(history.run, history.fired_at, history.status, history.message)
    if history.outputs:
        expect_outputs(history)
    history.unfinished = unfinished + _ENTRY.pack(number, now)
    history.run, history.fired_at, history.status = number, now, PENDING
    history.message, history.retracted = "", False


def note_status(trigger: TriggerState, key: str, history: PastRuns, number: int, status: str, message: str) -> None:
    """For a run that is unfinished. One that has timed out still is: its runner may yet report."""
    unfinished, message = dict(_ENTRY.iter_unpack(history.unfinished)), shortened(message, limits.REASON_LENGTH)
    fired_at, history.reported_at = unfinished[number], trigger.context.now
    never_ran = status == CANCELLED and fired_at > 0
    for other, waiting_since in list(unfinished.items()):
        # A partition's runs are taken in order, so an earlier one that has not started was passed over.
        is_passed = other < number and waiting_since and status in _BY_A_RUNNER
        if is_passed or (other == number and status in FINAL_STATUSES):
            _let_go(trigger, key, other)
            del unfinished[other]
        elif other == number:
            unfinished[other] = 0
    history.unfinished = b"".join(_ENTRY.pack(*each) for each in unfinished.items())
    trigger.runs.pending.pop(number, None)
    if status == SUCCEEDED:
        note_success(trigger, history)
    if number != history.run:
        earlier = history.earlier
        if history.status == PENDING and not never_ran and not (earlier and earlier.run > number):
            history.earlier = EarlierRun(number, fired_at or (earlier.fired_at if earlier else 0), status, message)
    elif never_ran and (before := _run_before(history, unfinished)):
        history.earlier = history.earlier if before.status == PENDING else None
        history.run, history.fired_at = before.run, before.fired_at
        set_status(trigger, history, before.status, before.message)
    # A partition that was skipped meanwhile has no run's status, so any report counts.
    elif status == history.status or status in TRANSITIONS.get(history.status, TRANSITIONS[PENDING]):
        history.earlier = None
        set_status(trigger, history, status, message)


def _run_before(history: PastRuns, unfinished: Mapping[int, int]) -> EarlierRun | None:
    """The one that is the latest again, now that the latest was cancelled before it started."""
    pending = [number for number, fired_at in unfinished.items() if fired_at]
    return EarlierRun(pending[-1], unfinished[pending[-1]], PENDING, "") if pending else history.earlier


def set_status(trigger: TriggerState, history: PastRuns, status: str, message: str = "") -> None:
    trigger.runs.failing += (status in FAILURES) - (history.status in FAILURES)
    trigger.runs.started += (status == STARTED) - (history.status == STARTED)
    history.status, history.message = status, message


def follow_again(trigger: TriggerState, key: str, history: PastRuns) -> None:
    """Its latest run was silent for so long that the partition settled, and is heard of after all."""
    history.status, history.fired_at = STARTED, trigger.context.now
    trigger.runs.started += 1
    history.unfinished += _ENTRY.pack(history.run, 0)
    trigger.runs.unfinished[history.run] = (*trigger.runs.unfinished.get(history.run, ()), key)


def unfinished_runs(history: PastRuns) -> list[int]:
    return [number for number, _ in _ENTRY.iter_unpack(history.unfinished)]


def has_started(history: PastRuns, number: int) -> bool:
    """Of a run that is unfinished."""
    return (number, 0) in _ENTRY.iter_unpack(history.unfinished)


def note_success(trigger: TriggerState, history: PastRuns) -> None:
    history.succeeded = True
    mark_late(trigger, history, False)


def mark_late(trigger: TriggerState, history: PastRuns, late: bool) -> None:
    trigger.runs.late += late - history.late
    history.late = late


def forget_history(trigger: TriggerState, key: str, history: PastRuns) -> None:
    lift_doubts(trigger, key, history)
    trigger.runs.failing -= history.status in FAILURES
    trigger.runs.started -= history.status == STARTED
    trigger.runs.late -= history.late
    for number, _ in _ENTRY.iter_unpack(history.unfinished):
        _let_go(trigger, key, number)


def restore_history(trigger: TriggerState, key: str, history: PastRuns) -> None:
    trigger.runs.failing += history.status in FAILURES
    trigger.runs.started += history.status == STARTED
    trigger.runs.late += history.late
    for number, fired_at in _ENTRY.iter_unpack(history.unfinished):
        trigger.runs.unfinished[number] = (*trigger.runs.unfinished.get(number, ()), key)
        if fired_at:
            trigger.runs.pending[number] = fired_at


def _let_go(trigger: TriggerState, key: str, number: int) -> None:
    if len(keys := trigger.runs.unfinished[number]) > 1:
        trigger.runs.unfinished[number] = tuple(each for each in keys if each != key)
    else:
        del trigger.runs.unfinished[number]
        trigger.runs.pending.pop(number, None)
