"""One run under one lease: the attempts, the outlets and the status."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from streamer import times
from streamer.errors import Interrupted
from streamer.kafka.connection import Connection
from streamer.messages.control import new_status
from streamer.messages.outputs import Run
from streamer.messages.records import RunStatusRecord
from streamer.messages.statuses import CANCELLED, FAILED, INTERRUPTED, LOST, STARTED, SUCCEEDED, Attempts
from streamer.publish.sending import Sender
from streamer.redact import Secrets
from streamer.retries import retry
from streamer.runner.handlers import failure_from
from streamer.runner.jobs import Attempt, Cancelled, JobFailed, Patience, subject_of
from streamer.runner.leaseholder import Lease, Leaseholder
from streamer.runner.live_logs import LiveLogs
from streamer.runner.outlets import CurrentCatalogue, publish_outlets
from streamer.runner.output import Output
from streamer.runner.reports import Reports
from streamer.runner.status_writer import StatusWriter
from streamer.runner.stopping import Stopping
from streamer.runner.subscription import Subscription
from streamer.wording import shortened

if TYPE_CHECKING:
    from streamer.runner.metrics import RunnerMetrics

log = logging.getLogger("streamer.runner.jobs")

MOST_LOST_ATTEMPTS = 3
_LONGEST_CAUSE = 1_000
_LONGEST_LINE = 500


@dataclass(frozen=True)
class Services:
    """What the executions of one process share. A runner that reports nothing has no `reports`."""

    connection: Connection
    leases: Leaseholder
    reports: Reports | None
    sender: Sender
    statuses: StatusWriter
    logs: LiveLogs
    catalogue: CurrentCatalogue
    stopping: Stopping
    metrics: RunnerMetrics | None
    secrets: Secrets = field(default_factory=lambda: Secrets(os.environ))


class Execution:
    """Whatever it writes, it first makes sure of its lease, so a stale attempt reports and publishes nothing."""

    def __init__(self, services: Services, subscription: Subscription, run: Run, lease: Lease) -> None:
        self._services, self._subscription, self._run, self._lease = services, subscription, run, lease
        self._reports = services.reports
        self._number = self._failures = 0
        self._recorded = 0  # The control topic is known to have the attempts up to this one.
        self._lapses = lease.lapses

    def execute(self) -> str | None:
        """The final status, or None if the run was finished already. Raises Interrupted if it stays unfinished."""
        run, began = self._run, time.monotonic()
        if (past := self._past_attempts()) is None:
            if cancellation := self._cancellation():
                log.info("Skipped %s: %s.", label(run), cancellation)
            return None
        self._number, self._recorded, self._failures = past.number, past.number, past.failures
        is_resumed = past.is_open and self._subscription.outlives_runner
        if past.is_open and not is_resumed and self._report_lost(past) == FAILED:
            return FAILED
        if (metrics := self._services.metrics) and not past.number:
            metrics.queued(run)
        status = self._attempt_until_final(is_resumed)
        if status["status"] == SUCCEEDED:
            log.info("Succeeded %s in %.1f s.", label(run), time.monotonic() - began)
        elif status["status"] == FAILED:
            log.error("Failed %s: %s", label(run), status["message"])
        else:
            log.warning("Ended %s: %s.", label(run), status["message"])
        return status["status"]

    def _past_attempts(self) -> Attempts | None:
        """None if the run is finished. Its last holder reported before it let go, so this misses nothing."""
        self._services.leases.confirm(self._lease)
        self._lapses = self._lease.lapses
        if self._reports is None:
            return None if self._run.run_id in self._subscription.finished else Attempts()
        interrupt = self._lease.interrupt
        retry(partial(self._reports.catch_up, interrupt, self._lease.granted_at), interrupt, log)
        is_finished = self._reports.is_finished(self._subscription, self._run.run_id)
        return None if is_finished else self._reports.attempts(self._run.run_id)

    def _report_lost(self, past: Attempts) -> str:
        """The run may be what kills its runners, and would then kill one after another."""
        assert past.start is not None
        is_last = past.lost + 1 >= MOST_LOST_ATTEMPTS
        message = f"{LOST}: its runner died, or could not renew its lease"
        if is_last:
            message += f". That has happened {past.lost + 1} times, so the job may be what kills its runner"
        status = self._status(FAILED if is_last else STARTED, message)
        status |= {"group": past.start["group"], "attempt": past.number, "attempt_started_at": past.start["at"]}
        self._end_attempt(status)
        level = logging.ERROR if is_last else logging.WARNING
        log.log(level, "Attempt %d of %s was %s.", past.number, label(self._run), message)
        return status["status"]

    def _attempt_until_final(self, is_resumed: bool) -> RunStatusRecord:
        while True:
            if not is_resumed:
                if self._services.stopping.requested.is_set():
                    raise Interrupted
                self._number += 1
                self._report(self._status(STARTED))
                self._recorded = self._number
            log.info("%s %s.", "Took over" if is_resumed else "Started", label(self._run))
            status, is_resumed = self._attempt(), False
            self._end_attempt(status)
            if status["status"] != STARTED:
                return status
            self._failures += 1
            delay = self._subscription.options.delay_after(self._failures)
            failed = f"Attempt {self._number} of {label(self._run)} failed: {status['message']}"
            log.warning("%s. Trying again in %g s.", failed, delay)
            try:
                self._wait(time.monotonic() + delay)
            except Cancelled:
                return self._status(CANCELLED, self._cancellation())

    def _attempt(self) -> RunStatusRecord:
        """The run is still `started` after a failure that is to be retried."""
        options, output, started_at = self._subscription.options, Output(self._services.secrets), times.now()
        attempt = Attempt(
            run=self._run,
            number=self._number,
            output=output,
            timeout=options.job_timeout,
            interrupt=self._lease.interrupt,
            is_cancelled=self._is_cancelled,
        )

        def ended(status: str, message: str | None = None) -> RunStatusRecord:
            text = output.text() if options.logs else None
            return self._status(status, message) | {
                "attempt": attempt.number,
                "attempt_started_at": started_at,
                "output": text,
            }

        try:
            self._work(attempt)
            self._publish(attempt)
        except Cancelled:
            pass
        except JobFailed as failure:
            if not attempt.is_cancelled():
                is_last = failure.final or self._failures >= options.retries
                last_line = output.last_line() if options.logs else ""
                message = _failure_message(failure, attempt.number, last_line, output.secrets)
                return ended(FAILED if is_last else STARTED, message)
        except Interrupted:
            if not self._subscription.outlives_runner:
                with suppress(Interrupted):
                    self._end_attempt(ended(STARTED, f"{INTERRUPTED}: its runner was stopped"))
            raise
        return ended(CANCELLED, self._cancellation()) if attempt.is_cancelled() else ended(SUCCEEDED)

    def _work(self, attempt: Attempt) -> None:
        services, subscription, lease = self._services, self._subscription, self._lease
        options = subscription.options
        self._confirm()
        with ExitStack() as stack:
            if options.report and options.logs:
                stack.enter_context(services.logs.sending(attempt, subscription.group, lambda: lease.is_lost))
            # Ending the wait for a job that goes on regardless would only lose its result.
            if options.can_end_jobs and not subscription.outlives_runner:
                stack.enter_context(services.leases.ending_job(lease))
            try:
                subscription.work(attempt)
            except (JobFailed, Cancelled, Interrupted):
                raise
            except BaseException as error:
                # With no status to show the failure, going on would use runs up unseen, as when a pipe has closed.
                if not options.report:
                    raise
                raise failure_from(error, attempt, "job") from None

    def _publish(self, attempt: Attempt) -> None:
        """Outlets go before the status. After a crash in between, the run is repeated with the same event ids."""
        if self._reports and (self._run.outlets or attempt.results):
            # Outlets cannot be taken back, so it first looks for a cancellation.
            retry(partial(self._reports.catch_up, self._lease.interrupt), self._lease.interrupt, log)
            if not attempt.is_cancelled():
                services = self._services
                self._write(partial(publish_outlets, services.connection, services.sender, attempt, services.catalogue))

    def _end_attempt(self, status: RunStatusRecord) -> None:
        self._report(status)
        if self._services.metrics:
            self._services.metrics.ended(status)

    def _report(self, status: RunStatusRecord) -> None:
        if self._reports:
            self._write(partial(self._services.statuses.write, status, self._is_leased))
        elif self._lease.is_lost:
            raise Interrupted

    def _write(self, send: Callable[[], None]) -> None:
        def confirm_and_send() -> None:
            self._confirm()
            send()

        retry(confirm_and_send, self._lease.interrupt, log)

    def _is_leased(self) -> bool:
        return self._services.leases.is_sure_of(self._lease) and self._lapses == self._lease.lapses

    def _confirm(self) -> None:
        """A lease that has run out is granted again if nobody has it now. Somebody may have had it in between."""
        self._services.leases.confirm(self._lease)
        while self._lapses != self._lease.lapses:
            lapses = self._lapses
            try:
                past = self._past_attempts()
            except BaseException:
                self._lapses = lapses
                raise
            if past is None or past.number > self._recorded or past.latest_lost >= self._number > 0:
                self._lease.lose()
            self._services.leases.confirm(self._lease)

    def _wait(self, until: float) -> None:
        def is_over(seconds: float) -> bool:
            if self._services.stopping.requested.wait(min(seconds, max(0, until - time.monotonic()))):
                raise Interrupted
            return time.monotonic() >= until

        Patience(timeout=None, interrupt=self._lease.interrupt, is_cancelled=self._is_cancelled).wait_for(is_over)

    def _cancellation(self) -> str | None:
        return self._reports.cancellation(self._run.run_id) if self._reports else None

    def _is_cancelled(self) -> bool:
        return self._cancellation() is not None

    def _status(self, status: str, message: str | None = None) -> RunStatusRecord:
        run = self._run
        record = new_status(run.run_id, run.trigger, str(status), times.now(), self._subscription.group, message)
        return record | {"partition_key": run.partition_key}


def label(run: Run) -> str:
    return f"{subject_of(run)} ({run.run_id})"


def _failure_message(failure: JobFailed, number: int, last_line: str, secrets: Secrets) -> str:
    cause = secrets.masked(str(failure))[:_LONGEST_CAUSE]
    message = cause.encode(errors="backslashreplace").decode() or "failed"
    if number > 1:
        message += f" (attempt {number})"
    if last_line and not failure.explained:
        message += f": {shortened(last_line, _LONGEST_LINE)}"
    return message
