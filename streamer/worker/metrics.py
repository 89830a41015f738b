"""A worker's Prometheus metrics and health. Counters move only once their transaction has committed."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import Counter as Tally
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamer import times
from streamer.engine.router import Router
from streamer.kafka.transactions import TransactionFailed
from streamer.messages.stored import OpenTransaction
from streamer.worker.batch import Batch
from streamer.worker.gauges import router_gauges, shard_gauges, transaction_gauges

if TYPE_CHECKING:
    from streamer.worker.owned import OwnedShard

STUCK_SECONDS = 60
HUNG_SECONDS = 180  # Longer than the time-outs of one attempt at Kafka, end to end.
_STAGES = ("route", "evaluate")
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

# Plain tallies, since these move once for each trigger in each batch.
_BY_TRIGGER = {
    "trigger_events": ("outcome", "Events that a trigger counted, rejected, or ignored for a reason."),
    "runs": ("reason", "Runs emitted."),
    "notices": ("kind", "Notices emitted."),
    "run_statuses": ("status", "Statuses that runners reported."),
}


class Metrics(Collector):
    def __init__(self) -> None:
        self.ready = False
        self.open_transactions: list[OpenTransaction] = []
        self.recorded_at = time.monotonic()
        """When the run history was last up to date, while this worker records it."""
        self.lost_runners: int | None = None
        """None unless this worker watches the runners."""
        self.registry = registry = CollectorRegistry()
        self._pulses: dict[str, float] = {}
        self._turns: dict[str, float] = {}
        self._router: Router | None = None
        self._route_clock = 0
        self._shards: Mapping[int, OwnedShard] = {}
        self._tallies: dict[str, Tally[tuple[str, str]]] = {name: Tally() for name in _BY_TRIGGER}
        self._latencies = [0] * (len(_BUCKETS) + 1)
        self._latency_sum = 0.0

        self._events = Counter(
            "streamer_events", "Events read, by whether their asset is declared.", ["outcome"], registry=registry
        )
        self._dead_letters = Counter("streamer_dead_letters", "Messages dead-lettered.", ["stage"], registry=registry)
        self._aborts = Counter("streamer_transaction_aborts", "Transactions that failed.", ["stage"], registry=registry)
        self._durations = Histogram(
            "streamer_transaction_duration_seconds",
            "How long a transaction took to write and commit.",
            ["stage"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._restoring = Gauge("streamer_restoring_shards", "Shards being restored.", registry=registry)
        self._remaining = Gauge("streamer_restore_remaining_records", "Offsets left to restore.", registry=registry)
        # A series that starts at zero lets `increase` see its first step.
        for outcome in ("routed", "undeclared"):
            self._events.labels(outcome)
        for stage in _STAGES:
            for metric in (self._dead_letters, self._aborts, self._durations):
                metric.labels(stage)
        ProcessCollector(registry=registry)
        registry.register(self)

    def pulse(self, stage: str) -> None:
        """It has made progress."""
        self._pulses[stage] = time.monotonic()
        if stage in _STAGES:
            self.turn(stage)

    def turn(self, stage: str) -> None:
        """Its loop has come round, if only to try again."""
        self._turns[stage] = time.monotonic()

    def retire(self, stage: str) -> None:
        self._pulses.pop(stage, None)
        self._turns.pop(stage, None)

    def stuck_stages(self) -> list[str]:
        """Those that have neither committed nor restored anything for too long. Even an idle one commits."""
        return [stage for stage, at in self._pulses.copy().items() if time.monotonic() - at > STUCK_SECONDS]

    def hung_stages(self) -> list[str]:
        """Those that no longer even try. Only these are helped by a restart: the others wait for something else."""
        return [stage for stage, at in self._turns.copy().items() if time.monotonic() - at > HUNG_SECONDS]

    def route_with(self, router: Router | None) -> None:
        """Every attempt at routing ends here, with None."""
        self.turn("route")
        self._router, self._route_clock = router, router.clock if router else 0

    def watch_shards(self, shards: Mapping[int, OwnedShard]) -> None:
        self._shards = shards

    def restoring(self, shards: int, records: int) -> None:
        self._restoring.set(shards)
        self._remaining.set(records)

    @contextmanager
    def counting_aborts(self, stage: str) -> Iterator[None]:
        try:
            yield
        except TransactionFailed:
            self._aborts.labels(stage).inc()
            raise

    def committed(self, stage: str, seconds: float) -> None:
        self._durations.labels(stage).observe(seconds)
        self.pulse(stage)

    def routed(self, router: Router, events: int, dead_letters: int, seconds: float) -> None:
        self.committed("route", seconds)
        self._route_clock = router.clock
        self._events.labels("routed").inc(events - router.undeclared)
        self._events.labels("undeclared").inc(router.undeclared)
        self._dead_letters.labels("route").inc(dead_letters)
        self._tallies["run_statuses"].update(router.statuses)
        router.undeclared = 0
        router.statuses.clear()

    def evaluated(self, batch: Batch) -> None:
        self._tallies["trigger_events"].update(batch.outcomes)
        self._tallies["runs"].update(batch.runs)
        self._tallies["notices"].update(batch.notices)
        if batch.failures:
            self._dead_letters.labels("evaluate").inc(batch.failures)
        now = times.now()
        for fired_at, count in batch.fired_at.items():
            latency = max(0, now - fired_at) / times.SECOND
            self._latencies[bisect_left(_BUCKETS, latency)] += count
            self._latency_sum += latency * count

    def collect(self) -> Iterator[Metric]:
        for name, (label, meaning) in _BY_TRIGGER.items():
            family = CounterMetricFamily(f"streamer_{name}", meaning, labels=["trigger", label])
            for labels, count in dict.copy(self._tallies[name]).items():
                family.add_metric(labels, count)
            yield family
        yield HistogramMetricFamily(
            "streamer_run_latency_seconds",
            "From the arrival of the event, or the timer, that fired a run until the run was committed.",
            list(zip([*map(floatToGoString, _BUCKETS), "+Inf"], accumulate(self._latencies), strict=True)),
            self._latency_sum,
        )
        meaning = "1 while routing, or a shard, has made no progress for a minute."
        yield GaugeMetricFamily("streamer_stalled", meaning, bool(self.stuck_stages()))
        router = self._router
        yield GaugeMetricFamily("streamer_router_active", "1 on the worker that routes.", router is not None)
        if router is not None:
            yield from router_gauges(router, self._route_clock)
            yield from transaction_gauges(self.open_transactions)
            meaning = "How long ago the run history was last up to date."
            yield GaugeMetricFamily("streamer_history_lag_seconds", meaning, time.monotonic() - self.recorded_at)
        if self.lost_runners is not None:
            yield GaugeMetricFamily("streamer_lost_runners", "Runners that went silent with runs.", self.lost_runners)
        yield from shard_gauges(list(self._shards.values()))
