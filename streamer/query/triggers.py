"""Triggers and their partitions: how each stands, and why it has or has not fired."""

from __future__ import annotations

import heapq
import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.definitions.mappers.targets import KeyRefused
from streamer.definitions.plan import Plan
from streamer.engine.explain import explain_partition, explain_trigger
from streamer.engine.explain_status import latest_run, state_of, status_of
from streamer.engine.explanation import (
    Explanation,
    LatestRun,
    PartitionedExplanation,
    Readiness,
    TriggerReport,
    Troubles,
)
from streamer.engine.ignoring import with_ignoring
from streamer.engine.state import UNPARTITIONED
from streamer.errors import InputError
from streamer.messages import keys
from streamer.messages.stored import TriggerStatus
from streamer.query import partition_queries
from streamer.query.assets import Assets
from streamer.query.health import TriggerHealth, TriggerState
from streamer.query.pools import pool_report
from streamer.query.runners import Workload
from streamer.query.view import View
from streamer.times import Time, iso, iso_or_none
from streamer.wording import counted


class TriggerSummary(Troubles):
    """A row of `triggers list`. `state` and `status` are those of `TriggerHealth`."""

    name: str
    project: str
    description: str | None
    tags: list[str]
    when: str
    partitioned: bool
    schedule: str | None
    outlets: list[str]
    produces: list[str]
    failure_outlets: list[str]
    state: TriggerState
    status: str
    paused: bool
    waiting: int
    overdue: int
    runs: int
    last_run_at: Time | None
    next_tick: Time | None


class PartitionSummary(TypedDict):
    """`state` is about its condition alone, and `status` also about its latest run."""

    partition_key: str | None
    state: str
    status: str
    latest_run: LatestRun | None
    waiting_events: int
    waiting_since: Time | None
    revision: int | None
    fired_at: Time | None


class FailingPartition(TypedDict):
    """A partition whose latest run has the `status` failed or timed_out."""

    trigger: str
    partition_key: str | None
    run_id: str
    status: str
    fired_at: Time
    message: str | None


def trigger_health(name: str, stored: TriggerStatus | None, workload: Workload) -> TriggerHealth:
    """A consumer may report that a run has started without taking a lease. A lost runner's report says nothing."""
    is_at_work = name in workload.running or bool(stored and stored["started"] and name not in workload.lost)
    return TriggerHealth(stored, is_at_work, workload.is_full(name), name in workload.lost)


def trigger_summary(view: View, name: str, health: TriggerHealth) -> TriggerSummary:
    plan, stored = view.catalogue.plan(name), view.status(name)
    last_run = stored["last_run"] if stored else None
    return {
        "name": name,
        "project": plan.project,
        "description": plan.description,
        "tags": list(plan.tags),
        "when": str(plan.condition),
        "partitioned": plan.partitioned,
        "schedule": plan.schedule.summary if plan.schedule else None,
        "outlets": list(plan.outlets),
        "produces": list(plan.produces),
        "failure_outlets": list(plan.failure_outlets),
        "state": health.state,
        "status": health.status,
        **_troubles(stored),
        "paused": health.state == "paused",
        "waiting": stored["waiting"] if stored else 0,
        "overdue": stored["overdue"] if stored else 0,
        "runs": stored["runs"] if stored else 0,
        "last_run_at": iso(last_run["fired_at"]) if last_run else None,
        "next_tick": iso_or_none(stored["next_tick"]) if stored else None,
    }


def _troubles(status: TriggerStatus | None) -> Troubles:
    if status is None:
        return {"failing": 0, "sla_missed": 0, "pending": 0, "pending_since": None}
    return {
        "failing": status["failing"],
        "sla_missed": status["late"] or int(status["is_late"]),
        "pending": status["pending"],
        "pending_since": iso_or_none(status["pending_since"]),
    }


def troubled_keys(view: View, name: str, limit: int) -> list[str]:
    """The keys of partitions that failed, are late or have a pending run: up to `limit` of each kind."""
    kinds = (
        islice(find(view, name), limit)
        for find in (partition_queries.failing, partition_queries.late, partition_queries.pending)
    )
    return list(dict.fromkeys(key for kind in kinds for key in sorted(key for key, _ in kind)))


def longest_waiting(view: View, name: str, limit: int) -> list[str]:
    arrivals = view.waiting(name)
    return [key for _, key in heapq.nsmallest(limit, zip(map(min, arrivals.values()), arrivals, strict=True))]


def partition_summaries(view: View, name: str, partition_keys: Sequence[str]) -> list[PartitionSummary]:
    """One for each of these partitions that the trigger remembers."""
    trigger = partition_queries.with_partitions(view, name, partition_keys)
    return [
        {
            "partition_key": partition.key or None,
            "state": state_of(partition),
            "status": status_of(trigger, partition),
            "latest_run": latest_run(trigger, partition),
            "waiting_events": partition.waiting_events(),
            "waiting_since": iso_or_none(partition.waiting_since()) if partition.waiting else None,
            "revision": partition.revision or None,
            "fired_at": iso_or_none(partition.fired_at or None),
        }
        for partition in filter(None, map(trigger.find, partition_keys))
    ]


def failing_partition(view: View, name: str, key: str) -> FailingPartition | None:
    trigger = partition_queries.with_partitions(view, name, [key])
    if not ((partition := trigger.find(key)) and partition.history and (run := latest_run(trigger, partition))):
        return None
    # A run that failed after its partition had settled is dated by that report.
    fired_at = run["fired_at"] or iso(partition.history.reported_at)
    return {"trigger": name, "partition_key": key or None, **run, "fired_at": fired_at}


def explain(
    view: View, assets: Assets, workload: Workload, name: str, partition_key: str | None = None, limit: int = 10
) -> Explanation | PartitionedExplanation:
    """One partition is explained at the top level. Without a key, a partitioned trigger lists `partitions` instead."""
    trigger, stored, notes = view.trigger_state(name), view.stored[name], list[str]()
    plan = trigger.plan
    check_partition(plan, partition_key)
    if partition_key and partition_key not in stored.readiness:
        partition_key, notes = partition_meant(plan, partition_key, stored.readiness.keys())
    is_listing = plan.partitioned and not partition_key
    shown = longest_waiting(view, name, limit) if is_listing else [partition_key or UNPARTITIONED]
    troubled = troubled_keys(view, name, limit) if is_listing else []
    needed = (*shown, *troubled, *partition_queries.backfill_keys(view, name))
    trigger = partition_queries.with_partitions(view, name, needed)
    explained = [explain_partition(trigger, key) for key in shown]

    status, as_of = view.status(name), view.as_of(name)
    is_behind = status is None or trigger.sweep or plan.document != view.catalogue.trigger(name)["document"]
    if is_behind and as_of is not None:
        notes.append("A worker has yet to carry out the latest change to this trigger.")
    parked = Counter(
        keys.PARKED.decode(value, key)["topic"] for key, value in stored.own.items() if key.startswith(keys.PARKED)
    )
    notes += [
        f"The topic {topic} cannot be written, so {counted(count, 'run')} must wait." for topic, count in parked.items()
    ]
    overdue = status["overdue"] if status else 0
    report: TriggerReport = {
        **explain_trigger(trigger),
        **_troubles(status),
        "waiting": len(view.waiting(name)),
        "pool": pool_report(view, plan.pool) if plan.pool else None,
        "overdue": overdue,
        "new": status is None,
        "near_misses": assets.near_misses(plan.operands),
        "notes": [*notes, *filter(None, [view.warning(as_of)])],
        "as_of": iso_or_none(as_of),
        "lag_seconds": None if as_of is None else max(0, times.now() - as_of) / times.SECOND,
        "definition": json.loads(plan.document),
    }
    explanation: Explanation | PartitionedExplanation
    if is_listing:
        in_trouble = [explain_partition(trigger, key) for key in troubled]
        explanation = _listing(report, trigger_health(name, status, workload).status, explained, in_trouble)
    else:
        explanation = {**report, **explained[0]}
    explanation["summary"] = with_ignoring(explanation["summary"], trigger, explained, is_listing)
    return explanation


def check_partition(plan: Plan, partition_key: str | None) -> None:
    if partition_key is not None and not plan.partitioned:
        raise InputError(f"{plan.name} is not partitioned, so leave the partition out.")


def keys_mapped_from(plan: Plan, upstream_key: str) -> list[str]:
    """The partitions that an event with this key would count for."""
    mapped: dict[str, None] = {}
    for mapper in filter(None, (operand.mapper for operand in plan.operands.values())):
        with suppress(KeyRefused):
            mapped |= dict.fromkeys(target.key for target in mapper.map(upstream_key))
    return list(mapped)


def partition_meant(plan: Plan, key: str, known: Collection[str]) -> tuple[str, list[str]]:
    """Guesses the partition for an unknown key, which may be an event's. It also returns notes that say so."""
    mapped, notes = keys_mapped_from(plan, key), []
    if mapped and key not in mapped:
        several = f"{len(mapped):,} partitions, {mapped[0]} to {mapped[-1]}"
        notes.append(
            f"An event with the key {key} counts for {several if mapped[1:] else f'the partition {mapped[0]}'}."
        )
        # Where it maps to several, it may itself be a partition that nothing has come for.
        key = next((each for each in mapped if each in known), key if mapped[1:] else mapped[0])
    if key not in known:
        example = f" Known keys look like {max(known)}." if known and not mapped else ""
        forgotten = "" if plan.retention is None else f", or forgotten after {times.format_duration(plan.retention)}"
        notes.append(f"No event has counted for {key}, unless it was cleared{forgotten}.{example}")
    return key, notes


def _listing(
    report: TriggerReport, status: str, partitions: list[Readiness], troubled: list[Readiness]
) -> PartitionedExplanation:
    waiting, overdue = report["waiting"], report["overdue"]
    summary = f"{counted(waiting, 'partition')} waiting" if waiting else "no partition is waiting"
    return {
        **report,
        "partition_key": None,
        "status": status,
        "troubled": troubled,
        "summary": f"{summary}, {overdue:,} overdue" if overdue else summary,
        "missing": sorted({operand for partition in partitions for operand in partition["missing"]}),
        "partitions": partitions,
    }
