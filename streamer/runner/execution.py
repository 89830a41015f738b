"""One run from start to end: the attempts, the outlets and the status."""

from __future__ import annotations

import logging
import os
import time
from functools import partial

from streamer import times
from streamer.errors import Interrupted
from streamer.messages.control import new_status
from streamer.messages.formats import EVENT, RUN_STATUS, Fields, Format
from streamer.messages.outputs import Run, outlet_ids
from streamer.messages.records import EventRecord, RunStatusRecord
from streamer.publish.publisher import checked_record
from streamer.redact import Secrets
from streamer.retries import retry
from streamer.runner.control_listener import ControlListener
from streamer.runner.handlers import failure_from
from streamer.runner.jobs import Attempt, Cancelled, JobFailed, Patience, Work, subject_of
from streamer.runner.options import Options
from streamer.runner.output import Output
from streamer.runner.stopping import Stopping
from streamer.wording import shortened

log = logging.getLogger("streamer.runner.jobs")

_LONGEST_CAUSE = 1_000
_LONGEST_LINE = 500


class Execution:
    """Shared by the threads of all slots. `work` and `options` may be replaced, and count from the next attempt."""

    def __init__(self, listener: ControlListener, work: Work, group: str, options: Options, stopping: Stopping) -> None:
        self.work = work
        self.options = options
        self._listener = listener
        self._names = listener.connection.names
        self._group = group
        self._stopping = stopping
        self._secrets = Secrets(os.environ)

    def execute(self, run: Run) -> str | None:
        """The final status, or None if the run was cancelled before it began. Kafka then has all there is to say."""
        if self.options.report and not self._is_cancelled(run):
            retry(self._listener.catch_up, self._stopping.requested, log)
        if self._is_cancelled(run):
            log.info("Skipped %s: %s.", label(run), self._listener.cancellation(run.run_id))
            return None
        self._report(run, self._status(run, "started"))
        log.info("Started %s.", label(run))
        began = time.monotonic()
        status = self._attempt_until_final(run)
        if status["status"] == "succeeded":
            # Outlets go first: after a crash in between, the run is repeated and their ids make that harmless.
            self._send(self._names.events, EVENT, _outlet_events(run), run)
        self._report(run, status)
        if status["status"] == "succeeded":
            log.info("Succeeded %s in %.1f s.", label(run), time.monotonic() - began)
        elif status["status"] == "failed":
            log.error("Failed %s: %s", label(run), status["message"])
        else:
            log.warning("Ended %s: %s.", label(run), status["message"])
        return status["status"]

    def _attempt_until_final(self, run: Run) -> RunStatusRecord:
        number = 1
        while (status := self._attempt(run, number))["status"] == "started":
            delay = self.options.delay_after(number)
            log.warning(
                "Attempt %d of %s failed: %s. Trying again in %g s.", number, label(run), status["message"], delay
            )
            self._report(run, status)
            try:
                self._wait(run, time.monotonic() + delay)
            except Cancelled:
                return self._status(run, "cancelled", self._listener.cancellation(run.run_id))
            number += 1
        return status

    def _attempt(self, run: Run, number: int) -> RunStatusRecord:
        """The run is still `started` after a failure that is to be retried."""
        options, output, started_at = self.options, Output(self._secrets), times.now()
        attempt = Attempt(
            run=run,
            number=number,
            output=output,
            timeout=options.job_timeout,
            interrupt=self._stopping.interrupt,
            is_cancelled=partial(self._is_cancelled, run),
        )
        failure = None
        try:
            self.work(attempt)
        except Cancelled:
            pass
        except JobFailed as error:
            failure = error
        except BaseException as error:
            # With no status to show the failure, going on would use runs up unseen, as when printing to a closed pipe.
            if isinstance(error, Interrupted) or not options.report:
                raise
            failure = failure_from(error, attempt, "job")
        if options.report and not failure and run.outlets:  # Outlets cannot be taken back, so it asks first.
            retry(self._listener.catch_up, self._stopping.interrupt, log)
        text = output.text() if options.logs else None
        if attempt.is_cancelled():
            status = self._status(run, "cancelled", self._listener.cancellation(run.run_id))
        elif failure:
            is_last = failure.final or number > options.retries
            message = _failure_message(failure, number, output.last_line() if options.logs else "", output.secrets)
            status = self._status(run, "failed" if is_last else "started", message)
        else:
            status = self._status(run, "succeeded")
        return status | {"attempt": number, "attempt_started_at": started_at, "output": text}

    def _wait(self, run: Run, until: float) -> None:
        def is_over(seconds: float) -> bool:
            if self._stopping.requested.wait(min(seconds, max(0, until - time.monotonic()))):
                raise Interrupted
            return time.monotonic() >= until

        cancelled = partial(self._is_cancelled, run)
        Patience(timeout=None, interrupt=self._stopping.interrupt, is_cancelled=cancelled).wait_for(is_over)

    def _is_cancelled(self, run: Run) -> bool:
        return self._listener.cancellation(run.run_id) is not None

    def _status(self, run: Run, status: str, message: str | None = None) -> RunStatusRecord:
        record = new_status(run.run_id, run.trigger, status, times.now(), self._group, message)
        return record | {"partition_key": run.partition_key}

    def _report(self, run: Run, status: RunStatusRecord) -> None:
        self._send(self._names.control, RUN_STATUS, [status], run)

    def _send(self, topic: str, format: Format[Fields], records: list[Fields], run: Run) -> None:
        if self.options.report:
            retry(
                lambda: self._listener.sender.send(topic, format, records, run.trigger), self._stopping.interrupt, log
            )


def label(run: Run) -> str:
    return f"{subject_of(run)} ({run.run_id})"


def _outlet_events(run: Run) -> list[EventRecord]:
    return [
        checked_record({"asset": asset, "id": id, "partition_key": key, "source": run.trigger})
        for id, key in outlet_ids(run.run_id, run.partition_keys)
        for asset in run.outlets
    ]


def _failure_message(failure: JobFailed, number: int, last_line: str, secrets: Secrets) -> str:
    cause = secrets.masked(str(failure))[:_LONGEST_CAUSE]
    message = cause.encode(errors="backslashreplace").decode() or "failed"
    if number > 1:
        message += f" (attempt {number})"
    if last_line and not failure.explained:
        message += f": {shortened(last_line, _LONGEST_LINE)}"
    return message
