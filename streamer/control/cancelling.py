"""Cancelling runs. The record is a final status, which workers count like any other, and which runners listen for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from streamer import times
from streamer.control.answers import Outcome, OutcomeStatus, outcome
from streamer.control.plans import ChangePlan, Step
from streamer.control.requests import ChangeRequest, distinct
from streamer.messages.control import new_status
from streamer.messages.formats import COMMAND, RUN_STATUS
from streamer.messages.records import RunRecord, RunStatusRecord
from streamer.messages.statuses import CANCELLED, STARTED
from streamer.publish.sending import Sender
from streamer.query.runs import FoundRun, find_runs, no_such_run
from streamer.query.selection import firing_order


def plan_cancel(request: ChangeRequest, run_ids: Iterable[str]) -> ChangePlan:
    """Nothing is written for a run that is finished, or cancelled already."""
    wanted = distinct(run_ids, "a run's id")
    found = find_runs(request.connection, wanted)
    steps = [Step(_expected(run_id, found.get(run_id))) for run_id in wanted]
    # The latest goes first, or a runner would start the next of a queue before it heard of that one too.
    unfinished = sorted((each.run for each in found.values() if not each.is_final), key=firing_order, reverse=True)
    return _Cancellation(request, steps, runs=unfinished)


@dataclass(kw_only=True)
class _Cancellation(ChangePlan):
    runs: list[RunRecord]

    def _send(self) -> list[Outcome]:
        outcomes = [step.expected for step in self.steps]
        if not self.runs:
            return outcomes
        self._write_statuses()
        # A job may have ended meanwhile, and the first final status counts.
        now = find_runs(self.request.connection, [run["run_id"] for run in self.runs])
        return [
            _result(each, now.get(each["run_id"] or "")) if each["status"] == "planned" else each for each in outcomes
        ]

    def _write_statuses(self) -> None:
        connection, reason = self.request.connection, self.request.reason
        message = f"cancelled by {self.request.by}{f': {reason}' if reason else ''}"
        by_trigger: defaultdict[str, list[RunStatusRecord]] = defaultdict(list)
        for run in self.runs:
            status = new_status(run["run_id"], run["trigger"], CANCELLED, times.now(), None, message)
            by_trigger[run["trigger"]].append(status | {"partition_key": run["partition_key"]})
        with closing(Sender(connection)) as sender:
            for trigger, statuses in by_trigger.items():
                sender.send(connection.names.control, RUN_STATUS, statuses, trigger)
                deed = self.request.deed("cancel", trigger, [status["run_id"] for status in statuses])
                sender.send(connection.names.control, COMMAND, [deed], trigger)


def _expected(run_id: str, found: FoundRun | None) -> Outcome:
    if found is None:
        return outcome("cancel", None, "refused", no_such_run(run_id), run_id=run_id)
    run, was = found.run, found.status
    status: OutcomeStatus
    if not found.is_final:
        status, message = "planned", f"Would cancel {run_id}, which is {'running' if was == STARTED else was}."
    elif was == CANCELLED:
        status, message = "done", f"Nothing to do: {run_id} was {found.message or 'cancelled'}."
    else:
        status, message = "refused", _too_late(found)
    return outcome(
        "cancel", run["trigger"], status, message, run_id=run_id, partition_key=run["partition_key"], was=was
    )


def _result(expected: Outcome, now: FoundRun | None) -> Outcome:
    if now and now.is_final and now.status != CANCELLED:
        return expected | {"status": "refused", "message": _too_late(now)}
    effect = "Its runner will end it" if expected["was"] == STARTED else "It will not start"
    return expected | {"status": "done", "message": f"Cancelled {expected['run_id']}. {effect}."}


def _too_late(found: FoundRun) -> str:
    return f"Cannot cancel {found.run['run_id']}: it has {found.status} already."
