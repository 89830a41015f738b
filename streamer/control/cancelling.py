"""Cancelling runs. The record is a final status, which workers count like any other, and which runners listen for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from typing import TypedDict

from streamer import limits, times
from streamer.kafka.connection import Connection
from streamer.messages.control import new_status
from streamer.messages.fields import check_text
from streamer.messages.formats import RUN_STATUS
from streamer.messages.records import RunStatusRecord
from streamer.publish.sending import Sender
from streamer.query.run_reports import ReportedRun, find_runs, no_such_run, read_reports
from streamer.query.selection import firing_order

_LONGEST_REASON = 500


class Cancellation(TypedDict):
    run_id: str
    trigger: str | None
    partition_key: str | None
    was: str | None
    """Its status before; None if there is no such run."""
    done: bool
    """Whether it is cancelled now, or in a dry run would be."""
    message: str


def cancel_runs(
    connection: Connection, run_ids: Iterable[str], *, by: str, reason: str | None = None, dry_run: bool = False
) -> list[Cancellation]:
    """An answer for each id. Nothing is written for a run that is finished, or cancelled already."""
    check_text(by, "the name of who asks", limits.KEY_LENGTH)
    if reason is not None:
        check_text(reason, "the reason", _LONGEST_REASON)
    wanted = list(dict.fromkeys(run_ids))
    runs = find_runs(connection, wanted)
    before = {run_id: each.status for run_id, each in runs.items()}
    unfinished = {run_id: each for run_id, each in runs.items() if not each.final}
    if unfinished and not dry_run:
        _send(connection, unfinished.values(), f"cancelled by {by}{f': {reason}' if reason else ''}")
        read_reports(connection, unfinished)  # A job may have ended meanwhile, and the first final status counts.
    return [_answer(run_id, runs.get(run_id), before.get(run_id)) for run_id in wanted]


def _send(connection: Connection, runs: Iterable[ReportedRun], message: str) -> None:
    by_trigger: defaultdict[str, list[RunStatusRecord]] = defaultdict(list)
    # The latest first, or a runner would start the next of a queue before it heard of that one too.
    for run in sorted((each.run for each in runs), key=firing_order, reverse=True):
        status = new_status(run["run_id"], run["trigger"], "cancelled", times.now(), None, message)
        by_trigger[run["trigger"]].append(status | {"partition_key": run["partition_key"]})
    with closing(Sender(connection)) as sender:
        for trigger, statuses in by_trigger.items():
            sender.send(connection.names.control, RUN_STATUS, statuses, trigger)


def _answer(run_id: str, found: ReportedRun | None, was: str | None) -> Cancellation:
    if found is None:
        return Cancellation(
            run_id=run_id, trigger=None, partition_key=None, was=None, done=False, message=no_such_run(run_id)
        )
    final = found.final
    if final is None:
        message = f"Would cancel {run_id}, which is {'running' if was == 'started' else was}."
    elif final["status"] != "cancelled":
        message = f"Cannot cancel {run_id}: it has {final['status']} already."
    elif was == "cancelled":
        message = f"Nothing to do: {run_id} was {final['message'] or 'cancelled'}."
    else:
        message = f"Cancelled {run_id}. {'Its runner will end it' if was == 'started' else 'It will not start'}."
    return Cancellation(
        run_id=run_id,
        trigger=found.run["trigger"],
        partition_key=found.run["partition_key"],
        was=was,
        done=final is None or final["status"] == "cancelled",
        message=message,
    )
