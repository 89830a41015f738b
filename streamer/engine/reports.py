"""What runners report of a trigger's runs, and what happens when they do not."""

from __future__ import annotations

from streamer import times
from streamer.engine.history import note_status
from streamer.engine.runs import end_run
from streamer.engine.sla import note_succeeded
from streamer.engine.trigger import TriggerState
from streamer.messages.records import Instruction


def take_report(trigger: TriggerState, report: Instruction) -> None:
    """The first final status counts. A router of 0.1.0 sent only those, and did not say which."""
    run_id, status = report["id"], report["status"] or "succeeded"
    if status != "started":
        end_run(trigger, run_id)
    if (number := trigger.number_of(run_id)) is None:
        return
    keys = trigger.runs.unfinished.get(number, ())
    _note(trigger, number, status, report["reason"] or "")
    if status == "succeeded" and trigger.plan.sla:
        note_succeeded(trigger, sorted(keys))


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
        _note(trigger, run["number"], "timed_out", f"it was not reported finished within {limit}")


def _note(trigger: TriggerState, number: int, status: str, message: str) -> None:
    for key in trigger.runs.unfinished.get(number, ()):
        partition = trigger.find(key)
        assert partition is not None and partition.history is not None
        note_status(trigger, key, partition.history, number, status, message)
        trigger.changed(partition)
