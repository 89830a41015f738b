"""How a partition stands, in one word, and what became of its latest run."""

from __future__ import annotations

from streamer.engine.explanation import LatestRun
from streamer.engine.state import Partition, PastRuns
from streamer.engine.trigger import TriggerState
from streamer.messages.statuses import CANCELLED, FAILURES, PENDING, STARTED, TIMED_OUT
from streamer.times import iso_or_none

_RUN_WORDS = {
    PENDING: "has not been taken by any runner",
    STARTED: "is still running",
    "fired": "was never reported on",
    TIMED_OUT: "timed out",
    CANCELLED: "was cancelled",
}


def state_of(partition: Partition) -> str:
    if partition.state == "idle":
        return "fired" if partition.fired_at or partition.revision else "idle"
    return "held" if partition.ready_order else "overdue" if partition.overdue else "waiting"


def status_of(trigger: TriggerState, partition: Partition) -> str:
    is_waiting = bool(partition.waiting) and partition.key not in trigger.ahead
    return whole_status(partition, is_waiting, trigger.sla.is_late)


def whole_status(partition: Partition, is_waiting: bool, is_trigger_late: bool) -> str:
    """Its whole state in one word, with what became of its latest run. The worst news wins."""
    history = partition.history or PastRuns()
    if history.status in FAILURES:
        return history.status
    if partition.ready_order:
        return "held"
    if history.status in (PENDING, STARTED):
        return history.status
    if history.retracted:
        return "retracted"
    if history.late or partition.overdue or (is_trigger_late and not partition.key):
        return "late"
    if is_waiting:
        return "waiting"
    return history.status or ("fired" if partition.fired_at or partition.revision else "idle")


def latest_run(trigger: TriggerState, partition: Partition) -> LatestRun | None:
    history = partition.history
    if history is None or not history.run:
        return None
    run_id, fired_at = trigger.run_id(history.run), iso_or_none(history.fired_at or None)
    return {"run_id": run_id, "status": history.status, "fired_at": fired_at, "message": history.message or None}


def run_in_words(run: LatestRun) -> str:
    what = _RUN_WORDS.get(run["status"], run["status"]) + (f": {run['message']}" if run["message"] else "")
    return f"its run {run['run_id']} {what}"
