"""What became of a partition's runs. It is bounded: the latest run, and at most `FOLLOWED_RUNS` unfinished ones."""

from __future__ import annotations

from struct import Struct

from streamer import limits
from streamer.engine.state import PastRuns
from streamer.engine.trigger import TriggerState
from streamer.messages.control import FAILURES, FINAL_STATUSES
from streamer.wording import shortened

_ENTRY = Struct("<qq")
"""A run's number, and when it fired; 0 once it has started."""
_MOST_BYTES = limits.FOLLOWED_RUNS * _ENTRY.size


def note_run(trigger: TriggerState, key: str, history: PastRuns) -> None:
    """The trigger's latest run is for this partition."""
    number, now, unfinished = trigger.runs.count, trigger.context.now, history.unfinished
    if len(unfinished) >= _MOST_BYTES:  # The oldest stay, since they say how long runs have been waiting.
        _let_go(trigger, key, _ENTRY.unpack(unfinished[-_ENTRY.size :])[0])
        unfinished = unfinished[: -_ENTRY.size]
    if history.status in FAILURES:
        trigger.runs.failing -= 1
    history.unfinished = unfinished + _ENTRY.pack(number, now)
    history.run, history.fired_at, history.status = number, now, "pending"
    history.message, history.retracted = "", False


def note_status(trigger: TriggerState, key: str, history: PastRuns, number: int, status: str, message: str) -> None:
    """For a run that is unfinished. One that has timed out still is: its runner may yet report."""
    if number == history.run and (status, history.status) != ("started", "timed_out"):
        trigger.runs.failing += (status in FAILURES) - (history.status in FAILURES)
        history.status, history.message = status, shortened(message, limits.REASON_LENGTH)
    if status == "succeeded":
        note_success(trigger, history)
    kept = []
    for other, fired_at in _ENTRY.iter_unpack(history.unfinished):
        # A partition's runs are taken in order, so an earlier one that has not started was passed over.
        is_passed = other < number and fired_at and status in ("started", "succeeded", "failed")
        if is_passed or (other == number and status in FINAL_STATUSES):
            _let_go(trigger, key, other)
        else:
            kept.append(_ENTRY.pack(other, 0 if other == number else fired_at))
    history.unfinished = b"".join(kept)
    trigger.runs.pending.pop(number, None)


def note_success(trigger: TriggerState, history: PastRuns) -> None:
    history.succeeded = True
    mark_late(trigger, history, False)


def mark_late(trigger: TriggerState, history: PastRuns, late: bool) -> None:
    trigger.runs.late += late - history.late
    history.late = late


def forget_history(trigger: TriggerState, key: str, history: PastRuns) -> None:
    trigger.runs.failing -= history.status in FAILURES
    trigger.runs.late -= history.late
    for number, _ in _ENTRY.iter_unpack(history.unfinished):
        _let_go(trigger, key, number)


def restore_history(trigger: TriggerState, key: str, history: PastRuns) -> None:
    trigger.runs.failing += history.status in FAILURES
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
