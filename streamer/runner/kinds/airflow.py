"""Starts a DAG run and waits for its end. A runner that stops leaves it running, and the next one takes it up."""

from __future__ import annotations

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamer import times
from streamer.definitions.assets import normalize_uri
from streamer.definitions.jobs import AirflowDag, Job
from streamer.messages.outputs import Run
from streamer.redact import Secrets
from streamer.runner.airflow.api import AirflowApi, AirflowAway
from streamer.runner.airflow.dag_runs import FINISHED, DagRun
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Attempt, Cancelled, JobFailed, TimedOut, Work

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.5, 10.0
LONGEST_OUTAGE_SECONDS = 600.0
LONGEST_STOP_SECONDS = 5.0
_UNEXPECTED_ANSWER = (KeyError, TypeError, AttributeError)  # Raised further, these would stop every other job too.


def build(job: Job, launcher: Launcher) -> Work:
    assert job.airflow
    return _AirflowWork(job.airflow, launcher)


class _AirflowWork:
    outlives_runner = True

    def __init__(self, dag: AirflowDag, launcher: Launcher) -> None:
        self._dag = dag
        self._launcher = launcher
        self._api = AirflowApi(dag.url, launcher.environment, launcher.folder)
        self._built_at = times.now()

    def __call__(self, attempt: Attempt) -> None:
        attempt.output.secrets = Secrets(self._launcher.environment)
        dag_run = DagRun(self._api, self._dag.dag_id, attempt)
        progress = _Progress(dag_run, self._dag.publish_events, self._built_at)
        try:
            if attempt.is_cancelled():  # A runner that was lost may have left a DAG run going.
                raise Cancelled
            attempt.wait_for(progress.has_ended)
        except (Cancelled, TimedOut):
            try:
                _stop(dag_run)
            except (JobFailed, *_UNEXPECTED_ANSWER) as error:
                dag_run.say(f"The DAG run could not be ended, and may go on: {error}", logging.WARNING)
            raise
        # This follows a failure too: in Airflow, each task that succeeded has updated its assets.
        if lines := "".join(f"{json.dumps(event)}\n" for event in progress.events):
            command = [sys.executable, "-P", "-m", "streamer", "publish", "--file", "-"]
            publishing = replace(attempt, timeout=None)
            self._launcher.run(command, publishing, "publishing the DAG run's events", lines.encode())
        if progress.failure:
            raise JobFailed(progress.failure, explained=True)


def _stop(dag_run: DagRun) -> None:
    """One lost request must not leave the DAG run going."""
    deadline = time.monotonic() + LONGEST_STOP_SECONDS
    while True:
        try:
            if dag_run.stop():  # The scheduler may have been starting it just then, which undoes the mark.
                time.sleep(FIRST_POLL_SECONDS)
                dag_run.stop()
            return
        except AirflowAway:
            if time.monotonic() > deadline:
                raise
            time.sleep(FIRST_POLL_SECONDS)


class _Progress:
    """Asks ever less often, and sits out a restart of Airflow or the wait for a new token."""

    def __init__(self, dag_run: DagRun, wants_events: bool, runner_started_at: int) -> None:
        self._runner_started_at = runner_started_at
        self._dag_run = dag_run
        self._wants_events = wants_events
        self._is_started = False
        self._pause = FIRST_POLL_SECONDS
        self._next_poll = self._answered_at = time.monotonic()
        self.events: list[dict[str, object]] = []
        self.failure: str | None = None

    def has_ended(self, seconds: float) -> bool:
        if time.monotonic() < self._next_poll:
            time.sleep(seconds)
            return False
        try:
            if self._poll():
                return True
            self._answered_at = time.monotonic()
        except _UNEXPECTED_ANSWER as error:
            raise JobFailed(f"the server's answer is not that of Airflow 3: {error!r}", explained=True) from None
        except AirflowAway as error:
            if not self._dag_run.was_reached:
                raise
            if time.monotonic() - self._answered_at > LONGEST_OUTAGE_SECONDS:
                raise JobFailed(f"{error}; the DAG run may still be going on", explained=True) from None
            self._dag_run.say(f"{error}. Trying again.", logging.WARNING)
        self._next_poll = time.monotonic() + self._pause
        self._pause = min(self._pause * 1.2, LONGEST_POLL_SECONDS)
        return False

    def _poll(self) -> bool:
        dag_run = self._dag_run
        self._is_started = self._is_started or dag_run.start()
        if not self._is_started:
            return False
        state = dag_run.state()
        if state not in FINISHED and dag_run.is_paused():
            dag_run.say(f"The DAG run is {state}, and waits because the DAG is paused.", logging.WARNING)
            return False
        dag_run.say(f"The DAG run's state is {state}.")
        subject = f"the DAG run {dag_run.id} of {dag_run.dag_id}"
        if state == "failed":
            tasks = dag_run.tasks(state="failed")
            self.failure = f"{subject} failed in {', '.join(tasks)}" if tasks else f"{subject} failed"
        elif state == "success" and dag_run.tasks(limit=1) == []:
            self.failure = f"{subject} had no task to run; is its date outside the DAG's start_date and end_date?"
        if state in FINISHED:
            self.events = list(_to_publish(dag_run.asset_events(), dag_run.run)) if self._wants_events else []
            dag_run.warn_of_airflows_own_runs(self._runner_started_at)
        return state in FINISHED


def _to_publish(events: Iterable[dict[str, object]], run: Run) -> Iterator[dict[str, object]]:
    """The runner publishes the outlets itself. Ids come from Airflow's, so that a repeat is ignored."""
    for event in events:
        if {event["name"], normalize_uri(str(event["uri"]))}.isdisjoint(run.outlets):
            yield {
                "asset": event["name"],
                "id": f"airflow-{event['id']}-{event['timestamp']}",
                "time": event["timestamp"],
                "partition_key": event.get("partition_key"),
                "source": run.trigger,
                "extra": event["extra"] or {},
            }
