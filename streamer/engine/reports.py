"""What runners report of a trigger's runs, and what happens when they do not."""

from __future__ import annotations

from streamer import times
from streamer.engine.doubts import cast_doubts, expect_outputs, lift_doubts
from streamer.engine.failures import note_end
from streamer.engine.history import follow_again, has_started, note_status
from streamer.engine.partition.transitions import index, settle
from streamer.engine.partition.waking import history_of, peek
from streamer.engine.runs import end_run
from streamer.engine.sla import note_succeeded
from streamer.engine.trigger import TriggerState
from streamer.messages.control import new_status
from streamer.messages.records import Instruction
from streamer.messages.statuses import CANCELLED, FAILURES, STARTED, SUCCEEDED, TIMED_OUT


def take_report(trigger: TriggerState, report: Instruction) -> None:
    """A router of 0.1.0 sent only final statuses, and did not say which."""
    if (key := report["partition_key"]) and (number := trigger.number_of(report["id"])) not in trigger.runs.unfinished:
        partition = peek(trigger, key)
        if partition and partition.history and (partition.history.run, partition.history.status) == (number, "fired"):
            follow_again(trigger, key, history_of(trigger, key)[1])
    take_status(trigger, report["id"], report["status"] or SUCCEEDED, report["reason"] or "")


def take_status(trigger: TriggerState, run_id: str, status: str, message: str) -> None:
    """The first final status counts."""
    if status != STARTED:
        end_run(trigger, run_id)
    if (number := trigger.number_of(run_id)) is None:
        return
    keys = trigger.runs.unfinished.get(number, ())
    _note(trigger, number, status, message)
    if status != STARTED:  # After the doubts, so that a clean-up does not read what the run may have spoilt.
        note_end(trigger, run_id, status, message)
    if status == SUCCEEDED and trigger.plan.sla:
        note_succeeded(trigger, sorted(keys))


def cancel_run(trigger: TriggerState, number: int, why: str) -> None:
    """Runners hear of it as of any cancellation."""
    run_id, keys = trigger.run_id(number), trigger.runs.unfinished.get(number, ())
    status = new_status(run_id, trigger.name, CANCELLED, trigger.context.now, message=why)
    trigger.context.journal.statuses.append(status | {"partition_key": keys[0] or None if len(keys) == 1 else None})
    take_status(trigger, run_id, CANCELLED, why)


def time_out_due(trigger: TriggerState) -> int | None:
    if not trigger.runs.active:
        return None
    patience = trigger.plan.run_timeout if trigger.plan.waits_for_runs else trigger.watched_for
    return next(iter(trigger.runs.active.values()))["fired_at"] + patience


def time_out(trigger: TriggerState) -> None:
    run_id, run = next(iter(trigger.runs.active.items()))
    end_run(trigger, run_id)
    if trigger.plan.waits_for_runs:  # Otherwise it was followed only for a trigger downstream, which has given up.
        limit = times.format_duration(trigger.plan.run_timeout)
        message = f"The run {run_id} was not reported finished within {limit}"
        trigger.notify("timed_out", run["partition_key"], message, run_id=run_id)
        _note(trigger, run["number"], TIMED_OUT, why := f"it was not reported finished within {limit}")
        note_end(trigger, run_id, TIMED_OUT, why)


def _note(trigger: TriggerState, number: int, status: str, message: str) -> None:
    for key in sorted(trigger.runs.unfinished.get(number, ())):
        partition = trigger.find(key)
        assert partition is not None and partition.history is not None
        history = partition.history
        # A run that was cancelled before it started has touched no data.
        has_run = status != CANCELLED or has_started(history, number)
        is_latest, fired_at = number == history.run, history.fired_at
        note_status(trigger, key, history, number, status, message)
        trigger.changed(partition)
        if status == STARTED:
            continue
        if status == SUCCEEDED and (is_latest or (history.outputs and history.outputs.doubted_by <= number)):
            lift_doubts(trigger, key, history)
        if has_run and number < history.run:
            expect_outputs(history)
        if history.status in FAILURES or (history.status == CANCELLED and is_latest and has_run):
            cast_doubts(trigger, key, history)
        if status == SUCCEEDED and history.by_hand and history.by_hand.fired == number:
            history.by_hand.excused_at = fired_at if is_latest else trigger.context.now
            settle(trigger, partition)
        else:
            index(trigger, partition)  # It may settle sooner now, or not at all.
