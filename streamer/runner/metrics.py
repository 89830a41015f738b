"""A runner's metrics, for Prometheus."""

from __future__ import annotations

from collections import Counter as Tally
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from streamer import times
from streamer.errors import StreamerError
from streamer.messages.leases import Offer
from streamer.messages.outputs import Run
from streamer.messages.records import RunStatusRecord
from streamer.messages.statuses import CANCELLED, FAILED, INTERRUPTED, LOST, SUCCEEDED, outcome_of_attempt
from streamer.query.selection import log
from streamer.runner.watchdog_script import now

_BUCKETS = (0.1, 1, 5, 15, 60, 300, 900, 1_800, 3_600, 10_800, 21_600, 86_400)
_OUTCOMES = (SUCCEEDED, FAILED, CANCELLED, INTERRUPTED, LOST)
_EVERY_TRIGGER = "*"


class RunnerMetrics:
    def __init__(self) -> None:
        # It is slow to import, and most runners are given no port.
        from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        by_trigger: dict[str, Any] = {"labelnames": ["trigger"], "namespace": "streamer_runner", "registry": registry}
        self._slots = Gauge("slots", "How many of the trigger's jobs this runner may do at once.", **by_trigger)
        self._jobs = Gauge("jobs", "The jobs that are running.", **by_trigger)
        self._job_seconds = Histogram("job_seconds", "How long an attempt took.", buckets=_BUCKETS, **by_trigger)
        self._queue_seconds = Histogram(
            "queue_seconds", "From a run's firing to its first attempt.", buckets=_BUCKETS, **by_trigger
        )
        self._attempts = Counter(
            "streamer_runner_attempts", "Attempts that have ended.", ["trigger", "outcome"], registry=registry
        )
        age = Gauge(
            "streamer_runner_heartbeat_age_seconds", "Since Kafka last confirmed a heartbeat.", registry=registry
        )
        self._confirmed_at = now()
        age.set_function(lambda: now() - self._confirmed_at)
        self._shown: set[str] = set()

    def show(self, offers: Iterable[Offer], running: Iterable[str], confirmed_at: float) -> None:
        slots = {trigger: offer["slots"] for offer in offers for trigger in offer["triggers"] or [_EVERY_TRIGGER]}
        jobs, self._confirmed_at = Tally(running), confirmed_at
        # A counter must be seen at zero, or its first increase does not show in a rate.
        for trigger in slots.keys() - self._shown - {_EVERY_TRIGGER}:
            self._job_seconds.labels(trigger)
            self._queue_seconds.labels(trigger)
            for outcome in _OUTCOMES:
                self._attempts.labels(trigger, outcome)
        self._shown.update(slots, jobs)
        for trigger in self._shown:
            self._slots.labels(trigger).set(slots.get(trigger, 0))
            self._jobs.labels(trigger).set(jobs[trigger])

    def queued(self, run: Run) -> None:
        self._queue_seconds.labels(run.trigger).observe(max(0, times.now() / times.SECOND - run.fired_at.timestamp()))

    def ended(self, status: RunStatusRecord) -> None:
        """Nobody knows how long a lost attempt ran."""
        outcome = outcome_of_attempt(status)
        self._attempts.labels(status["trigger"], outcome).inc()
        if outcome != LOST and status["attempt_started_at"]:
            seconds = (status["at"] - status["attempt_started_at"]) / times.SECOND
            self._job_seconds.labels(status["trigger"]).observe(max(0, seconds))


@contextmanager
def exporting(host: str, port: int | None) -> Iterator[RunnerMetrics | None]:
    """Every path answers, so `/healthz` says that the process is alive. It must not fail, or its jobs are killed."""
    if port is None:
        yield None
        return
    from prometheus_client import start_http_server

    metrics = RunnerMetrics()
    try:
        server, _ = start_http_server(port, host, metrics.registry)
    except (OSError, OverflowError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise StreamerError(f"Cannot serve metrics on {host}:{port}: {cause}. Check the port and the host.") from None
    log.info("Metrics are at http://%s:%d/metrics", host, server.server_port)
    try:
        yield metrics
    finally:
        server.shutdown()
        server.server_close()
