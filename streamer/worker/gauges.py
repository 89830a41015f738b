"""Gauges that are read from the live state at each scrape, so that they leave with their shard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from prometheus_client.core import GaugeMetricFamily

from streamer import times
from streamer.engine.router import Router
from streamer.engine.trigger import TriggerState
from streamer.messages.stored import OpenTransaction

if TYPE_CHECKING:
    from streamer.worker.owned import OwnedShard


def _age(instant: int) -> float:
    return max(0, times.now() - instant) / times.SECOND


def _oldest_age(trigger: TriggerState) -> float:
    try:
        return _age(next(each for key, each in trigger.waiting.items() if key not in trigger.ahead).waiting_since())
    except (StopIteration, RuntimeError, ValueError, IndexError):  # It is empty, or the loop has just changed it.
        return 0


def _pending_age(trigger: TriggerState) -> float:
    try:
        return _age(next(iter(trigger.runs.pending.values())))
    except (StopIteration, RuntimeError):  # As above
        return 0


_BY_TRIGGER: dict[str, tuple[str, Callable[[TriggerState], float]]] = {
    "waiting_partitions": (
        "Partitions with events or ticks that no run has consumed.",
        lambda each: len(each.waiting) - len(each.ahead),
    ),
    "oldest_waiting_age_seconds": ("How long the longest-waiting partition has waited.", _oldest_age),
    "overdue_partitions": ("Waiting partitions that are past their deadline.", lambda each: each.overdue),
    "pending_runs": ("Runs that no runner has taken.", lambda each: len(each.runs.pending)),
    "oldest_pending_age_seconds": ("How long ago the oldest pending run fired.", _pending_age),
    "failing_partitions": ("Partitions whose latest run failed or timed out.", lambda each: each.runs.failing),
    "late_partitions": (
        "Partitions that missed the sla, and have had no success since.",
        lambda each: each.runs.late or each.sla.is_late,
    ),
    "trigger_paused": ("1 while the trigger is paused.", lambda each: each.paused_at is not None),
    "trigger_taking_history": ("1 while the trigger takes its history.", lambda each: each.recall is not None),
}


def router_gauges(router: Router, clock: int) -> Iterator[GaugeMetricFamily]:
    if clock:
        yield GaugeMetricFamily("streamer_route_lag_seconds", "How far routing is behind the inputs.", _age(clock))
    meaning = "When a declared asset's latest event arrived."
    updates = GaugeMetricFamily("streamer_asset_last_update_timestamp_seconds", meaning, labels=["asset"])
    for name in list(router.catalogue.assets):
        if (updated_at := router.activity.updated_at(name)) is not None:
            updates.add_metric([name], updated_at / times.SECOND)
    yield updates
    meaning = "How long ago the time is that an asset is complete through."
    lags = GaugeMetricFamily("streamer_asset_completeness_lag_seconds", meaning, labels=["asset"])
    for name, record in router.completeness.assets.copy().items():
        if record["through"] is not None and name in router.catalogue.assets:
            lags.add_metric([name], _age(record["through"]))
    yield lags


def transaction_gauges(transactions: Sequence[OpenTransaction]) -> Iterator[GaugeMetricFamily]:
    name, labels = "streamer_open_transaction", ["topic", "partition"]
    ages = GaugeMetricFamily(f"{name}_age_seconds", "How long a transaction has hidden input.", labels=labels)
    offsets = GaugeMetricFamily(f"{name}_offset", "Where that transaction starts.", labels=labels)
    for each in transactions:
        place = [each["topic"], str(each["partition"])]
        ages.add_metric(place, _age(each["since"]))
        offsets.add_metric(place, each["offset"])
    yield ages
    yield offsets


def shard_gauges(shards: Sequence[OwnedShard]) -> Iterator[GaugeMetricFamily]:
    yield GaugeMetricFamily("streamer_owned_shards", "Shards that this worker evaluates.", len(shards))
    lag = GaugeMetricFamily("streamer_shard_lag_seconds", "How far a shard is behind the inputs.", labels=["shard"])
    parked = GaugeMetricFamily("streamer_parked_runs", "Runs whose topic cannot be written.", labels=["topic"])
    by_topic: Counter[str] = Counter()
    for shard in shards:
        if clock := shard.engine.slowest_clock:
            lag.add_metric([str(shard.number)], _age(clock))
        by_topic.update({topic: len(runs) for topic, runs in shard.parked.topics.copy().items()})
    for topic, count in by_topic.items():
        parked.add_metric([topic], count)
    yield lag
    yield parked
    triggers = [trigger for shard in shards for trigger in list(shard.engine.triggers.values())]
    for name, (meaning, read) in _BY_TRIGGER.items():
        family = GaugeMetricFamily(f"streamer_{name}", meaning, labels=["trigger"])
        for trigger in triggers:
            family.add_metric([trigger.name], read(trigger))
        yield family
